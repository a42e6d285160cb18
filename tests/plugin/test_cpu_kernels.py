"""The kernels that only a CPU runs, on awkward shapes, against ONNX Runtime and the portable ones."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_builders import check
from random_graphs import Graph

slow = pytest.mark.slow
# The vectors of AVX-512, AVX2 and NEON. Any CPU can run them all.
WIDTHS = pytest.mark.parametrize("width", [16, 8, pytest.param(4, marks=slow)])


@pytest.fixture(scope="module", autouse=True)
def needs_a_cpu(cli):
    if cli.json("devices")["devices"][0]["is_gpu"]:
        pytest.skip("these kernels are for CPUs")


@pytest.fixture
def kernels_of(cli, tmp_path):
    def kernels_of(case, *arguments):
        onnx.save(case[0], tmp_path / "model.onnx")
        report = cli.json("estimate", tmp_path / "model.onnx", "--layers", *arguments)
        return [layer["kernel"] for layer in report["networks"][0]["plan"]["layers"]]

    return kernels_of


def awkward_layers():
    g = Graph((2, 19, 9, 11))
    tokens = g.input("tokens", (2, 3, 37, 20))
    return g.case(
        g.conv(g.x, 75, kernel=3, stride=2),
        g.conv(g.x, 19, kernel=3, group=19),
        g.conv(g.input("colours", (1, 3, 13, 35)), 75, kernel=5),
        g.linear(g.input("rows", (13, 67)), 131),
        g.attention(tokens, tokens, tokens),
    )


@WIDTHS
def test_awkward_shapes(runner, width):
    check(runner, awkward_layers(), TUNING=f"cpu.width={width}")


@slow
@pytest.mark.parametrize(
    "tuning",
    [
        f"cpu_gemm.rows={r},cpu_gemm.vectors={v}"
        for r, v in [(8, 3), (12, 2), (6, 2), (4, 3), (1, 1)]
    ]
    + [f"cpu_attention.vectors={vectors}" for vectors in (1, 4)]
    + ["depthwise.tile=2"],
)
def test_every_tile_agrees_with_the_portable_kernels(runner, tuning):
    model, inputs = case = awkward_layers()
    portable = runner.run(model.SerializeToString(), inputs.values(), FORCE_KERNELS="portable")
    check(runner, case, portable, TUNING=tuning)


@WIDTHS
def test_winograd(runner, kernels_of, width):
    g = Graph((3, 48, 13, 10))
    first = g.conv(g.x, 112, kernel=3)
    unpadded = g.op("Conv", first, g.noise(64, 112, 3, 3, scale=0.03), pads=[0, 2, 0, 0])
    case = g.case(unpadded)
    assert kernels_of(case, "-c", "FORCE_KERNELS=winograd").count("cpu_winograd") == 2
    check(runner, case, tolerance=3e-5, FORCE_KERNELS="winograd", TUNING=f"cpu.width={width}")


def compressed_product(kind, block, transposed, k=96, n=75):
    """x times weights that a DequantizeLinear widens, with zero points."""
    g = Graph((2, 7, k))
    dtype = helper.tensor_dtype_to_np_dtype(kind)
    bits = 4 if kind in (TensorProto.INT4, TensorProto.UINT4) else 8
    low = -(2 ** (bits - 1)) if kind in (TensorProto.INT4, TensorProto.INT8) else 0
    order = slice(None, None, -1 if transposed else 1)

    def levels(*shape):
        return g.constant(g.numbers.integers(low, low + 2**bits, shape).astype(dtype))

    table = (k // block, n)[order] if block else (n,)
    axis = {"axis": int(transposed), "block_size": block} if block else {"axis": 1 - transposed}
    operands = levels(*(k, n)[order]), g.noise(*table, scale=0.01), levels(*table)
    weights = g.op("DequantizeLinear", *operands, **axis)
    model, inputs = g.case(g.matmul(g.x, g.transpose(weights, 1, 0) if transposed else weights))
    model.opset_import[0].version = 21
    return model, inputs


@WIDTHS
@pytest.mark.parametrize(
    ("kind", "block", "transposed"),
    [
        (TensorProto.INT4, 32, False),
        (TensorProto.UINT8, 0, True),
        pytest.param(TensorProto.UINT4, 16, True, marks=slow),
        pytest.param(TensorProto.INT8, 0, False, marks=slow),
    ],
)
def test_compressed_weights_are_read_as_stored(runner, kernels_of, width, kind, block, transposed):
    case = compressed_product(kind, block, transposed)
    assert kernels_of(case) == ["cpu_gemm"]
    check(runner, case, TUNING=f"cpu.width={width}")


def test_an_integer_product_of_token_rows_runs_on_the_fast_kernel(runner, kernels_of):
    g = Graph((2, 7, 64))
    g.nodes.append(helper.make_node("DynamicQuantizeLinear", ["x"], ["steps", "scale", "zero"]))
    steps, scale, zero = (g.x._replace(name=name) for name in ("steps", "scale", "zero"))
    weights = g.constant(g.numbers.integers(-127, 128, (64, 48)), np.int8)
    sums = g.op("Cast", g.op("MatMulInteger", steps, weights, zero), to=TensorProto.FLOAT)
    case = g.case(g.op("Mul", sums, scale))
    assert "cpu_gemm" in kernels_of(case)
    check(runner, case, tolerance=1e-4)
