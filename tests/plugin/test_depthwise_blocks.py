"""A depthwise convolution in one launch with the pointwise ones around it.

The plans are for a saved H100, and the kernels need NVIDIA's tensor cores.
"""

from pathlib import Path

import numpy as np
import pytest
from block_models import MODELS, Blocks
from gpu_models import check_on_device, config_flags, kernels_of, known_tiles, tuning_text

ROOT = Path(__file__).parents[2]
FAMILIES = {
    "chains": {},
    "alone": {"ENABLE_CHAINS": "NO"},
    "mma": {"ENABLE_WGMMA": "NO"},
    "portable": {"FORCE_KERNELS": "portable"},
}


@pytest.mark.usefixtures("tensor_cores")
@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", MODELS)
def test_blocks_match_onnx_runtime(cli, saved, name, family, precision):
    check_on_device(cli, *saved(name), precision, FAMILIES[family])


@pytest.mark.usefixtures("tensor_cores")
@pytest.mark.parametrize(("kernel", "sizes"), known_tiles(ROOT, ["depthwise_block"]), ids=str)
def test_every_tile(cli, saved, kernel, sizes):
    model, expected = saved("inverted_residuals")
    config = {"ENABLE_CHAINS": "NO", "TUNING": tuning_text(kernel, sizes)}
    check_on_device(cli, model, expected, "f16", config)
    kernels = kernels_of(cli.json("estimate", model.path, "--layers", *config_flags(config)))
    assert sum(f"lines={sizes['lines']}" in each for each in kernels) == len(expected)


def block_that_overflows(activation):
    """Its expansion passes 65504, and its projection scales that back into range."""
    model = Blocks()
    x = model.input(np.abs(model.noise((2, 8, 9, 9))) + np.float32(2))

    def conv(x, shape, weight, **attributes):
        return model.op("Conv", x, model.constant(np.full(shape, weight, np.float32)), **attributes)

    x = model.activated(conv(x, (32, 8, 1, 1), 5000), activation)
    x = model.activated(conv(x, (32, 1, 3, 3), 0.125, group=32), activation)
    model.output(conv(x, (8, 32, 1, 1), 2**-10))
    return model


@pytest.mark.parametrize("family", ["chains", "alone"])
def test_an_overflow_inside_a_block_is_an_error_unless_it_is_clamped(ov, device, tmp_path, family):
    config = FAMILIES[family] | {"INFERENCE_PRECISION_HINT": "f16"}
    clamped = block_that_overflows("Relu6").save(tmp_path / "clamped.onnx")
    found = ov.Core().compile_model(clamped.path, device, config)(clamped.inputs)[0]
    np.testing.assert_allclose(found, clamped.expected()[0], rtol=2e-3)

    wild = block_that_overflows("Relu").save(tmp_path / "wild.onnx")
    with pytest.raises(ov.PrecisionOverflow):
        ov.Core().compile_model(wild.path, device, config)(wild.inputs)


@pytest.mark.parametrize("config", [{}, {"ENABLE_WGMMA": "NO"}], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_each_block_is_one_launch(planned, name, config):
    model = MODELS[name]()
    kernels = planned(model, **config)
    assert kernels.count("depthwise_block") == len(model.outputs)
    assert "depthwise" not in kernels


def test_small_blocks_are_links(planned):
    assert planned(MODELS["narrow_images"](), ENABLE_CHAINS="YES").count("chain_block") == 4


def test_the_expanded_tensors_take_no_memory(plan_on_h100):
    model = Blocks()
    model.block((8, 16, 56, 56), 96, 16)
    expanded_bytes = 8 * 96 * 56 * 56 * 2
    assert plan_on_h100(model)["breakdown"]["activations"] < expanded_bytes


@pytest.mark.parametrize(
    "config",
    [
        {"TUNING": "products.block_layers=1"},
        {"ENABLE_FUSION": "NO"},
        {"FORCE_KERNELS": "mma"},
        {"INFERENCE_PRECISION_HINT": "f32"},
    ],
    ids=str,
)
def test_config_that_keeps_the_layers_apart(planned, config):
    assert "depthwise_block" not in planned(MODELS["inverted_residuals"](), **config)


@pytest.mark.parametrize(
    "window", [{"kernel": (7, 7)}, {"dilations": [2, 2]}, {"strides": [2, 1]}], ids=str
)
def test_other_windows_keep_their_kernel(planned, window):
    model = Blocks()
    model.block((1, 16, 20, 20), 48, 24, **window)
    assert "depthwise" in planned(model)
