"""Every tile of every GPU kernel, against ONNX Runtime and the portable kernel.

The portable kernels run on any device. A CPU takes a second to build each, so all but a few of
their tiles are marked slow.
"""

import functools
from pathlib import Path

import numpy as np
import pytest
from gpu_models import Model, assert_close, config_flags, kernels_of, known_tiles, tuning_text

FAMILIES = {
    "gemm_tiled": "portable",
    "gemm_mma": "mma",
    "gemm_wgmma": "wgmma",
    "attention_tiled": "portable",
    "attention_mma": "mma",
    "attention_wgmma": "wgmma",
    "depthwise": "portable",
}
TOLERANCES = {"f32": 1e-5, "f16": 3e-3}
# By their first two sizes: with and without slices, and in both precisions.
QUICK_ON_A_CPU = {
    ("gemm_tiled", "f32", 64, 128),
    ("gemm_tiled", "f16", 16, 32),
    ("attention_tiled", "f32", 32, 2),
    ("depthwise", "f16", 4, 128),
}


def products():
    model = Model()
    model.product(197, 264, 200)
    model.product(1, 1000, 1032)
    model.product(35000, 40, 136)  # Several tiles for each work-group that stays.
    model.product(67, 37, 21)
    model.product(33, 40, 50, batch=(3,), constant=False)
    model.convolution((2, 24, 13, 11), 72, (3, 3), pads=[1, 1, 1, 1])
    model.convolution((1, 3, 31, 29), 32, (7, 7), pads=[3, 3, 3, 3], strides=[2, 2])
    model.convolution((2, 2, 17, 18), 8, (4, 4), strides=[4, 4])
    model.convolution((3, 5, 9, 14), 16, (2, 3), pads=[0, 2, 1, 0], dilations=[2, 3])
    model.convolution((1, 18, 10, 10), 48, (3, 1), group=3, strides=[1, 2])
    return model


def attentions(small_head=24, large_head=80):
    model = Model()
    lowest = np.finfo(np.float32).min
    padding = np.where(np.arange(70) < np.array([[70], [9]]), 0, lowest).astype(np.float32)
    # Its first keys are all hidden from the last queries.
    band = np.where(abs(np.arange(150) - np.arange(131)[:, None]) < 20, 0, -np.inf)
    model.attention(2, 3, 197, 197, 64)
    model.attention(1, 2, 1, 300, 64)
    model.attention(2, 2, 37, 70, small_head, mask=padding[:, None, None])
    model.attention(1, 2, 131, 150, large_head, mask=band.astype(np.float32))
    return model


def depthwise_convolutions():
    model = Model()
    model.convolution((2, 24, 13, 11), 24, (3, 3), group=24, pads=[1, 1, 1, 1])
    model.convolution((1, 5, 9, 30), 5, (5, 3), group=5, pads=[2, 0, 1, 1], strides=[3, 2])
    return model


BUILDERS = {
    "gemm": products,
    "attention": attentions,
    "attention_wgmma": lambda: attentions(64, 64),
    "wide_heads": lambda: attentions(256, 128),
    "depthwise": depthwise_convolutions,
}


@pytest.fixture(scope="module")
def references(cli, tmp_path_factory):
    """Gives a kind of kernel's model, and its outputs from ONNX Runtime or the portable kernel."""

    @functools.cache
    def model(kind):
        return BUILDERS[kind]().save(tmp_path_factory.mktemp("awkward") / f"{kind}.onnx")

    @functools.cache
    def outputs(kind, portable):
        if not portable:
            return model(kind).expected()
        config = {"FORCE_KERNELS": "portable", "INFERENCE_PRECISION_HINT": "f16"}
        return cli.run(model(kind).path, model(kind).inputs, **config)

    return model, outputs


@pytest.fixture(scope="module")
def profile(cli):
    return cli.json("devices")["devices"][0]


def variants():
    quick = set(QUICK_ON_A_CPU)
    for kernel, sizes in known_tiles(Path(__file__).parents[2], FAMILIES):
        for precision in ["f32", "f16"] if FAMILIES[kernel] == "portable" else ["f16"]:
            key = (kernel, precision, *list(sizes.values())[:2])
            name = "-".join(map(str, (kernel, precision, *sizes.values())))
            marks = [] if key in quick or FAMILIES[kernel] != "portable" else [pytest.mark.slow]
            quick.discard(key)
            yield pytest.param(kernel, sizes, precision, id=name, marks=marks)


@pytest.mark.parametrize(("kernel", "sizes", "precision"), list(variants()))
def test_variant(cli, references, profile, kernel, sizes, precision):
    family, capability = FAMILIES[kernel], profile["compute_capability"]
    if (family == "mma" and capability < 80) or (family == "wgmma" and capability != 90):
        pytest.skip("needs an NVIDIA GPU with these tensor cores")
    prefix = kernel.split("_")[0]
    kind = kernel if kernel in BUILDERS else prefix
    model, expected = references[0](kind), references[1]
    config = {
        "INFERENCE_PRECISION_HINT": precision,
        "FORCE_KERNELS": family,
        "TUNING": tuning_text(kernel, sizes),
    }
    outputs = cli.run(model.path, model.inputs, **config)
    assert_close(outputs, expected(kind, portable=False), TOLERANCES[precision])
    if family != "portable":
        assert_close(outputs, expected(kind, portable=True), TOLERANCES[precision])

    # The profile names what really ran, so a fallback cannot pass for the kernel under test.
    measured = cli.json("bench", model.path, "-niter", 1, "-pc", *config_flags(config))
    label = ",".join(f"{name}={value}" for name, value in sorted(sizes.items()))
    ran = [layer["kernel"] for layer in measured["layers"] if layer["kernel"].startswith(prefix)]
    assert len(ran) >= len(outputs)
    assert not [w for w in measured["networks"][0]["plan"]["warnings"] if "overflow" in w]
    assert all(name.startswith(kernel + "@") and name.endswith(" " + label) for name in ran)
    estimate = cli.json("estimate", model.path, "--layers", *config_flags(config))
    assert set(ran) <= set(kernels_of(estimate))
    assert estimate["device"]["peak_bytes"] == measured["device"]["peak_bytes"]


@pytest.mark.parametrize("family", ["portable", "mma", "wgmma"])
def test_attention_of_wide_heads(cli, references, profile, family):
    if not profile["is_gpu"]:
        pytest.skip("needs a GPU")
    model, expected = references[0]("wide_heads"), references[1]("wide_heads", portable=False)
    config = {"INFERENCE_PRECISION_HINT": "f16", "FORCE_KERNELS": family}
    assert_close(cli.run(model.path, model.inputs, **config), expected, TOLERANCES["f16"])


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_layer_norm_of_rows_short_and_long(cli, tmp_path, precision):
    """Rows for one work-item, a warp or a work-group, held in registers or too long for that."""
    model = Model()
    for rows, length in [(3, 5), (37, 776), (5, 1029), (2, 9000)]:
        scale, shift = (model.constant(model.noise(length)) for _ in range(2))
        source = model.input(model.noise((rows, length)) + 3)
        model.output(model.op("LayerNormalization", source, scale, shift))
    model.save(tmp_path / "norms.onnx")
    config = {"INFERENCE_PRECISION_HINT": precision, "FORCE_KERNELS": "portable"}
    outputs = cli.run(model.path, model.inputs, **config)
    assert_close(outputs, model.expected(), TOLERANCES[precision])
