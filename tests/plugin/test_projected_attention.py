"""Attention over short sequences, in one launch with the product that makes its heads.

The plans are for a saved H100, and the kernel needs Hopper.
"""

import numpy as np
import pytest
from gpu_models import check_on_device
from sequence_models import MODELS, Sequences


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    ("precision", "config"), [("f16", {}), ("bf16", {}), ("f16", {"FORCE_KERNELS": "portable"})]
)
@pytest.mark.parametrize("name", MODELS)
def test_results_match_onnx_runtime(cli, tmp_path, name, precision, config):
    model = MODELS[name]().save(tmp_path / "model.onnx")
    check_on_device(cli, model, model.expected(), precision, config)


@pytest.mark.usefixtures("hopper")
def test_a_sequence_spoils_no_other_and_an_overflow_is_an_error(ov, device, tmp_path):
    model = Sequences().encoder(100, 50, 2, 64)
    model.outputs = [model.nodes[-1].input[0]]  # The last op would add up the sequences.
    model.save(tmp_path / "model.onnx")
    compiled = ov.Core().compile_model(model.path, device, {"INFERENCE_PRECISION_HINT": "f16"})
    [x] = model.inputs.values()
    calm = compiled(x)[0]
    x[6, 3] = np.nan
    spoilt = compiled(x)[0]
    assert np.isnan(spoilt[6]).all()
    np.testing.assert_array_equal(np.delete(spoilt, 6, 0), np.delete(calm, 6, 0))

    # Rows that f16 holds, of which the projection makes more.
    first = model.weights[0]
    rows = np.frombuffer(first.raw_data, np.float32).reshape(first.dims)
    x[6] = x[7] * 50000 / np.abs(x[7] @ rows).max(-1, keepdims=True)
    with pytest.raises(ov.PrecisionOverflow) as caught:
        compiled(x)
    assert caught.value.layer == "MatMul2"


@pytest.mark.parametrize("name", MODELS)
def test_the_projection_and_its_attention_are_one_launch(planned, name):
    model = MODELS[name]()
    kernels = planned(model)
    assert kernels.count("projected_attention") == len(model.outputs)
    assert not [kernel for kernel in kernels if kernel.startswith("attention")]


def test_they_have_the_weights_of_the_two_launches(plan_on_h100):
    model = MODELS["padded"]()
    joined, apart = plan_on_h100(model), plan_on_h100(model, TUNING="products.attention_tokens=1")
    assert joined["plan"]["launches"] == apart["plan"]["launches"] - 2
    assert joined["breakdown"]["weights"] == apart["breakdown"]["weights"]


@pytest.mark.parametrize(
    "sizes",
    [(50, 129, 2, 64), (2, 128, 2, 64), (50, 128, 1, 128), (99, 128, 3, 32), (50, 66, 12, 64)],
    ids=["long", "few", "wide_heads", "half_a_part", "mostly_padding"],
)
def test_other_sizes_keep_their_launches(planned, sizes):
    assert "projected_attention" not in planned(Sequences().encoder(*sizes))


def test_keys_that_another_layer_reads_are_stored(planned):
    model = Sequences().encoder(50, 128, 2, 64)
    model.outputs.append([node for node in model.nodes if node.op_type == "Transpose"][1].output[0])
    assert "projected_attention" not in planned(model)


@pytest.mark.parametrize(
    "config", [{"ENABLE_WGMMA": "NO"}, {"ENABLE_FUSION": "NO"}, {"FORCE_KERNELS": "mma"}], ids=str
)
def test_config_that_keeps_the_layers_apart(planned, config):
    assert "projected_attention" not in planned(MODELS["causal"](), **config)
