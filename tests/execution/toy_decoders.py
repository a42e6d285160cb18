"""One-layer decoders that differ in how they spell their masks, positions and caches."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

VOCABULARY, HEADS, SIZE, POSITIONS = 40, 2, 8, 64
WIDTH = HEADS * SIZE

LENGTHS = """
    past = Shape <start = {axis}, end = {after}> (past_k)
    tokens = Shape <start = 1, end = 2> (ids)
    total = Add(past, tokens)
    past_0 = Squeeze(past)
    total_0 = Squeeze(total)
    own = Range(past_0, total_0, one_0)
    keys = Range(zero_0, total_0, one_0)
    own_column = Unsqueeze(own, one)
    behind = Sub(own_column, keys)
    is_late = Less(behind, zero_0)
    mask_4 = Unsqueeze(mask, one_two)
    is_padding = Equal(mask_4, zero_0)
"""

POSITION_FORMS = {
    "sliced": "placed = Slice(places, past, total, zero)",
    "counted": """
        counts = CumSum(mask, one_0)
        new_counts = Slice(counts, past, total, one)
        placed = Gather(places_from_one, new_counts)
    """,
    "summed": """
        count = ReduceSum(mask, one)
        first = Sub(count, tokens)
        offsets = Sub(own, past)
        numbers = Add(first, offsets)
        placed = Gather(places, numbers)
    """,
    # These two give a token another position when the prompt is cut, or when the cache is longer.
    "restarted": "placed = Slice(places, zero, tokens, zero)",
    "wrapped": """
        start = Mod(past, eight)
        stop = Add(start, tokens)
        placed = Slice(places, start, stop, zero)
    """,
}

MASK_FORMS = {
    "causal": """
        is_hidden = Or(is_late, is_padding)
        bias = Where(is_hidden, lowest, nothing)
    """,
    "window": """
        is_early = Greater(behind, five_0)
        is_out = Or(is_late, is_early)
        is_hidden = Or(is_out, is_padding)
        bias = Where(is_hidden, lowest, nothing)
    """,
    "linear": """
        is_hidden = Or(is_late, is_padding)
        hiding = Where(is_hidden, lowest, nothing)
        distance = Cast <to = 1> (behind)
        penalty = Mul(distance, slopes)
        bias = Add(hiding, penalty)
    """,
    "scattered": """
        is_hidden = Or(is_late, is_padding)
        updates = Where(is_hidden, lowest, nothing)
        extents = Shape(updates)
        blank = Expand(nothing, extents)
        columns = Expand(keys, extents)
        bias = ScatterElements <axis = 3> (blank, columns, updates)
    """,
    "two_way": "bias = Where(is_padding, lowest, nothing)",
}

ATTENTION = """
    embedded = Gather(table, ids)
    x = Add(embedded, placed)
    {projections}
    present_k = Concat <axis = {axis}> (past_k, new_k)
    present_v = Concat <axis = {axis}> (past_v, new_v)
    all_k = Transpose <perm = {key_order}> (present_k)
    all_v = Transpose <perm = {value_order}> (present_v)
    scores = MatMul(q, all_k)
    masked = Add(scores, bias)
    weights = Softmax <axis = -1> (masked)
    attended = MatMul(weights, all_v)
    by_token = Transpose <perm = [0, 2, 1, 3]> (attended)
    merged = Reshape(by_token, merged_shape)
    hidden = Add(x, merged)
"""

HEAD_FORMS = {
    "plain": "logits = MatMul(hidden, head)",
    "pooled": """
        mean = ReduceMean(hidden, one)
        centred = Sub(hidden, mean)
        logits = MatMul(centred, head)
    """,
    "peeking": """
        whole = ReduceMean <keepdims = 0> (present_k)
        shifted = Add(hidden, whole)
        logits = MatMul(shifted, head)
    """,
}


def weights():
    random = np.random.default_rng(0)
    shapes = {
        "table": (VOCABULARY, WIDTH),
        "places": (POSITIONS, WIDTH),
        "head": (WIDTH, VOCABULARY),
    }
    shapes |= {f"w{part}": (WIDTH, WIDTH) for part in "qkv"}
    found = {
        name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()
    }
    return found | {"places_from_one": np.concatenate([found["places"][:1], found["places"]])}


def onnx_decoder(mask="causal", positions="sliced", head="plain", tokens_first=False):
    """From ids, mask, past_k and past_v to logits, present_k and present_v."""
    order = "[0, 1, 2, 3]" if tokens_first else "[0, 2, 1, 3]"
    projections = "".join(
        f"flat_{part} = MatMul(x, w{part}) split_{part} = Reshape(flat_{part}, split_shape) "
        f"{name} = Transpose <perm = {perm}> (split_{part}) "
        for part, name, perm in [
            ("q", "q", "[0, 2, 1, 3]"),
            ("k", "new_k", order),
            ("v", "new_v", order),
        ]
    )
    axis = 1 if tokens_first else 2
    body = (
        LENGTHS + POSITION_FORMS[positions] + MASK_FORMS[mask] + ATTENTION + HEAD_FORMS[head]
    ).format(
        axis=axis,
        after=axis + 1,
        projections=projections,
        key_order="[0, 2, 3, 1]" if tokens_first else "[0, 1, 3, 2]",
        value_order="[0, 2, 1, 3]" if tokens_first else "[0, 1, 2, 3]",
    )
    cache = (
        f"float[B, {{0}}, {HEADS}, {SIZE}]" if tokens_first else f"float[B, {HEADS}, {{0}}, {SIZE}]"
    )
    past, present = cache.format("P"), cache.format("S")
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18]>
        toy (int64[B, T] ids, int64[B, S] mask, {past} past_k, {past} past_v)
            => (float[B, T, {VOCABULARY}] logits, {present} present_k, {present} present_v)
        {{{body}}}
    """)
    numbers = {"zero": [0], "one": [1], "eight": [8], "one_two": [1, 2]}
    numbers |= {"zero_0": 0, "one_0": 1, "five_0": 5}
    numbers |= {"split_shape": [0, 0, HEADS, SIZE], "merged_shape": [0, 0, WIDTH]}
    constants = {name: np.array(value, np.int64) for name, value in numbers.items()} | weights()
    constants |= {"lowest": np.finfo(np.float32).min, "nothing": np.float32(0)}
    constants["slopes"] = np.float32([-0.5, -0.1]).reshape(HEADS, 1, 1)
    read = {name for node in model.graph.node for name in node.input}
    for name in sorted(read & set(constants)):
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(constants[name]), name))
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    return model


def grouped_decoder():
    """GroupQueryAttention with its own rotary tables, and its lengths from the mask."""
    past, present = (f"float[B, 1, {length}, {2 * SIZE}]" for length in "PS")
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>
        toy (int64[B, T] ids, int64[B, S] mask, {past} past_k, {past} past_v)
            => (float[B, T, {VOCABULARY}] logits, {present} present_k, {present} present_v) {{
            count = ReduceSum(mask, one)
            wide_last = Sub(count, one)
            last = Cast <to = 6> (wide_last)
            extents = Shape(mask)
            wide_total = Gather(extents, one_0)
            total = Cast <to = 6> (wide_total)
            x = Gather(table, ids)
            qkv = MatMul(x, packed)
            attended, present_k, present_v = com.microsoft.GroupQueryAttention
                <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
                (qkv, "", "", past_k, past_v, last, total, cos, sin)
            logits = MatMul(attended, head)
        }}
    """)
    random = np.random.default_rng(1)
    angles = np.outer(np.arange(POSITIONS), 0.7 ** np.arange(SIZE))
    floats = {"cos": np.cos(angles), "sin": np.sin(angles), "table": weights()["table"]}
    floats["packed"] = random.normal(0, 0.4, (WIDTH, 8 * SIZE))
    floats["head"] = random.normal(0, 0.4, (4 * SIZE, VOCABULARY))
    constants = {name: value.astype(np.float32) for name, value in floats.items()}
    for name, value in (constants | {"one": np.int64([1]), "one_0": np.int64(1)}).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def write_stateful(path):
    """onnx_decoder() as stateful IR with a beam index, and a memory that is set once."""
    import openvino
    import openvino.opset13 as op
    from openvino.op.util import Variable, VariableInfo

    w = {name: op.constant(value) for name, value in weights().items()}
    ids, mask = (op.parameter([-1, -1], np.int64, name=name) for name in ("ids", "mask"))
    beams = op.parameter([-1], np.int32, name="beams")
    memory = op.parameter([1, -1, WIDTH], np.float32, name="memory")
    sinks = []

    def ints(*values):
        return op.constant(np.int64(values))

    def variable(name, shape):
        info = VariableInfo()
        info.data_shape, info.data_type = openvino.PartialShape(shape), openvino.Type.f32
        info.variable_id = name
        return Variable(info)

    def heads(x, part):
        split = op.reshape(op.matmul(x, w[f"w{part}"], False, False), ints(0, 0, HEADS, SIZE), True)
        return op.transpose(split, ints(0, 2, 1, 3))

    def extent(value, axis):
        return op.gather(op.shape_of(value), np.int64(axis), np.int64(0))

    shape = op.concat([op.unsqueeze(extent(ids, 0), ints(0)), ints(HEADS, 0, SIZE)], 0)
    states = {part: variable(f"past_{part}", [-1, HEADS, -1, SIZE]) for part in "kv"}
    pasts = {
        part: op.gather(
            op.read_value(op.broadcast(np.float32(0), shape), state), beams, np.int64(0)
        )
        for part, state in states.items()
    }
    past = extent(pasts["k"], 2)
    total = op.add(past, extent(ids, 1))
    own = op.range(past, total, np.int64(1), "i64")
    x = op.add(op.gather(w["table"], ids, np.int64(0)), op.gather(w["places"], own, np.int64(0)))
    presents = {part: op.concat([pasts[part], heads(x, part)], -2) for part in "kv"}
    sinks += [op.assign(presents[part], states[part]) for part in "kv"]
    keys = op.range(np.int64(0), total, np.int64(1), "i64")
    is_seen = op.logical_and(
        op.less_equal(keys, op.unsqueeze(own, ints(1))),
        op.convert(op.unsqueeze(mask, ints(1, 2)), bool),
    )
    bias = op.select(is_seen, np.float32(0), np.finfo(np.float32).min)
    attended = op.scaled_dot_product_attention(
        heads(x, "q"), presents["k"], presents["v"], bias, op.constant(np.float32(1))
    )
    merged = op.reshape(op.transpose(attended, ints(0, 2, 1, 3)), ints(0, 0, WIDTH), True)
    kept = variable("kept", [1, -1, WIDTH])
    remembered = op.read_value(op.matmul(memory, w["wk"], False, False), kept)
    sinks.append(op.assign(remembered, kept))
    hidden = op.add(op.add(x, merged), op.reduce_sum(remembered, ints(1), True))
    logits = op.matmul(hidden, w["head"], False, False)
    logits.output(0).set_names({"logits"})
    model = openvino.Model([op.result(logits)], sinks, [ids, mask, beams, memory])
    openvino.save_model(model, path, compress_to_fp16=False)
