"""f32 models at INFERENCE_PRECISION_HINT=f16, where a careless step would overflow or give NaN."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from onnx_builders import Weight, check, make_model, normal, one_op, slow

LOWEST = np.finfo(np.float32).min


def check_after_a_product(runner, nodes, scale=1, inputs=None, weights=None, **config):
    """The nodes read `h`, which a matrix product leaves in f16, and end in `y`."""
    inputs = {"x": normal(2, 8, 64)} | (inputs or {})
    weights = {"w": normal(64, 64) * np.float32(scale / 8)} | (weights or {})
    model = make_model([make_node("MatMul", ["x", "w"], ["h"]), *nodes], inputs, ["y"], weights)
    check(runner, (model, inputs), None, 5e-3, INFERENCE_PRECISION_HINT="f16", **config)


@pytest.mark.parametrize("fusion", ["YES", slow("NO")])
@pytest.mark.parametrize("masking", ["Add", "Where"])
def test_masks_of_the_lowest_float_give_no_nan(runner, masking, fusion):
    seen = np.tril(np.ones((2, 8, 8), bool))
    seen[1] = False
    operands = ["s", "mask"] if masking == "Add" else ["mask", "s", "lowest"]
    nodes = [
        make_node("Transpose", ["h"], ["k"], perm=[0, 2, 1]),
        make_node("MatMul", ["h", "k"], ["s"]),
        make_node(masking, operands, ["m"]),
        make_node("Softmax", ["m"], ["p"]),
        make_node("MatMul", ["p", "h"], ["y"]),
    ]
    mask = np.where(seen, 0, LOWEST).astype(np.float32) if masking == "Add" else seen
    weights = {"lowest": LOWEST}
    check_after_a_product(runner, nodes, 0.2, {"mask": mask}, weights, ENABLE_FUSION=fusion)


@pytest.mark.parametrize("scale", [1000, 1e-3])
@pytest.mark.parametrize(
    "op_type", ["ReduceL2", "ReduceSumSquare", "LpNormalization", "LayerNormalization"]
)
def test_squares_leave_the_range_of_f16(runner, op_type, scale):
    operands = ["h", "ones"] if op_type == "LayerNormalization" else ["h"]
    weights = {"ones": np.ones(64, np.float32)}
    check_after_a_product(runner, [make_node(op_type, operands, ["y"])], scale, weights=weights)


def test_a_variance_that_is_spelt_out(runner):
    nodes = [
        make_node("Mul", ["h", "h"], ["squares"]),
        make_node("ReduceMean", ["squares", "axes"], ["variance"]),
        make_node("Sqrt", ["variance"], ["y"]),
    ]
    check_after_a_product(runner, nodes, 1000, weights={"axes": [1]})


def test_rotary_angles_keep_their_precision(runner):
    nodes = [
        make_node("Cast", ["positions"], ["p"], to=TensorProto.FLOAT),
        make_node("MatMul", ["frequencies", "p"], ["angles"]),
        make_node("Cos", ["angles"], ["y"]),
    ]
    inputs = {"positions": np.arange(3000, 3009)[None]}
    model = make_model(nodes, inputs, ["y"], {"frequencies": normal(16, 1)})
    check(runner, (model, inputs), None, 2e-3, INFERENCE_PRECISION_HINT="f16")


def test_long_sums_of_an_f16_model_are_made_in_f32(runner):
    x = np.full((2, 5000), 0.5, np.float16)
    check(runner, one_op("ReduceMean", x * 200, Weight([1])), [np.full((2, 1), 100)], 0)
    check(runner, one_op("CumSum", x, Weight(1)), [x.astype(float).cumsum(1)], 1e-3)
