"""Volumes, groups, first layers, split sums, folded norms and final types, on each GPU kernel.

The portable kernel runs on any device, and the plans are for a saved H100.
"""

from pathlib import Path

import numpy as np
import pytest
from gpu_models import (
    Layers,
    Model,
    check_on_device,
    config_flags,
    kernels_of,
    known_tiles,
    tuning_text,
)

ROOT = Path(__file__).parents[2]
# One small tile, so that a CPU builds few programs.
PORTABLE = {
    "FORCE_KERNELS": "portable",
    "TUNING": "gemm_tiled.tile_m=32,gemm_tiled.tile_n=32,gemm_tiled.tile_k=16,gemm_tiled.slices=1",
}
ON_TENSOR_CORES = {
    "chains": {},
    "wgmma": {"ENABLE_CHAINS": "NO"},
    "mma": {"ENABLE_WGMMA": "NO"},
}


def volumes():
    model = Model()
    model.convolution((2, 16, 5, 9, 7), 24, (3, 3, 3), pads=[1] * 6)
    model.convolution((3, 8, 8, 6, 11), 40, (2, 3, 1), pads=[2, 0, 0, 0, 1, 0], strides=[3, 2, 1])
    model.convolution((2, 24, 9, 5, 4), 48, (3, 1, 2), dilations=[3, 1, 2], group=3)
    model.convolution((2, 16, 6, 5, 5), 8, (1, 1, 1), strides=[2, 2, 2])
    return model


def groups():
    model = Model()
    for count, channels, filters in (16, 4, 4), (6, 8, 8), (4, 6, 12), (3, 24, 24), (16, 1, 2):
        image = (2, count * channels, 9, 11)
        model.convolution(image, count * filters, (3, 3), group=count, pads=[1, 0, 1, 2])
    model.convolution((1, 128, 12, 7), 128, (3, 3), group=2, strides=[2, 2])
    return model


def groups_with_residuals_and_given_weights():
    model = Layers()
    x = model.conv(model.input((2, 8, 10, 9)), 8, 64, (1, 1))
    x = model.op("Add", model.conv(x, 64, 64, (3, 3), group=16, pads=[1] * 4), x)
    model.output(model.op("Conv", x, model.input(model.noise((32, 8, 2, 1), 0.25)), group=8))
    return model


def stems():
    model = Model()
    model.convolution((2, 3, 61, 75), 64, (7, 7), pads=[3] * 4, strides=[2, 2])
    model.convolution((40, 3, 70, 67), 24, (3, 3), pads=[0, 1, 2, 1])  # Several tiles for each.
    model.convolution((1, 3, 36, 80), 96, (4, 4), strides=[4, 4])
    model.convolution((3, 7, 19, 21), 203, (2, 3), dilations=[3, 2], strides=[1, 3])
    model.convolution((2, 3, 5, 23, 37), 40, (3, 5, 5), pads=[1, 2, 2] * 2, strides=[2, 2, 2])
    return model


def lines():
    """Three taps along x, with each kind of padding."""
    model = Layers()
    model.convolution((3, 64, 9, 14), 64, (3, 3), pads=[1] * 4)
    model.convolution((2, 128, 11, 5), 133, (2, 3), pads=[0, 2, 1, 0], strides=[2, 1])
    model.convolution((1, 128, 1, 300), 144, (1, 3), pads=[0, 3, 0, 4], group=2)
    model.convolution((2, 64, 3, 4, 7), 40, (3, 3, 3), pads=[1, 1, 0] * 2)
    x = model.conv(model.input((1, 8, 23, 30)), 8, 64, (1, 1))
    model.output(model.op("Add", model.conv(x, 64, 64, (3, 3), pads=[1] * 4), x))
    return model


def shortcuts():
    """Two pointwise convolutions into one sum: with a bias each, with one, and with none."""
    model = Layers()
    for biased in range(3):
        x = model.op("Relu", model.conv(model.input((2, 8, 9, 7)), 8, 16, (1, 1)))
        inner = model.op("Relu", model.conv(x, 16, 32, (3, 3), pads=[1] * 4))
        wide = [
            model.conv(image, channels, 104, (1, 1))
            if index < biased
            else model.op("Conv", image, model.constant(model.noise((104, channels, 1, 1), 0.2)))
            for index, (image, channels) in enumerate([(inner, 32), (x, 16)])
        ]
        model.output(model.op("Relu", model.op("Add", *wide)))
    return model


def long_sums():
    model = Model()
    model.product(70, 72, 20_008)
    model.convolution((1, 520, 3, 5, 5), 40, (3, 3, 3), pads=[1] * 6)
    return model


def normed_blocks(rows=(3, 25), width=96, offset=0.5):
    """A norm that feeds two products, then one that feeds a product and a residual."""
    model = Layers()
    x = model.dense(model.input((*rows, 16)), 16, width, offset)
    normed = model.rms_norm(x, width)
    gates = [
        model.op("MatMul", normed, model.constant(model.noise((width, 40), 0.1))) for _ in "ab"
    ]
    x = model.op("Add", model.dense(model.op("Mul", *gates), 40, width), x)
    normed = model.norm(model.op("Transpose", x, perm=[1, 0, 2]), width)
    inner = model.op("Relu", model.dense(normed, width, 72))
    model.output(model.op("Add", model.dense(inner, 72, width), normed))
    return model


def far_from_zero():
    """Rows whose mean is many times their deviation, and rows that are constant."""
    model = Layers()
    given = model.noise((40, 16), 0.5)
    given[::3] = 0
    product = model.op("MatMul", model.input(given), model.constant(model.noise((16, 64), 0.25)))
    x = model.op("Add", product, model.constant(np.full(64, 3, np.float32)))
    scale, shift = (model.constant(model.noise(64)) for _ in range(2))
    model.output(
        model.dense(model.op("LayerNormalization", x, scale, shift, epsilon=1e-12), 64, 21)
    )
    return model


def final_types():
    model = Layers()
    for rows, columns in (67, 40), (5, 21):
        model.outputs.append(model.dense(model.dense(model.input((rows, 16)), 16, 16), 16, columns))
    x = model.conv(model.input((3, 8, 81, 75)), 8, 8, (1, 2))
    model.outputs.append(model.op("Relu", model.conv(x, 8, 5, (2, 3))))
    return model


MODELS = {
    "volumes": volumes,
    "groups": groups,
    "groups_with_more": groups_with_residuals_and_given_weights,
    "stems": stems,
    "lines": lines,
    "shortcuts": shortcuts,
    "long_sums": long_sums,
    "norms": normed_blocks,
    "many_normed_rows": lambda: normed_blocks((7, 2501), 800),
    "far_from_zero": far_from_zero,
    "final_types": final_types,
}
QUICK_ON_A_CPU = {("volumes", "f32"), ("groups", "f32"), ("shortcuts", "f32"), ("norms", "f16")}


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        pytest.param(*case, marks=[] if case in QUICK_ON_A_CPU else [pytest.mark.slow])
        for case in ((name, precision) for name in MODELS for precision in ("f32", "f16"))
    ],
)
def test_portable(cli, saved, name, precision):
    check_on_device(cli, *saved(name), precision, PORTABLE)


@pytest.mark.usefixtures("tensor_cores")
@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("family", ON_TENSOR_CORES)
@pytest.mark.parametrize("name", MODELS)
def test_tensor_cores(cli, saved, name, family, precision):
    check_on_device(cli, *saved(name), precision, ON_TENSOR_CORES[family])


@pytest.mark.parametrize(("kernel", "sizes"), known_tiles(ROOT, ["conv_wgmma", "stem"]), ids=str)
def test_every_tile(cli, saved, kernel, sizes):
    if cli.json("devices")["devices"][0]["compute_capability"] != 90:
        pytest.skip("needs an NVIDIA Hopper GPU")
    name, family = ("stems", "stem") if kernel == "stem" else ("lines", "wgmma")
    model, expected = saved(name)
    config = {"FORCE_KERNELS": family, "TUNING": tuning_text(kernel, sizes)}
    check_on_device(cli, model, expected, "f16", config)
    kernels = kernels_of(cli.json("estimate", model.path, "--layers", *config_flags(config)))
    assert sum(each.startswith(kernel) for each in kernels) == len(expected)


@pytest.mark.parametrize("axes", [2, 3])
def test_a_network_of_convolutions_has_no_copy_or_pad(planned, axes):
    model = Layers()
    x = model.conv(model.input((200, 3, *[22] * axes)), 3, 32, [3] * axes, strides=[2] * axes)
    for group in 1, 8, 4:
        x = model.op("Relu", model.conv(x, 32, 32, [3] * axes, group=group, pads=[1] * 2 * axes))
    model.outputs.append(model.op("GlobalMaxPool", x))
    kernels = planned(model, BATCH_PART_SIZE="NONE")
    assert kernels[:4] == ["stem"] + ["gemm_wgmma"] * 3


def test_only_a_large_layer_shares_its_loads_between_taps(planned):
    model = Model()
    for batch, stride in (32, 1), (1, 1), (32, 2):
        model.convolution((batch, 64, 28, 28), 64, (3, 3), pads=[1] * 4, strides=[1, stride])
    kernels = [kernel for kernel in planned(model) if kernel.endswith("wgmma")]
    assert sorted(kernels) == ["conv_wgmma", "gemm_wgmma", "gemm_wgmma"]


def test_a_widening_shortcut_shares_the_product_of_its_block(planned):
    assert planned(shortcuts()).count("gemm_wgmma") == 3 * 3


def test_a_small_network_stays_one_chain(planned):
    model = Layers()
    x = model.conv(model.input((1, 3, 14, 14)), 3, 512, (3, 3), strides=[2, 2])
    x = model.conv(x, 512, 512, (3, 3), pads=[1] * 4)
    model.outputs.append(model.conv(x, 512, 8, (1, 1)))
    assert all(kernel.startswith("chain_") for kernel in planned(model, ENABLE_CHAINS="YES"))


def test_every_first_layer_is_read_as_it_lies(planned):
    kernels = planned(stems(), ENABLE_WGMMA="NO")
    assert kernels.count("stem") == 5
    assert "pad" not in kernels


@pytest.mark.parametrize("config", [{}, {"ENABLE_WGMMA": "NO"}], ids=str)
def test_only_long_sums_of_few_tiles_are_split(planned, config):
    assert planned(long_sums(), **config).count("sum_splits") == 3
    assert "sum_splits" not in planned(volumes(), **config)


@pytest.mark.parametrize("name", ["norms", "far_from_zero"])
def test_norms_between_products_have_no_launch(planned, name):
    assert not {"normalize", "row_moments"} & set(planned(MODELS[name]()))
    assert "normalize" in planned(MODELS[name](), INFERENCE_PRECISION_HINT="f32")


def test_a_norm_stays_whose_scale_would_take_the_weights_out_of_range(planned):
    model = Layers()
    x = model.dense(model.input((40, 16)), 16, 64)
    x = model.op("LayerNormalization", x, model.constant(np.full(64, 2000, np.float32)))
    model.output(model.op("MatMul", x, model.constant(model.noise((64, 8), 20))))
    assert "normalize" in planned(model)


@pytest.mark.parametrize(
    ("name", "setting", "gone"),
    [("long_sums", "splits", "sum_splits"), ("stems", "stem_channels", "stem")],
)
def test_tuning_turns_a_form_off(planned, name, setting, gone):
    assert gone in planned(MODELS[name]())
    assert gone not in planned(MODELS[name](), TUNING=f"products.{setting}=1")


def test_tuning_keeps_norms_apart(planned):
    assert planned(normed_blocks(), TUNING="products.normed_length=64").count("normalize") == 2


def test_a_last_product_writes_the_output(planned):
    # Only the inputs are copied.
    assert planned(final_types()) == ["copy", "gemm_wgmma", "gemm_wgmma"] * 3
