"""Small ONNX models, and the check of one against an outside reference."""

import numpy as np
import pytest
from onnx import helper, numpy_helper


def slow(*values):
    """A parameter for the slow tests: it needs many kernels of its own."""
    return pytest.param(*values, marks=pytest.mark.slow)


# The kernels have one form for CPUs and one for GPUs, and the latter can be forced anywhere.
BOTH_FORMS = pytest.mark.parametrize(
    "form",
    [{}, slow({"FORCE_KERNELS": "portable"})],
    ids=["default", "portable"],
)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape)


def declare(name, value):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
    )


def untyped(*names):
    return [helper.make_empty_tensor_value_info(name) for name in names]


def make_model(nodes, inputs, outputs, weights=None, opset=20, **options):
    """`inputs` and `weights` are dicts of arrays, and `outputs` is a list of names."""
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, value) for name, value in inputs.items()],
        untyped(*outputs),
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    opsets.append(helper.make_opsetid("com.microsoft", 1))
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, **options)


class Weight:
    """Marks an operand of one_op as a constant of the model."""

    def __init__(self, value, dtype=None):
        self.value = np.asarray(value, dtype)


def one_op(op_type, *operands, outputs=1, opset=20, **attributes):
    """A model of one node, and its inputs. An operand of None is left out."""
    while operands and operands[-1] is None:
        operands = operands[:-1]
    names = ["" if operand is None else f"in{i}" for i, operand in enumerate(operands)]
    named = dict(zip(names, operands, strict=True))
    inputs = {name: v for name, v in named.items() if isinstance(v, np.ndarray)}
    weights = {name: v.value for name, v in named.items() if isinstance(v, Weight)}
    results = [f"out{i}" for i in range(outputs)]
    domain, _, op_type = op_type.rpartition(".")
    node = helper.make_node(op_type, names, results, domain=domain, **attributes)
    return make_model([node], inputs, results, weights, opset), inputs


def run_onnxruntime(model, inputs):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return session.run(None, inputs)


def check(runner, case, expected=None, tolerance=1e-5, **config):
    """Compares a (model, inputs) pair with `expected`, or else with ONNX Runtime.

    Integers must be equal. The tolerance for floats is relative to the largest magnitude.
    """
    model, inputs = case
    expected = run_onnxruntime(model, inputs) if expected is None else expected
    actual = runner.run(model.SerializeToString(), inputs.values(), **config)
    for got, wanted in zip(actual, map(np.asarray, expected), strict=True):
        assert got.shape == wanted.shape
        if got.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(got, wanted)
