"""Attention's kernels against NumPy, and what the passes make of its spellings."""

import numpy as np
import onnx
import pytest
from case_runner import Invalid
from onnx import TensorProto, numpy_helper
from onnx_builders import Weight, check, normal, one_op, slow
from random_graphs import Graph

TOLERANCES = {"f32": 1e-5, "f16": 4e-3, "bf16": 3e-2}
# The kernels for GPUs that any device runs.
PORTABLE = {"FORCE_KERNELS": "decode,portable"}
FORMS = {
    "default": {},
    "reference": {"FORCE_KERNELS": "reference"},
    "portable": PORTABLE,
    "two launches": PORTABLE | {"TUNING": "attention_decode.launches=2"},
    "narrow": {"TUNING": "cpu.width=4"},
    "mma": {"FORCE_KERNELS": "mma"},
}


def attend(q, k, v, start, window=None, softcap=0, bias=0, causal=True):
    """For one row of a batch, whose first query stands at the key `start`."""
    k, v = (np.repeat(x, len(q) // len(x), 0).astype(float) for x in (k, v))
    scores = q @ k.swapaxes(1, 2) / np.sqrt(q.shape[2])
    scores = (softcap * np.tanh(scores / softcap) if softcap else scores) + bias
    behind = start + np.arange(q.shape[1])[:, None] - np.arange(k.shape[1])
    seen = ((behind >= 0) | (not causal)) & (behind < (window or np.inf))
    weights = np.where(seen, np.exp(scores - scores.max()), 0)
    return weights / np.maximum(weights.sum(2, keepdims=True), 1e-300) @ v


def rotate(x, angles, interleaved):
    pairs = angles.shape[-1]
    first = np.s_[..., 0 : 2 * pairs : 2] if interleaved else np.s_[..., :pairs]
    second = np.s_[..., 1 : 2 * pairs : 2] if interleaved else np.s_[..., pairs : 2 * pairs]
    turned, x = (x[first] + 1j * x[second]) * np.exp(1j * angles), x.copy()
    x[first], x[second] = turned.real, turned.imag
    return x


def cached(
    tokens,
    starts,
    heads=(6, 2),
    size=32,
    capacity=300,
    pairs=0,
    interleaved=False,
    biased=False,
    dtype=np.float32,
    **limits,
):
    """A GroupQueryAttention whose caches hold NaN past their lengths, and its outputs."""
    batch, (query_heads, key_heads) = len(starts), heads
    packed = normal(batch, tokens, query_heads + 2 * key_heads, size).astype(dtype)
    past = [normal(batch, key_heads, capacity, size, seed=seed).astype(dtype) for seed in (1, 2)]
    bias, angles = normal(batch, 1, tokens, capacity).astype(dtype), normal(capacity, pairs)
    present, results = [cache.copy() for cache in past], []
    for row, start in enumerate(starts):
        end = start + tokens
        q, k, v = np.split(packed[row].swapaxes(0, 1), [query_heads, query_heads + key_heads])
        q, k = (rotate(x, angles[start:end], interleaved) for x in (q, k))
        for before, after, new in zip(past, present, (k, v), strict=True):
            before[row, :, start:] = after[row, :, start:] = np.nan
            after[row, :, start:end] = new
        bias[row, ..., end:] = np.nan
        keys, values = (cache[row, :, :end] for cache in present)
        added = bias[row, ..., :end] if biased else 0
        results.append(attend(q, keys, values, start, bias=added, **limits).swapaxes(0, 1))
    tables = [Weight(turn(angles), dtype) if pairs else None for turn in (np.cos, np.sin)]
    case = one_op(
        "com.microsoft.GroupQueryAttention",
        *(packed.reshape(batch, tokens, -1), None, None, *past),
        *(np.int32(starts) + np.int32(tokens - 1), Weight(capacity, np.int32)),
        *(*tables, None, bias if biased else None),
        outputs=3,
        num_heads=query_heads,
        kv_num_heads=key_heads,
        do_rotary=int(pairs > 0),
        rotary_interleaved=int(interleaved),
        local_window_size=limits.get("window", -1),
        softcap=float(limits.get("softcap", 0)),
    )
    return case, [np.reshape(results, (batch, tokens, -1)), *present]


CACHED = {
    "one token": lambda: cached(1, [299, 0, 140], heads=(3, 1), pairs=16),
    "a few, with everything": lambda: cached(
        3, [257, 2], pairs=6, interleaved=True, biased=True, window=150, softcap=2
    ),
    "a prompt, with everything": lambda: cached(
        70, [230, 0], size=64, pairs=8, biased=True, window=90, softcap=2
    ),
    "a prompt": lambda: cached(150, [131, 0], size=64, pairs=32),
    "in halves": lambda: cached(1, [1100], (8, 2), 64, 1200, pairs=32, dtype=np.float16),
    "a prompt in halves": lambda: cached(33, [60], (8, 2), 128, pairs=64, dtype=np.float16),
    "heads of 80": lambda: cached(2, [200], (10, 1), 80),
    "heads of 256": lambda: cached(1, [290], (2, 2), 256),
    "heads of 7": lambda: cached(1, [20], (2, 1), 7, pairs=2),
}
QUICK = {
    ("one token", "default", "f32"),
    ("one token", "portable", "f32"),
    ("a prompt, with everything", "default", "f32"),
    ("causal", "default", "f32"),
}


def variants(names):
    for key in ((n, f, p) for n in names for f in FORMS for p in TOLERANCES):
        if key[2] != "bf16" or key[1] == "default":
            yield key if key in QUICK else slow(*key)


@pytest.fixture(scope="module")
def capability(cli):
    return cli.json("devices")["devices"][0]["compute_capability"]


@pytest.fixture
def config(form, precision, capability):
    if form == "mma" and capability < 80:
        pytest.skip("needs an NVIDIA GPU with tensor cores")
    return FORMS[form] | {"INFERENCE_PRECISION_HINT": precision}


@pytest.mark.parametrize(("name", "form", "precision"), list(variants(CACHED)))
def test_attention_over_a_cache(runner, name, precision, config):
    tolerance = max(TOLERANCES[precision], TOLERANCES["f16"] if "halves" in name else 0)
    check(runner, *CACHED[name](), tolerance, **config)


# The queries, the past and the new keys, and how the queries are limited.
UNCACHED = {
    "causal": (150, 40, 150, {}),
    "a window": (300, 0, 300, {"window": 70, "softcap": 3}),
    "a window both ways": (140, 0, 140, {"window": 20, "causal": False}),
    "some see no key": (300, 0, 30, {"window": 9}),
    "across": (2, 0, 500, {"causal": False}),
}


@pytest.mark.parametrize(("name", "form", "precision"), list(variants(UNCACHED)))
def test_attention_without_a_cache(runner, name, precision, config):
    queries, past, keys, limits = UNCACHED[name]
    q, k, v = normal(2, 4, queries, 64), *(normal(2, 2, past + keys, 64, seed=s) for s in (1, 2))
    earlier = [x[:, :, :past].copy() for x in (k, v) if past]
    case = one_op(
        "Attention",
        *(q, k[:, :, past:].copy(), v[:, :, past:].copy(), None, *earlier),
        opset=25,
        is_causal=int(limits.get("causal", True)),
        left_window_size=limits.get("window", 0) - 1,
        softcap=float(limits.get("softcap", 0)),
    )
    expected = [attend(*row, past, **limits) for row in zip(q, k, v, strict=True)]
    check(runner, case, [expected], TOLERANCES[precision], **config)


@pytest.mark.slow
def test_small_causal_layers(runner, kernels_of, capability):
    """On Hopper they are the links of a chain."""
    g = Graph((1, 150, 256))
    x, limits = g.x, {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "softcap": 5.0}
    for _ in range(2):
        heads = (g.linear(x, columns) for columns in (256, 128, 128))
        x = g.linear(g.op("Attention", *heads, **limits), 256)
    case = g.case(x)
    case[0].opset_import[0].version = 23
    check(runner, case, tolerance=TOLERANCES["f16"], INFERENCE_PRECISION_HINT="f16")
    assert ("chain_attention" in kernels_of(case, "--precision", "f16")) == (capability == 90)


@pytest.mark.parametrize("form", [{}, slow(PORTABLE)], ids=["default", "portable"])
@pytest.mark.parametrize("tokens", [1, slow(20)])
def test_a_row_that_does_not_fit_its_cache_writes_nothing(runner, tokens, form):
    (model, inputs), expected = cached(tokens, [5, 5, 5], heads=(3, 1), pairs=16)
    inputs["in5"][1:] = 300, tokens - 2
    expected[0][1:] = 0
    expected[1][1:], expected[2][1:] = inputs["in3"][1:], inputs["in4"][1:]
    check(runner, (model, inputs), expected, **form)


@pytest.mark.slow
@pytest.mark.parametrize("tokens", [1, 20])
def test_a_key_that_overflows_the_cache_is_an_error(ov, device, tmp_path, tokens):
    (model, inputs), _ = cached(tokens, [5], heads=(3, 1), pairs=16, dtype=np.float16)
    # Rotation takes this key past 65504. The queries are zeros, so no score shows it.
    inputs["in0"][..., :96], inputs["in0"][..., 96:128] = 0, 60000
    del model.graph.output[1:]
    onnx.save(model, tmp_path / "m.onnx")
    config = {"INFERENCE_PRECISION_HINT": "f16"}
    with pytest.raises(ov.PrecisionOverflow):
        ov.Core().compile_model(tmp_path / "m.onnx", device, config)(inputs)


def test_one_device_tensor_is_both_past_and_present(ov, device, tmp_path):
    (model, inputs), expected = cached(1, [299, 0, 140], heads=(3, 1), pairs=16)
    onnx.save(model, tmp_path / "m.onnx")
    core = ov.Core()
    compiled = core.compile_model(tmp_path / "m.onnx", device, {"INFERENCE_PRECISION_HINT": "f32"})
    request = compiled.create_infer_request()
    caches = [core.create_device_tensor(device, ov.Type.f32, expected[1].shape) for _ in "kv"]
    for cache, past, present in zip(caches, ("in3", "in4"), ("out1", "out2"), strict=True):
        cache.copy_from(ov.Tensor(inputs.pop(past)))
        request.set_tensor(past, cache)
        request.set_tensor(present, cache)
    request.infer(inputs)
    for name, wanted in zip(("out0", "out1", "out2"), expected, strict=True):
        got = ov.Tensor(np.empty(wanted.shape, np.float32))
        request.get_tensor(name).copy_to(got)
        np.testing.assert_allclose(got.data, wanted, atol=1e-5)

    for keys, values in caches[::-1], [caches[0]] * 2:
        request.set_tensor("in3", keys)
        request.set_tensor("in4", values)
        with pytest.raises(ov.InvalidArgument, match="shares memory"):
            request.infer(inputs)


def number(g, value):
    return g.constant(value, np.float32)


def turned(g, x, cos, sin, interleaved=False, negate_by="Neg"):
    """As Hugging Face writes it, for heads [2, any, any, 16]."""
    shape = x.shape
    halves = (np.s_[0:16:2], np.s_[1:16:2]) if interleaved else (np.s_[0:8], np.s_[8:16])
    first, second = (g.slice(x, 3, half) for half in halves)
    parts = g.op("Neg", second) if negate_by == "Neg" else g.op("Mul", second, number(g, -1)), first
    if interleaved:
        swapped = g.reshape(g.concat(4, *(g.reshape(p, *shape[:3], 8, 1) for p in parts)), *shape)
    else:
        swapped = g.concat(3, *parts)
    return g.op("Add", g.op("Mul", x, cos), g.op("Mul", swapped, sin))


@pytest.mark.parametrize(
    ("interleaved", "negate_by", "size"),
    [(False, "Neg", 16), (True, "Mul", 16), (False, "Mul", 21)],
)
def test_rotary_embedding_is_one_launch(runner, kernels_of, interleaved, negate_by, size):
    g = Graph((2, 3, 5, size))
    angles = g.input("cos", (2, 1, 5, 16)), g.input("sin", (2, 1, 5, 16))
    y = turned(g, g.slice(g.x, 3, np.s_[0:16]), *angles, interleaved, negate_by)
    case = g.case(g.concat(3, y, g.slice(g.x, 3, np.s_[16:size])) if size > 16 else y)
    assert kernels_of(case) == ["rotary"]
    check(runner, case)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_the_rotary_op_is_one_launch(runner, kernels_of, interleaved):
    operands = normal(2, 3, 5, 20), normal(2, 5, 6), normal(2, 5, 6, seed=1)
    attributes = {"opset": 23, "interleaved": interleaved, "rotary_embedding_dim": 12}
    case = one_op("RotaryEmbedding", *operands, **attributes)
    assert kernels_of(case) == ["rotary"]
    check(runner, case)


def spelled(g, mask, softcap=0):
    """Four heads on two, which are repeated as Hugging Face does it."""

    def repeated(name):
        x = g.reshape(g.input(name, (2, 2, 50, 64)), 2, 2, 1, 50, 64)
        return g.reshape(g.op("Expand", x, g.constant([2, 2, 2, 50, 64])), 2, 4, 50, 64)

    keys = g.op("Mul", g.transpose(repeated("k"), 0, 1, 3, 2), number(g, 0.3))
    scores = g.matmul(g.op("Mul", g.x, number(g, 0.4)), keys)
    if softcap:
        scores = g.op("Tanh", g.op("Div", scores, number(g, softcap)))
        scores = g.op("Mul", scores, number(g, softcap))
    return g.case(g.matmul(g.op("Softmax", g.op("Add", scores, mask)), repeated("v")))


BEHIND = np.arange(10, 50)[:, None] - np.arange(50)


@pytest.mark.parametrize(
    ("seen", "is_dropped"),
    [
        (BEHIND >= 0, True),
        ((BEHIND >= 0) & (BEHIND < 7), True),
        (BEHIND >= 20, False),  # The first queries see no key, and so see them all.
        (BEHIND % 2 == 0, False),
        ((BEHIND >= 0) & (np.arange(50) != 3), False),
    ],
    ids=["causal", "window", "blind", "striped", "padded"],
)
def test_only_a_causal_mask_is_dropped(runner, cli, tmp_path, seen, is_dropped):
    g = Graph((2, 4, 40, 64))
    case = spelled(g, number(g, np.where(seen, 0, np.finfo(np.float32).min)))
    onnx.save(case[0], tmp_path / "m.onnx")
    report = cli.json("estimate", tmp_path / "m.onnx", "--layers", "--precision", "f32")
    [network] = report["networks"]
    assert len(network["plan"]["layers"]) == 1
    assert (report["device"]["breakdown"]["weights"] == 0) == is_dropped
    check(runner, case)


@pytest.mark.slow
def test_a_mask_of_positions_is_never_computed(runner, kernels_of):
    g = Graph((2, 4, 40, 64))
    # Expanded, so that it is too large to fold.
    keys = g.op("Expand", g.constant(np.arange(50), np.int64), g.constant([2, 4, 40, 50], np.int64))
    seen = g.op("LessOrEqual", keys, g.constant(np.arange(10, 50)[:, None], np.int64))
    case = spelled(g, g.op("Where", seen, number(g, 0), number(g, -np.inf)), softcap=2)
    assert len(kernels_of(case, "--precision", "f32")) == 1
    check(runner, case)


@pytest.mark.slow
@pytest.mark.parametrize("narrows_weights", [False, True])
def test_attention_is_recognised_across_casts(runner, kernels_of, narrows_weights):
    """A model in f16 takes its softmax in f32, and with it the values or not."""
    g = Graph((2, 4, 40, 64))
    g.inputs["x"] = x = g.inputs["x"].astype(np.float16) / 4

    def cast(value, to):
        return g.op("Cast", value, to=to)

    scores = g.op("Mul", g.matmul(g.x, g.transpose(g.x, 0, 1, 3, 2)), g.constant(1 / 8, x.dtype))
    weights = g.op("Softmax", cast(scores, TensorProto.FLOAT))
    if narrows_weights:
        case = g.case(g.matmul(cast(weights, TensorProto.FLOAT16), g.x))
    else:
        case = g.case(g.matmul(weights, cast(g.x, TensorProto.FLOAT)))
    assert sum("attention" in kernel for kernel in kernels_of(case)) == 1
    check(runner, case, [[attend(row, row, row, 0, causal=False) for row in x]], 1e-3)


def test_tokens_past_the_table_of_angles_are_refused(runner):
    (model, inputs), _ = cached(1, [5], pairs=16)
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.int32(301), "in6"))
    with pytest.raises(Invalid, match="angles for only 300 positions"):
        runner.run(model.SerializeToString(), inputs.values())


@pytest.mark.slow
def test_every_number_of_queries_keeps_to_a_bounded_estimate(ov, device, tmp_path):
    k, v = normal(1, 2, 500, 64, seed=1), normal(1, 2, 500, 64, seed=2)
    onnx.save(one_op("Attention", normal(1, 4, 1, 64), k, v, opset=23)[0], tmp_path / "m.onnx")
    core, config = ov.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
    model = core.read_model(tmp_path / "m.onnx")
    model.reshape({"in0": ov.PartialShape("1,4,1..300,64")})
    estimate = core.estimate_memory(model, device, config)
    compiled = core.compile_model(model, device, config)
    request = compiled.create_infer_request()
    for queries in 8, 1, 9, 2, 300:
        q = normal(1, 4, queries, 64)
        wanted = attend(q[0], k[0], v[0], 0, causal=False)
        np.testing.assert_allclose(request.infer([q, k, v])[0][0], wanted, atol=1e-5)
    assert compiled.get_memory().peak_bytes == estimate.peak_bytes
