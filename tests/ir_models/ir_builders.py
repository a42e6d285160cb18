"""Small IR models built with OpenVINO's opset API, and the check of one against OpenVINO."""

import functools
import sys

import numpy as np
import pytest
from onnx_builders import Weight

sys.modules["openvino_telemetry"] = None  # or else importing openvino sends a usage report
openvino = pytest.importorskip("openvino")
opset = pytest.importorskip("openvino.opset15")
NodeFactory = pytest.importorskip("openvino.utils.node_factory").NodeFactory


def parameter(value, name=None):
    return opset.parameter(value.shape, value.dtype, name=name)


def node(kind, *operands, **attributes):
    """`kind` is a type and an opset, as in "MaxPool-8". Plain numbers and lists are constants."""

    def as_node(operand):
        if isinstance(operand, openvino.Node | openvino.Output):
            return operand
        value = operand.value if isinstance(operand, Weight) else np.asarray(operand)
        is_plain_float = value.dtype == np.float64 and not isinstance(operand, Weight)
        return opset.constant(value.astype(np.float32) if is_plain_float else value)

    name, version = kind.split("-")
    return NodeFactory(f"opset{version}").create(name, [*map(as_node, operands)], attributes)


class Case:
    """A model, made on demand by `build` from one node for each of the inputs.

    `by_reference` is for ops on which OpenVINO's CPU plugin departs from its own specification:
    they are compared with its reference implementation instead.
    """

    def __init__(self, name, build, *inputs, tolerance=1e-5, by_reference=False):
        self.name, self.build, self.inputs = name, build, inputs
        self.tolerance, self.by_reference = tolerance, by_reference

    def expected(self):
        model = self.model()
        if not self.by_reference:
            return run_openvino(model, self.inputs)
        outputs = [openvino.Tensor(each.element_type, each.shape) for each in model.outputs]
        assert model.evaluate(outputs, [openvino.Tensor(value) for value in self.inputs])
        return [each.data.copy() for each in outputs]

    def model(self, folded=False):
        """If `folded`, the inputs are constants, and so the host computes what it can."""
        sources = [(opset.constant if folded else parameter)(value) for value in self.inputs]
        results = self.build(*sources)
        outputs = results if isinstance(results, list) else results.outputs()
        outputs = [each.output(0) if isinstance(each, openvino.Node) else each for each in outputs]
        return openvino.Model(outputs, [] if folded else sources, self.name)


def op(kind, *operands, tolerance=1e-5, by_reference=False, outputs=None, **attributes):
    """A case of one layer. The operands that are arrays are its inputs."""

    def build(*sources):
        remaining = iter(sources)
        given = [next(remaining) if isinstance(each, np.ndarray) else each for each in operands]
        return node(kind, *given, **attributes).outputs()[:outputs]

    inputs = [each for each in operands if isinstance(each, np.ndarray)]
    return Case(kind, build, *inputs, tolerance=tolerance, by_reference=by_reference)


def save(model, path, **options):
    openvino.save_model(model, path, **{"compress_to_fp16": False} | options)
    return path


@functools.cache
def core():
    return openvino.Core()


def compile_reference(model):
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return core().compile_model(model, "CPU", config | {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0})


def run_openvino(model, inputs):
    return list(compile_reference(model)(list(inputs)).to_tuple())


def assert_same(actual, expected, tolerance=1e-5):
    """Integers must be equal. The tolerance for floats is relative to the largest magnitude."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if got.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(got, wanted)
