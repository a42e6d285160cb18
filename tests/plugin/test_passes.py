"""What the passes promise: which launches a graph ends in, and which graphs may be partitioned."""

import numpy as np
import onnx
import pytest
from onnx_builders import check
from random_graphs import Graph


@pytest.fixture
def estimate(cli, tmp_path):
    def estimate(case, *arguments):
        onnx.save(case[0], tmp_path / "model.onnx")
        return cli.json("estimate", tmp_path / "model.onnx", "--precision", "f32", *arguments)

    return estimate


def kind_of(kernel):
    kinds = ["gemm", "winograd", "attention", "normalize", "depthwise"]
    return next((kind for kind in kinds if kind in kernel), kernel)


def sequence_first_attention():
    """As torch.nn.MultiheadAttention is exported."""
    g = Graph((3, 10, 32))
    packed = g.linear(g.transpose(g.x, 1, 0, 2), 96)
    parts = [g.slice(packed, 2, slice(i, i + 32)) for i in (0, 32, 64)]
    heads = [g.reshape(g.transpose(g.reshape(p, 10, 12, 8), 1, 0, 2), 3, 4, 10, 8) for p in parts]
    rows = g.reshape(g.transpose(g.attention(*heads), 2, 0, 1, 3), 30, 32)
    result = g.transpose(g.reshape(g.linear(rows, 32), 10, 3, 32), 1, 0, 2)
    return g.case(g.op("Add", result, g.x)), ["gemm", "attention", "gemm"]


def attention_with_heads_in_the_batch():
    g = Graph((3, 10, 32))

    def heads():
        split = g.reshape(g.linear(g.x, 32), 3, 10, 4, 8)
        return g.reshape(g.transpose(split, 0, 2, 1, 3), 12, 10, 8)

    result = g.reshape(g.attention(heads(), heads(), heads()), 3, 4, 10, 8)
    rows = g.reshape(g.transpose(result, 0, 2, 1, 3), 3, 10, 32)
    return g.case(g.op("Add", g.linear(rows, 32), g.x)), ["gemm", "attention", "gemm"]


def spelled_out_norm_and_gelu():
    g = Graph((5, 32))

    def number(value):
        return g.constant(value, np.float32)

    centred = g.op("Sub", g.x, g.op("ReduceMean", g.x, axes=[-1]))
    variance = g.op("ReduceMean", g.op("Pow", centred, number(2)), axes=[-1])
    norm = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, number(1e-5))))
    x = g.linear(g.op("Add", g.op("Mul", norm, g.noise(32)), g.noise(32)), 16)
    step = g.op("Add", g.op("Erf", g.op("Div", x, number(2**0.5))), number(1))
    return g.case(g.op("Mul", g.op("Mul", x, step), number(0.5))), ["normalize", "gemm"]


def residual_behind_a_transpose():
    """As in ConvNeXt."""
    g = Graph((2, 6, 5, 16))
    x = g.conv(g.transpose(g.x, 0, 3, 1, 2), 16)
    mixed = g.transpose(g.linear(g.transpose(x, 0, 2, 3, 1), 16), 0, 3, 1, 2)
    block = g.op("Add", g.op("Mul", mixed, g.noise(16, 1, 1)), x)
    return g.case(g.transpose(g.conv(block, 16), 0, 2, 3, 1)), ["gemm"] * 3


def joined_branches():
    g = Graph((2, 6, 5, 16))
    x = g.transpose(g.x, 0, 3, 1, 2)
    joined = g.concat(1, g.conv(x, 16), g.conv(x, 32, kernel=3), g.conv(x, 16))
    return g.case(g.transpose(g.conv(joined, 16), 0, 2, 3, 1)), ["gemm"] * 4


def growing_concatenations():
    """As in DenseNet."""
    g = Graph((2, 6, 5, 16))
    x = g.transpose(g.x, 0, 3, 1, 2)
    features = [g.conv(x, 16), g.conv(x, 16)]
    for _ in range(3):
        features.append(g.conv(g.concat(1, *features), 16))
    return g.case(g.transpose(g.conv(g.concat(1, *features), 16), 0, 2, 3, 1)), ["gemm"] * 6


def a_mask_made_for_every_layer():
    g = Graph((2, 4, 10, 8))
    x, keys = g.x, g.input("keys", (2, 1, 1, 10))
    for _ in range(3):
        scores = g.op("Add", g.matmul(x, g.transpose(x, 0, 1, 3, 2)), g.op("Relu", keys))
        x = g.matmul(g.op("Softmax", scores), x)
    return g.case(x), ["map", "attention", "attention", "attention"]


def quantised_activations():
    g = Graph((5, 32))
    step = g.constant(0.25, np.float32), g.constant(100, np.uint8)
    steps = g.op("QuantizeLinear", g.linear(g.x, 16), *step)
    return g.case(g.op("DequantizeLinear", steps, *step)), ["gemm"]


def a_token_type_that_is_always_the_same():
    g = Graph((3, 200, 32))
    types = g.op("Gather", g.noise(2, 32), g.constant(np.ones((3, 200)), np.int64), shape=g.x.shape)
    return g.case(g.linear(g.op("Add", g.x, types), 8)), ["map", "gemm"]


@pytest.mark.parametrize(
    "make",
    [
        sequence_first_attention,
        attention_with_heads_in_the_batch,
        spelled_out_norm_and_gelu,
        residual_behind_a_transpose,
        joined_branches,
        growing_concatenations,
        a_mask_made_for_every_layer,
        quantised_activations,
        a_token_type_that_is_always_the_same,
    ],
)
def test_launches(estimate, runner, make):
    case, launches = make()
    layers = estimate(case, "--layers")["networks"][0]["plan"]["layers"]
    assert [kind_of(layer["kernel"]) for layer in layers] == launches
    check(runner, case)


def test_a_chain_of_ops_that_can_work_in_place_needs_one_buffer(estimate):
    g = Graph((64, 256))
    x = g.linear(g.x, 256)
    for _ in range(4):
        x = g.layer_norm(g.op("Softmax", x, axis=1))
    report = estimate(g.case(g.linear(x, 8)))
    assert report["device"]["breakdown"]["activations"] == 64 * 256 * 4


@pytest.mark.parametrize("token", [0, 57, -1])
def test_only_a_picked_token_passes_through_the_last_layers(estimate, runner, token):
    g = Graph((3, 100, 32))
    rows = g.linear(g.reshape(g.transpose(g.x, 1, 0, 2), 300, 32), 32)
    x = g.op("Add", g.transpose(g.reshape(rows, 100, 3, 32), 1, 0, 2), g.x)
    x = g.op("Add", g.linear(g.op("Relu", g.linear(g.layer_norm(x), 128)), 32), x)
    case = g.case(g.op("Gather", x, g.constant(token, np.int64), axis=1, shape=(3, 32)))
    assert estimate(case)["device"]["breakdown"]["activations"] < 100 * 32 * 4
    check(runner, case)


def test_long_rows_are_reduced_in_parts(runner):
    g = Graph((3, 65536))
    check(runner, g.case(*(g.op(kind, g.x, axes=[1]) for kind in ("ReduceMean", "ReduceMax"))))


MIXING_ROWS = {
    "softmax": lambda g, x: g.op("Softmax", x, axis=0),
    "mean": lambda g, x: g.op("Sub", x, g.op("ReduceMean", x, axes=[0])),
    "reversal": lambda g, x: g.slice(x, 0, slice(None, None, -1)),
    "constant for each row": lambda g, x: g.op("Add", x, g.noise(64, 1)),
    "transpose": lambda g, x: g.reshape(g.transpose(x, 1, 0), 64, 64),
    "product of rows": lambda g, x: g.matmul(x, g.transpose(x, 1, 0)),
    "running sum": lambda g, x: g.op("CumSum", x, g.constant(0, np.int64)),
    "regrouping": lambda g, x: g.reshape(g.op("Softmax", g.reshape(x, 32, 128)), 64, 64),
}


def fits_in_partitions(estimate, middle):
    g = Graph((64, 64))
    case = g.case(g.op("Relu", middle(g, g.op("Relu", g.x))))
    whole = estimate(case)["device"]["device_bytes"]
    return estimate(case, "--budget", whole // 4, "-c", "OVER_BUDGET=ADAPT")["fits"]


@pytest.mark.parametrize("name", MIXING_ROWS)
def test_a_graph_that_mixes_rows_is_never_partitioned(estimate, name):
    assert not fits_in_partitions(estimate, MIXING_ROWS[name])


def test_a_graph_that_only_moves_its_rows_about_is_partitioned(estimate):
    def by_columns(g, x):
        return g.transpose(g.op("Softmax", g.transpose(x, 1, 0), axis=0), 1, 0)

    assert fits_in_partitions(estimate, by_columns)
