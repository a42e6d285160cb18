"""If, Loop, Scan and the sequences that pass through them."""

import numpy as np
import onnx
import pytest
from case_runner import Invalid
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_builders import check, declare, make_model, normal, run_onnxruntime, untyped

X = {"x": normal(2, 3)}
COUNTER = [declare("i", np.array(0)), declare("go", np.array(True))]


def subgraph(nodes, inputs, outputs):
    return helper.make_graph(nodes, "body", inputs, untyped(*outputs))


@pytest.mark.parametrize("condition", [False, True])
def test_branches_read_outer_tensors_and_differ_in_shape(runner, condition):
    joined = subgraph([make_node("Concat", ["x", "n"], ["t"], axis=0)], [], ["t"])
    summed = subgraph([make_node("Add", ["x", "w"], ["t"])], [], ["t"])
    branch = make_node("If", ["c"], ["y"], then_branch=joined, else_branch=summed)
    inputs = X | {"c": np.array(condition)}
    model = make_model([make_node("Neg", ["x"], ["n"]), branch], inputs, ["y"], {"w": normal(3)})
    check(runner, (model, inputs))


@pytest.mark.parametrize("trips", [0, 3, 300])
def test_a_counted_loop_with_a_stacked_output(runner, trips):
    steps = [make_node("Add", ["sum", "x"], ["next"]), make_node("Neg", ["sum"], ["item"])]
    body = subgraph(steps, [*COUNTER, declare("sum", X["x"])], ["go", "next", "item"])
    loop = make_node("Loop", ["n", "", "x"], ["last", "all"], body=body)
    inputs = X | {"n": np.array(trips)}
    sums = X["x"] * np.arange(1, trips + 2)[:, None, None]
    check(runner, (make_model([loop], inputs, ["last", "all"]), inputs), [sums[-1], -sums[:-1]])


def test_a_loop_that_grows_a_tensor_until_its_data_says_stop(runner):
    steps = [
        make_node("Concat", ["rows", "x"], ["more"], axis=0),
        make_node("ReduceSum", ["more"], ["total"], keepdims=0),
        make_node("Less", ["total", "limit"], ["again"]),
    ]
    rows = helper.make_tensor_value_info("rows", TensorProto.FLOAT, [None, 3])
    body = subgraph(steps, [*COUNTER, rows], ["again", "more"])
    loop = make_node("Loop", ["", "", "x"], ["y"], body=body)
    inputs = {"x": np.ones((2, 3), np.float32)}
    model = make_model([loop], inputs, ["y"], {"limit": np.float32(40)})
    check(runner, (model, inputs), [np.ones((14, 3))])


def test_scan_along_other_axes_and_backwards(runner):
    steps = [make_node("Sub", ["row", "state"], ["next"]), make_node("Neg", ["next"], ["item"])]
    body = subgraph(
        steps, [declare(name, normal(2)) for name in ["state", "row"]], ["next", "item"]
    )
    attributes = {"scan_input_axes": [-1], "scan_input_directions": [1]}
    attributes |= {"scan_output_axes": [1], "scan_output_directions": [1]}
    scan = make_node(
        "Scan", ["s", "x"], ["last", "all"], body=body, num_scan_inputs=1, **attributes
    )
    check(runner, (make_model([scan], X, ["last", "all"], {"s": normal(2)}), X))


@pytest.mark.parametrize("split", [None, 3, [2, 0, 5]], ids=str)
def test_a_sequence_is_split_edited_and_joined(runner, split):
    nodes = [
        make_node("SplitToSequence", ["x", "" if split is None else "split"], ["parts"], axis=1),
        make_node("SequenceAt", ["parts", "last"], ["tail"]),
        make_node("SequenceInsert", ["parts", "tail", "one"], ["more"]),
        make_node("SequenceErase", ["more"], ["fewer"]),
        make_node("SequenceLength", ["more"], ["length"]),
        make_node("ConcatFromSequence", ["fewer"], ["y"], axis=-2),
    ]
    inputs = {"x": normal(2, 7, 3)}
    weights = {"last": -1, "one": 1, "split": split or 0}
    check(runner, (make_model(nodes, inputs, ["y", "tail", "length"], weights), inputs))


def test_a_sequence_passes_through_a_loop_and_a_branch(runner):
    append = subgraph([make_node("SequenceInsert", ["items", "row"], ["longer"])], [], ["longer"])
    keep = subgraph([make_node("Identity", ["items"], ["same"])], [], ["same"])
    steps = [
        make_node("Gather", ["x", "i"], ["row"]),
        make_node("Gather", ["wanted", "i"], ["take"]),
        make_node("If", ["take"], ["next"], then_branch=append, else_branch=keep),
    ]
    items = helper.make_tensor_sequence_value_info("items", TensorProto.FLOAT, None)
    body = subgraph(steps, [*COUNTER, items], ["go", "next"])
    nodes = [
        make_node("SequenceEmpty", [], ["none"]),
        make_node("Loop", ["n", "", "none"], ["all"], body=body),
        make_node("ConcatFromSequence", ["all"], ["y"], axis=1, new_axis=1),
    ]
    inputs = {"x": normal(5, 3), "wanted": np.array([1, 0, 1, 1, 0], bool)}
    model = make_model(nodes, inputs, ["y"], {"n": 5})
    check(runner, (model, inputs), [inputs["x"][inputs["wanted"]].T])


def test_a_position_outside_a_sequence_is_refused(runner):
    nodes = [
        make_node("SequenceConstruct", ["x"], ["s"]),
        make_node("SequenceAt", ["s", "i"], ["y"]),
    ]
    with pytest.raises(Invalid, match="no position 1"):
        runner.run(make_model(nodes, X, ["y"], {"i": 1}).SerializeToString(), X.values())


@pytest.mark.parametrize(("batch", "samples"), [(1, 576), (3, 512)])
def test_silero_voice_detector(runner, corpus, batch, samples):
    path = corpus / "onnx/silero_vad_16k_op15.onnx"
    inputs = {"input": normal(batch, samples) / 4, "state": normal(2, batch, 128) / 4}
    inputs["sr"] = np.array(16000)
    expected = run_onnxruntime(onnx.load(path), inputs)
    for got, wanted in zip(runner.run(path, inputs.values()), expected, strict=True):
        assert got.shape == wanted.shape
        assert np.linalg.norm(got - wanted) < 1e-3 * np.linalg.norm(wanted)
