"""Networks from both of PyTorch's exporters, against ONNX Runtime."""

import importlib

import numpy as np
import onnx
import pytest
from onnx_builders import run_onnxruntime

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

TOLERANCES = {"f32": 1e-3, "f16": 2e-2}
# What that exporter cannot write correctly.
UNEXPORTABLE = {("mask_rcnn", "dynamo"), ("mamba", "torchscript")}
# Rounding changes which boxes these keep.
F32_ONLY = {"mask_rcnn"}
UNBOUNDED = {"indexing", "mask_rcnn"}


def pytest_generate_tests(metafunc):
    # Importing PyTorch takes seconds, which the default tests should not pay.
    names = ["all"]
    if metafunc.config.option.markexpr != "not slow":
        for module in ["torchvision", "transformers", "onnxscript"]:
            pytest.importorskip(module)
        names = list(importlib.import_module("architectures").ARCHITECTURES)
    cases = [(name, exporter) for name in names for exporter in ["torchscript", "dynamo"]]
    metafunc.parametrize(("name", "exporter"), [c for c in cases if c not in UNEXPORTABLE])


def errors(runner, path, inputs, precision):
    expected = run_onnxruntime(onnx.load(path), inputs)
    actual = runner.run(path, inputs.values(), INFERENCE_PRECISION_HINT=precision)
    assert [got.shape for got in actual] == [wanted.shape for wanted in expected]
    return [
        np.linalg.norm(got.astype(float) - wanted) / max(np.linalg.norm(wanted), 1e-30)
        for got, wanted in zip(actual, expected, strict=True)
    ]


def test_bounds_give_an_exact_estimate(ov, device, tmp_path, name, exporter):
    import architectures

    if name in UNBOUNDED:
        pytest.skip("it has sizes that only its data decides")
    inputs = architectures.export(name, exporter == "dynamo", tmp_path / "model.onnx")
    core = ov.Core()
    model = core.read_model(tmp_path / "model.onnx")
    varying = architectures.ARCHITECTURES[name]()[2]
    bounds = {
        key: ",".join(
            f"1..{8 * n}" if axis in varying else str(n) for axis, n in enumerate(x.shape)
        )
        for key, x in inputs.items()
    }
    model.reshape(bounds)
    estimate = core.estimate_memory(model, device)
    assert estimate.exact, estimate.notes
    core.compile_model(model, device, {"MEMORY_BUDGET": estimate.device_bytes})(inputs)


def test_architecture(runner, tmp_path, name, exporter):
    import architectures

    path = tmp_path / "model.onnx"
    inputs = architectures.export(name, exporter == "dynamo", path)
    for precision in ["f32"] if name in F32_ONLY else TOLERANCES:
        assert np.max(errors(runner, path, inputs, precision)) < TOLERANCES[precision], precision
