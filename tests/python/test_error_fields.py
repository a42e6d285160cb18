"""Errors carry their facts as attributes."""

import pickle

import onnx
import pytest
from onnx import helper
from onnx_builders import make_model, normal


def save(folder, op_type, **inputs):
    node = helper.make_node(op_type, list(inputs), ["y"], name="the culprit")
    onnx.save(make_model([node], inputs, ["y"]), folder / "model.onnx")
    return folder / "model.onnx"


def test_an_unsupported_op_gives_its_layer(ov, device, tmp_path):
    with pytest.raises(ov.Unsupported) as caught:
        ov.Core().compile_model(save(tmp_path, "Bernoulli", x=normal(3)), device)
    assert (caught.value.layer, caught.value.layer_type) == ("the culprit", "Bernoulli")


def test_a_model_that_contradicts_itself_gives_its_layer_and_its_file(ov, tmp_path):
    path = save(tmp_path, "Add", a=normal(2), b=normal(3))
    with pytest.raises(ov.InvalidModel) as caught:
        ov.Core().read_model(path)
    error = caught.value
    assert (error.layer, error.layer_type, error.path) == ("the culprit", "Add", str(path))


def test_missing_weights_give_their_own_file(ov, example_models, tmp_path):
    (tmp_path / "model.xml").write_bytes((example_models / "digits_cnn.xml").read_bytes())
    with pytest.raises(ov.InvalidModel) as caught:
        ov.Core().read_model(tmp_path / "model.xml")
    assert (caught.value.path, caught.value.layer) == (str(tmp_path / "model.bin"), "")


def test_a_budgets_figures_survive_a_trip_to_another_process(ov, device, example_models):
    core, path = ov.Core(), example_models / "digits_mlp.onnx"
    with pytest.raises(ov.OverBudget) as caught:
        core.compile_model(path, device, {"MEMORY_BUDGET": 1000})
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.needed_bytes == core.estimate_memory(path, device).device_bytes
    assert (error.available_bytes, error.budget_key, error.holders) == (1000, "MEMORY_BUDGET", {})
