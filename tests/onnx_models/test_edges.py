"""Ops at their edges: extents of 0 and 1, results that only look like their input, and windows
that leave the input."""

import math

import numpy as np
import pytest
from case_runner import Invalid, Unsupported
from onnx import helper
from onnx_builders import Weight, check, make_model, normal, one_op, run_onnxruntime

FOLDED_OR_NOT = pytest.mark.parametrize("given", [np.asarray, Weight], ids=["device", "host"])
LOWEST = np.finfo(np.float32).min


@FOLDED_OR_NOT
@pytest.mark.parametrize("op_type", ["ArgMax", "ArgMin"])
def test_the_extreme_of_one_i64_is_at_index_0(runner, op_type, given):
    check(runner, one_op(op_type, given([[5], [6], [7]]), axis=1), [np.zeros((3, 1), np.int64)])


@FOLDED_OR_NOT
def test_nan_is_the_extreme_on_the_host_as_on_the_device(runner, given):
    x = np.float32([[1, np.nan, 3, np.nan], [np.nan, 5, 1, 2], [1, 2, 9, 4]])
    check(runner, one_op("ArgMax", given(x), axis=1, keepdims=0), [x.argmax(1)])


def empty(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


EMPTY = {
    "ArgMax of no rows": one_op("ArgMax", empty(0, 0), axis=1),
    "Hardmax": one_op("Hardmax", empty(3, 0)),
    "Unique of empty rows": one_op("Unique", empty(0, 3), axis=1, outputs=4),
    "Compress of an empty axis": one_op("Compress", empty(3, 0), Weight([True, True]), axis=1),
    "Compress by a longer mask": one_op("Compress", Weight([4, 5]), Weight([False, True, True])),
    "GatherND by no indices": one_op("GatherND", Weight(normal(2, 3)), Weight(empty(4, 0), int)),
    "a window a stride too large": one_op("MaxPool", normal(1, 2, 2), kernel_shape=[3]),
}


@pytest.mark.parametrize("name", EMPTY)
def test_with_an_extent_of_0(runner, name):
    check(runner, EMPTY[name])


def test_no_regions_need_no_image(runner):
    case = one_op("RoiAlign", empty(0, 3, 4, 4), empty(0, 4), empty(0, dtype=np.int64))
    check(runner, case, [empty(0, 3, 1, 1)])


def test_an_empty_axis_has_no_blocks_to_quantize(runner):
    case = one_op("QuantizeLinear", empty(3, 0), empty(3, 0), axis=1, block_size=4, opset=21)
    check(runner, case, [empty(3, 0, dtype=np.uint8)])


@pytest.mark.parametrize(
    ("shape", "target", "expected"),
    [
        ((0, 3, 2, 2), [0, -1], (0, 12)),
        ((0, 4, 3), [0, -1, 2], (0, 6, 2)),
        ((2, 0, 3), [0, 0, -1], (2, 0, 3)),
        ((0, 3, 2), [-1, 6], (0, 6)),
        ((0, 0, 2), [0, -1], (0, 0)),
    ],
)
def test_an_empty_tensor_keeps_its_other_extents_in_a_reshape(runner, shape, target, expected):
    check(runner, one_op("Reshape", empty(*shape), Weight(target)), [empty(*expected)])


def test_a_convolution_makes_no_pixels_out_of_none(runner):
    weights = Weight(normal(1, 1, 3))
    model, inputs = one_op("Conv", empty(1, 1, 0), weights, auto_pad="SAME_UPPER", strides=[2])
    with pytest.raises(Invalid, match="kernel spans 3"):
        runner.run(model.SerializeToString(), inputs.values())


def test_a_crop_may_pass_through_the_input_into_the_padding(runner):
    case = one_op("Pad", normal(2), Weight([-3, 4]), Weight(7, np.float32))
    check(runner, case, [np.float32([7, 7, 7])])


def test_a_mask_of_one_column_is_broadcast_in_opset_23(runner):
    query, key, value = (Weight(normal(1, 1, 3, 8, seed=seed)) for seed in range(3))
    # A shift of a whole row of scores changes nothing.
    masked = one_op("Attention", query, key, value, Weight(normal(3, 1)), opset=23)
    scores = np.exp(query.value @ key.value.swapaxes(2, 3) / np.sqrt(8))
    check(runner, masked, [scores / scores.sum(3, keepdims=True) @ value.value])


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("AveragePool", {}),
        ("AveragePool", {"ceil_mode": 1}),
        ("AveragePool", {"count_include_pad": 1, "kernel_shape": [4, 2], "pads": [1, 0, 0, 0]}),
        ("MaxPool", {}),
        ("LpPool", {}),
    ],
)
def test_a_window_over_the_edge_is_clipped(runner, op_type, attributes):
    window = {"kernel_shape": [3, 2], "strides": [3, 2]} | attributes
    check(runner, one_op(op_type, normal(1, 2, 2, 8), **window))


def test_a_window_far_over_the_edge_is_an_error(runner):
    model, inputs = one_op("MaxPool", normal(1, 2, 2), kernel_shape=[6], strides=[2])
    with pytest.raises(Invalid, match="window spans 6 and the padded input only 2"):
        runner.run(model.SerializeToString(), inputs.values())


def test_a_window_that_steps_over_the_input_gives_the_lowest_value(runner):
    x = np.float32([[[-5]]])
    case = one_op("MaxPool", x, kernel_shape=[2], dilations=[2], pads=[1, 1])
    check(runner, case, [np.float32([[[LOWEST]]])])


@pytest.mark.parametrize(("steps", "lengths"), [(3, np.int32([0, 2])), (0, None)])
def test_a_sequence_of_no_steps_ends_in_zeros(runner, steps, lengths):
    operands = normal(steps, 2, 4), Weight(normal(1, 5, 4)), Weight(normal(1, 5, 5)), None, lengths
    check(runner, one_op("RNN", *operands, normal(1, 2, 5), hidden_size=5, outputs=2))


def test_a_pool_of_the_whole_image_still_gives_its_indices(runner):
    check(runner, one_op("MaxPool", normal(2, 3, 4, 5), kernel_shape=[4, 5], outputs=2))


def test_rows_of_halves_may_start_anywhere_in_a_vector(runner):
    def case(dtype):
        def halves(*shape):
            return (normal(*shape) / 8).astype(np.float16).astype(dtype)

        weights = Weight(halves(1, 37, 4)), Weight(halves(1, 37, 37))
        lengths = np.int32([1, 3, 0])
        return one_op("RNN", halves(3, 3, 4), *weights, None, lengths, hidden_size=37, outputs=2)

    expected = run_onnxruntime(*case(np.float32))
    check(runner, case(np.float16), expected, 3e-3, INFERENCE_PRECISION_HINT="f16")


def test_a_grid_of_one_point_has_it_in_the_middle(runner):
    theta = normal(1, 2, 3)
    case = one_op("AffineGrid", Weight(theta), Weight([1, 1, 1, 1]), align_corners=1)
    check(runner, case, [theta[..., 2].reshape(1, 1, 1, 2)])


def test_a_mean_of_integers_does_not_overflow(runner):
    check(runner, one_op("ReduceMean", np.int32([2**30] * 4)), [np.int32([2**30])])


@FOLDED_OR_NOT
def test_a_norm_of_integers_is_exact(runner, given):
    rows = [[0, 0], [0, 1], [1, 1], [3, 4], [2, 2], [2**24 + 1, 0], [3 * 10**9 - 1, 77_459]]
    expected = [math.isqrt(a * a + b * b) for a, b in rows]
    check(runner, one_op("ReduceL2", given(rows), Weight([1]), keepdims=0), [expected])


def test_a_fractional_factor_of_integers_is_not_truncated(runner):
    case = one_op("Gemm", Weight([[7]]), Weight([[3]]), Weight([5]), alpha=0.5, beta=0.5)
    check(runner, case, [[[13]]])


def test_a_formula_for_floats_refuses_integers(runner):
    model, inputs = one_op("HardSigmoid", np.int32([1, 2]))
    with pytest.raises(Unsupported, match="HardSigmoid.*does not take i32"):
        runner.run(model.SerializeToString(), inputs.values())


def pool_then_unpool(x, **window):
    unpooling = {name: value for name, value in window.items() if name != "ceil_mode"}
    nodes = [
        helper.make_node("MaxPool", ["x"], ["maxima", "places"], **window),
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("MaxUnpool", ["maxima", "places", "shape"], ["y"], **unpooling),
    ]
    return make_model(nodes, {"x": x}, ["y"]), {"x": x}


@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_unpooling_puts_each_maximum_back(runner, ceil_mode):
    x = np.abs(normal(2, 2, 5, 7)) + 1
    rows, columns = (range(0, extent - 1 + ceil_mode, 2) for extent in x.shape[2:])
    expected = np.zeros_like(x)
    for window in (np.s_[..., r : r + 2, c : c + 2] for r in rows for c in columns):
        expected[window] = x[window] * (x[window] == x[window].max((2, 3), keepdims=True))
    case = pool_then_unpool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=ceil_mode)
    check(runner, case, [expected])


@pytest.mark.parametrize("places", [[[5, 7], [13, 15]], [[6, 8], [16, 18]]], ids=["4x4", "5x5"])
def test_stored_indices_count_in_the_shape_whose_windows_they_fit(runner, places):
    x = np.float32([[[[5, 6], [7, 8]]]])
    expected = np.zeros((1, 1, 5, 5), np.float32)
    expected[..., 1::2, 1::2] = x
    operands = x, Weight([[places]]), Weight([1, 1, 5, 5])
    check(runner, one_op("MaxUnpool", *operands, kernel_shape=[2, 2], strides=[2, 2]), [expected])
