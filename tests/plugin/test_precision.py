"""What 16 bits may hold: a product's rounding is all that a result loses, with fusion or without.

Most products here copy small whole numbers, which f16 holds exactly, so any loss is a later op's.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_builders import check, integers, normal, run_onnxruntime, slow
from random_graphs import random_graph, seeds
from text_models import text_model

H100 = Path(__file__).parents[1] / "execution" / "h100_profile_v1.json"
LOWEST = float(np.finfo(np.float32).min)
WHOLE = integers(-200, 200, 8, 16).astype(np.float32)
STAMPS = 70_001 + integers(0, 9000, 8, 16).astype(np.float32)
ROWS = np.arange(8)[:, None]


def mask_of(value):
    """Two rows are masked whole, and the others in part."""
    return np.where((ROWS > 5) | (np.arange(16) > 11), value, 0).astype(np.float32)


# The nodes that follow h = x, their other inputs, and their weights.
TAILS = {
    "class offsets": (
        "c = Cast<to=1>(labels) o = Mul(c, apart) m = Add(h, o) y = Reshape(m, flat)",
        {"labels": integers(0, 80, 8, 1)},
        {"apart": 4096.0, "flat": [-1]},
    ),
    "a constant offset": ("m = Add(h, far) y = Transpose(m)", {}, {"far": STAMPS[0]}),
    "numbers set beside a product's": (
        "c = Concat<axis=0>(h, t) r = Transpose(c) y = Neg(r)",
        {"t": STAMPS[:2]},
        {},
    ),
    "the same, which a product reads too": (
        "c = Concat<axis=0>(h, t) n = Neg(c) p = MatMul(c, eye) z = Mul(p, zero) y = Add(n, z)",
        {"t": STAMPS[:2] - 60_000},
        {"zero": 0.0},
    ),
    "numbers chosen in its place": (
        "s = Where(which, h, t) y = Transpose(s)",
        {"which": WHOLE > 0, "t": STAMPS},
        {},
    ),
    "a large fill": (
        "p = Pad(h, pads, far) y = Transpose(p)",
        {},
        {"pads": [1] * 4, "far": 70001.0},
    ),
    "an index": (
        "m = Add(h, far) r = Transpose(m) y = Cast<to=7>(r)",
        {},
        {"far": 5001.0},
    ),
    "an angle": ("m = Add(h, t) r = Transpose(m) y = Sin(r)", {"t": STAMPS / 16}, {}),
    "squares through a view": (
        "g = Mul(h, four) s = Mul(g, g) r = Transpose(s) m = ReduceMean(r, last) y = Sqrt(m)",
        {},
        {"four": 4.0, "last": [-1]},
    ),
    "a small epsilon": (
        "r = Relu(h) e = Add(r, tiny) t = Transpose(e) y = Log(t)",
        {},
        {"tiny": 1e-12},
    ),
    "a small lower limit": (
        "e = Max(h, tiny) t = Transpose(e) y = Reciprocal(t)",
        {},
        {"tiny": 1e-9},
    ),
    "the logarithm of probabilities": (
        "g = Mul(h, eighth) p = Softmax(g) y = Log(p)",
        {},
        {"eighth": 0.125},
    ),
    "a large scale": ("y = Mul(h, scale)", {}, {"scale": 1001.0}),
    "a tiny scale": ("s = Mul(h, scale) y = Transpose(s)", {}, {"scale": 1e-9}),
    "tiny scales of columns": ("y = Div(h, scales)", {}, {"scales": np.geomspace(1e7, 1e9, 16)}),
    "the lowest mask": ("m = Add(h, mask) y = Softmax(m)", {"mask": mask_of(LOWEST)}, {}),
    "a mild mask": ("m = Add(h, mask) y = Softmax(m)", {"mask": mask_of(-1e4)}, {}),
    "a chosen mask": (
        "m = Where(seen, h, low) y = LogSoftmax<axis=0>(m)",
        {"seen": mask_of(1) == 0},
        {"low": -1e9},
    ),
}
QUICK = {"class offsets", "the same, which a product reads too", "a tiny scale", "a mild mask"}


@pytest.mark.parametrize(
    ("name", "precision", "fusion"),
    [
        case if case[0] in QUICK and case[1:] == ("f16", "YES") else slow(*case)
        for name in TAILS
        for case in [(name, "f16", "YES"), (name, "f16", "NO"), (name, "bf16", "YES")]
    ],
)
def test_what_follows_a_product_loses_nothing_more(runner, name, precision, fusion):
    nodes, inputs, weights = TAILS[name]
    inputs = {"x": WHOLE} | inputs
    model = text_model(f"h = MatMul(x, eye) {nodes}", inputs, {"eye": np.eye(16)} | weights)
    config = {"INFERENCE_PRECISION_HINT": precision, "ENABLE_FUSION": fusion}
    (got,) = runner.run(model.SerializeToString(), inputs.values(), **config)
    (expected,) = run_onnxruntime(model, inputs)
    floor = max(1e-6 * np.median(np.abs(expected)), np.finfo(np.float32).tiny)
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=floor)


@pytest.mark.parametrize("fusion", ["YES", slow("NO")])
@pytest.mark.parametrize(
    ("samples", "weights", "scale"),
    [(3e4, 3e-3, 2.0**-15), slow(3e4, 3.0, 2.0**-15), slow(1e-3, 30.0, 4096.0), slow(1e4, 1e-7, 1)],
    ids=["weights would vanish", "product overflows", "weights would overflow", "tiny weights"],
)
def test_scales_between_products(runner, samples, weights, scale, fusion):
    inputs = {"x": np.float32(samples) * np.tanh(normal(8, 16))}
    constants = {"w": normal(16, 16) * weights, "scale": np.float32(scale), "eye": np.eye(16)}
    model = text_model("h = MatMul(x, w) s = Mul(h, scale) y = MatMul(s, eye)", inputs, constants)
    check(runner, (model, inputs), None, 2e-3, INFERENCE_PRECISION_HINT="f16", ENABLE_FUSION=fusion)


@pytest.mark.slow
@pytest.mark.parametrize("form", [{}, {"FORCE_KERNELS": "portable"}], ids=["default", "portable"])
def test_points_are_moved_in_f32(runner, form):
    inputs = {"points": STAMPS[:, :3]}
    nodes = "m = MatMul(points, shear) y = Cast<to=7>(m)"
    model = text_model(nodes, inputs, {"shear": np.triu(np.ones((3, 3)))})
    check(runner, (model, inputs), INFERENCE_PRECISION_HINT="f16", **form)


def test_a_large_table_of_indices_stays_exact(runner):
    inputs = {"ids": integers(0, 4096, 5)}
    table = np.arange(4096 * 16, dtype=np.float32).reshape(-1, 16)
    model = text_model("g = Gather(table, ids) y = Transpose(g)", inputs, {"table": table})
    check(runner, (model, inputs), None, 0, INFERENCE_PRECISION_HINT="f16")


@pytest.mark.slow
def test_the_squares_of_an_f16_model_are_summed_in_f32(runner):
    x = np.abs(4 * WHOLE).reshape(1, 8, 4, 4)
    expected = run_onnxruntime(text_model("y = LRN<size=3>(x)", {"x": x}), {"x": x})
    inputs = {"x": x.astype(np.float16)}
    check(runner, (text_model("y = LRN<size=3>(x)", inputs), inputs), expected, 1e-3)


@pytest.fixture
def plan(cli, tmp_path):
    def plan(model, precision):
        onnx.save(model, tmp_path / "model.onnx")
        flags = ["--profile", H100, "-d", "GPU", "--precision", precision, "--layers", "--json"]
        return json.loads(cli("estimate", tmp_path / "model.onnx", *flags).stdout)["networks"][0]

    return plan


def test_a_mask_before_a_softmax_takes_no_memory(plan):
    inputs = {"x": normal(512, 16), "mask": normal(512)}
    nodes = "s = MatMul(x, k) m = Add(s, mask) p = Softmax(m) y = MatMul(p, v) z = MatMul(p, v)"
    model = text_model(nodes, inputs, {"k": normal(16, 512), "v": normal(512, 16)}, ["y", "z"])
    scores_in_f16 = 512 * 512 * 2
    assert plan(model, "f16")["plan"]["arena_bytes"] < 1.2 * scores_in_f16


@pytest.mark.parametrize("seed", range(3))
def test_bf16_has_the_launches_and_the_memory_of_f16(plan, seed):
    half, brain = (plan(random_graph(seed)[0], precision) for precision in ("f16", "bf16"))
    assert brain["plan"]["precision"] == "bf16"
    assert brain["plan"]["layers"] == half["plan"]["layers"]
    assert brain["breakdown"] == half["breakdown"]


@pytest.mark.parametrize("seed", seeds(0, 20))
@pytest.mark.parametrize("form", [{}, {"FORCE_KERNELS": "portable"}], ids=["default", "portable"])
def test_random_graphs_in_bf16(runner, seed, form):
    check(runner, random_graph(seed), None, 6e-2, INFERENCE_PRECISION_HINT="bf16", **form)
