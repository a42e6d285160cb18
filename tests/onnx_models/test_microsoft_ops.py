"""The fused ops of ONNX Runtime's optimizers, against ONNX Runtime."""

import numpy as np
import pytest
from case_runner import Unsupported
from onnx_builders import Weight, check, integers, normal, one_op

X = normal(2, 5, 32)
COS, SIN = (Weight(turn(normal(20, 8))) for turn in (np.cos, np.sin))


def fused(op_type, *operands, **attributes):
    return one_op(f"com.microsoft.{op_type}", *operands, **attributes)


def int32(values):
    return np.array(values, np.int32)


@pytest.mark.parametrize(
    "mask",
    [None, int32([5, 3]), int32([5, 4, 1, 0]), int32([[1, 1, 1, 1, 1], [0, 1, 1, 1, 0]])],
    ids=["none", "ends", "ends and starts", "flags"],
)
def test_self_attention_with_padding(runner, mask):
    weights = Weight(normal(32, 96) / 6), Weight(normal(96))
    check(runner, fused("Attention", X, *weights, mask, None, normal(1, 2, 5, 5), num_heads=2))


def test_self_attention_with_a_past(runner):
    operands = X, Weight(normal(32, 96) / 6), Weight(normal(96)), None, normal(2, 2, 2, 3, 16)
    check(runner, fused("Attention", *operands, num_heads=2, unidirectional=1, outputs=2))


def test_multi_head_attention(runner):
    key, value = normal(2, 7, 32), normal(2, 7, 32, seed=1)
    operands = X, key, value, Weight(normal(96)), int32([7, 2])
    check(runner, fused("MultiHeadAttention", *operands, num_heads=2, scale=0.1))
    past = normal(2, 2, 3, 16), normal(2, 2, 3, 16, seed=1)
    operands = X, -X, X * X, None, None, None, *past
    check(runner, fused("MultiHeadAttention", *operands, num_heads=2, unidirectional=1, outputs=3))


@pytest.mark.parametrize(
    ("tokens", "room", "last", "attributes"),
    [
        (5, 0, [4, 4], {"do_rotary": 1}),
        (1, 6, [6, 3], {"do_rotary": 1, "rotary_interleaved": 1}),
        (3, 6, [8], {"local_window_size": 4}),
        (1, 12, [6], {}),
    ],
    ids=["prompt", "uneven batch", "window", "roomy cache"],
)
def test_group_query_attention(runner, tokens, room, last, attributes):
    packed = normal(len(last), tokens, 8 * 16)
    inputs = [packed, None, None] if room == 12 else np.split(packed, [64, 96], 2)
    is_past = np.arange(room)[:, None] <= int32(last)[:, None, None, None] - tokens
    past = [normal(len(last), 2, room, 16, seed=seed) * is_past for seed in (0, 1)]
    operands = [*inputs, *past, int32(last), Weight(max(last) + 1, np.int32)]
    operands += [COS, SIN] * attributes.get("do_rotary", 0)
    attributes = attributes | {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    check(runner, fused("GroupQueryAttention", *operands, **attributes))


def test_what_is_not_understood_is_refused(runner):
    operands = X, Weight(normal(32, 96)), Weight(normal(96))
    model, inputs = fused("Attention", *operands, num_heads=2, do_rotary=1)
    with pytest.raises(Unsupported, match="do_rotary"):
        runner.run(model.SerializeToString(), inputs.values())


@pytest.mark.parametrize("positions", [np.array([3]), integers(0, 20, 2, 5)], ids=["first", "each"])
def test_rotary_embedding(runner, positions):
    check(runner, fused("RotaryEmbedding", X, positions, COS, SIN))


@pytest.mark.slow
def test_embedding_and_normalization(runner):
    tokens, segments = int32(integers(0, 9, 2, 5)), int32(integers(0, 2, 2, 5))
    weights = map(Weight, [normal(9, 32), normal(7, 32), normal(2, 32), normal(32), -normal(32)])
    mask = int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
    check(runner, fused("EmbedLayerNormalization", tokens, segments, *weights, mask, outputs=2))
    check(
        runner, fused("SkipLayerNormalization", X, X * X, Weight(normal(32)), Weight(-normal(32)))
    )


def test_products_with_activations(runner):
    operands = X, Weight(normal(4, 5, 3)), Weight(normal(4)), normal(2, 4, 30)
    check(runner, fused("FusedConv", *operands, activation="Clip", activation_params=[-1.0, 2.0]))
    operands = X[0], Weight(normal(32, 4)), Weight(normal(4))
    check(runner, fused("FusedGemm", *operands, activation="LeakyRelu", activation_alpha=0.25))
