"""IR ops at their edges. OpenVINO leaves the outputs of empty inputs unwritten, so for those it
gives only the shapes."""

import numpy as np
import pytest
from ir_builders import Case, assert_same, node, op, opset, save
from ir_op_cases import window
from onnx_builders import Weight, normal


def empty(*shape):
    return np.zeros(shape, np.float32)


def head(regions):
    rows = node("Reshape-1", regions, [0, -1], special_zero=True)
    return opset.matmul(rows, np.ones((12, 5), np.float32), False, False)


EMPTY = [
    Case("a head on no regions", head, empty(0, 3, 2, 2)),
    op("Reshape-1", empty(0, 4, 3), [0, -1, 2], special_zero=True),
    op("Reshape-1", empty(3, 0), [-1, 0], special_zero=True),
    op("Reshape-1", empty(0, 3, 2), [0, -1], special_zero=False),
    op("Interpolate-11", empty(0, 3, 2, 2), [0, 3, 4, 4], mode="nearest"),
    op("GroupNormalization-12", empty(0, 4, 3), [1.0] * 4, [0.0] * 4, num_groups=2, epsilon=0.1),
    op("ShuffleChannels-3", empty(0, 6, 2), axis=1, group=3),
    op("ReorgYolo-2", empty(0, 8, 4, 6), stride=[2, 2]),
    op("SpaceToBatch-2", empty(0, 2, 4), [1, 1, 2], [0, 0, 0], [0, 0, 0]),
]


@pytest.mark.parametrize("case", EMPTY, ids=lambda case: case.name)
def test_an_empty_batch_keeps_its_other_extents(runner, tmp_path, case):
    model = case.model()
    (result,) = runner.run(save(model, tmp_path / "m.xml"), case.inputs)
    assert result.shape == tuple(model.output().shape)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": [2], "strides": [3], "rounding_type": "ceil"},
        {"kernel": [2], "strides": [1], "pads_begin": [2], "pads_end": [3]},
        {"kernel": [2], "strides": [4], "rounding_type": "ceil", "auto_pad": "same_upper"},
    ],
    ids=["rounded up", "padded", "padded automatically"],
)
def test_a_maximum_of_only_padding_is_the_lowest_value(runner, tmp_path, settings):
    case = op("MaxPool-1", normal(1, 2, 3), **window(1, **settings))
    (expected,) = case.expected()
    assert expected.min() == np.finfo(np.float32).min
    assert_same(runner.run(save(case.model(), tmp_path / "m.xml"), case.inputs), [expected], 0)


SCALAR = np.array(1.5, np.float32)
BYTES = np.uint8([[[200, 250, 101, 103]]])
AS_OPENVINO = [
    op("Squeeze-1", SCALAR, [0]),
    op("ReduceSum-1", SCALAR, [0]),
    op("Softmax-8", SCALAR, axis=0),
    op("CumSum-3", SCALAR, 0),
    op("Pad-12", normal(4), [-2], [3], pad_mode="reflect"),
    op("LRN-1", normal(1, 6, 2, 2), [1], alpha=0.5, beta=0.75, bias=1.0, size=4),
    op("AvgPool-1", BYTES, **window(1, kernel=[4]) | {"exclude-pad": True}),
]


@pytest.mark.parametrize("case", AS_OPENVINO, ids=lambda case: case.name)
def test_as_in_openvino(runner, tmp_path, case):
    actual = runner.run(save(case.model(folded=True), tmp_path / "m.xml"), [])
    assert_same(actual, case.expected())


def test_bucketize_compares_in_the_wider_type(runner, tmp_path):
    x, borders = np.array([2**32 + 1, -(2**32) + 9, 6]), np.int32([0, 5, 10])
    case = op("Bucketize-3", Weight(x), Weight(borders), with_right_bound=True, output_type="i64")
    actual = runner.run(save(case.model(), tmp_path / "m.xml"), [])
    assert_same(actual, [np.searchsorted(borders, x)])
