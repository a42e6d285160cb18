"""Products and convolutions take int8 and int4 weights as stored, in every family of kernels."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx_builders import check
from random_graphs import Graph

slow = pytest.mark.slow
RANGES = {
    TensorProto.INT4: (-8, 8),
    TensorProto.UINT4: (0, 16),
    TensorProto.INT8: (-128, 128),
    TensorProto.UINT8: (0, 256),
}


def dequantised(g, kind, shape, axis, block=0):
    """Weights with zero points: one for each block along `axis`, or else for each entry of it."""

    def levels(extents):
        numbers = g.numbers.integers(*RANGES[kind], extents)
        return g.constant(numbers.astype(helper.tensor_dtype_to_np_dtype(kind)))

    table = [shape[axis]]
    if block:
        table = [extent // block if i == axis else extent for i, extent in enumerate(shape)]
    operands = levels(shape), g.noise(*table, scale=0.01), levels(table)
    return g.op("DequantizeLinear", *operands, axis=axis, block_size=block)


def products(kind):
    g = Graph((2, 7, 96))
    rows = g.input("rows", (5, 77))
    image = g.input("image", (2, 13, 9, 10))
    model, inputs = g.case(
        g.matmul(g.x, dequantised(g, kind, (96, 75), 0, block=32)),
        g.matmul(g.x, g.transpose(dequantised(g, kind, (75, 96), 1, block=16), 1, 0)),
        g.matmul(rows, dequantised(g, kind, (77, 75), 1)),
        g.op("Conv", image, dequantised(g, kind, (75, 13, 3, 3), 0), pads=[1] * 4),
    )
    model.opset_import[0].version = 21
    return model, inputs


@pytest.mark.parametrize(
    "kind",
    [
        TensorProto.INT4,
        TensorProto.UINT8,
        pytest.param(TensorProto.UINT4, marks=slow),
        pytest.param(TensorProto.INT8, marks=slow),
    ],
)
@pytest.mark.parametrize(
    "setting",
    [
        "FORCE_KERNELS=",
        "FORCE_KERNELS=reference",
        pytest.param("FORCE_KERNELS=portable", marks=slow),
        pytest.param("TUNING=cpu.width=8", marks=slow),
        pytest.param("TUNING=cpu.width=4", marks=slow),
    ],
)
def test_in_f32(runner, kernels_of, kind, setting):
    case = products(kind)
    assert "map" not in kernels_of(case, "-c", setting)
    check(runner, case, **dict([setting.split("=", 1)]))


@slow
@pytest.mark.parametrize("kind", RANGES)
@pytest.mark.parametrize("family", ["", "mma"])
def test_in_f16(runner, kind, family):
    config = {"INFERENCE_PRECISION_HINT": "f16", "FORCE_KERNELS": family}
    check(runner, products(kind), tolerance=3e-3, **config)


def test_an_integer_product_of_token_rows_runs_on_the_fast_kernel(runner, kernels_of):
    g = Graph((2, 7, 64))
    g.nodes.append(helper.make_node("DynamicQuantizeLinear", ["x"], ["steps", "scale", "zero"]))
    steps, scale, zero = (g.x._replace(name=name) for name in ("steps", "scale", "zero"))
    weights = g.constant(g.numbers.integers(-127, 128, (64, 48)), np.int8)
    sums = g.op("Cast", g.op("MatMulInteger", steps, weights, zero), to=TensorProto.FLOAT)
    case = g.case(g.op("Mul", sums, scale))
    assert any("gemm" in kernel for kernel in kernels_of(case))
    # ONNX Runtime's products of u8 and i8 saturate on CPUs without VNNI.
    check(runner, case, ReferenceEvaluator(case[0]).run(None, case[1]), tolerance=1e-4)
