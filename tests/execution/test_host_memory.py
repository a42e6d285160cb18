"""What an inference may cost the host, where its sizes come from data. Each has a new process."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_builders import make_model

MEASURE = """
import sys, numpy as np, tonnage

def mebibytes(field):
    return next(int(line.split()[1]) >> 10 for line in open("/proc/self/status") if field in line)

path, device, budget, small, large, field = sys.argv[1:]
network = tonnage.compile_model(path, device, {"MEMORY_BUDGET": budget})
network(np.int64(small))
before = mebibytes(field)
try:
    network(np.int64(large))
    print("ran", mebibytes(field) - before)
except tonnage.OverBudget:
    print("refused", mebibytes(field) - before)
"""


@pytest.fixture
def growth(python, device, tmp_path):
    """The outcome at n = `large`, and the MiB by which a field of the process's status grew."""

    def measure(nodes, budget, small, large, field, **weights):
        onnx.save(make_model(nodes, {"n": np.int64(0)}, ["y"], weights), tmp_path / "model.onnx")
        arguments = [tmp_path / "model.onnx", device, budget, small, large, field]
        outcome, mebibytes = python("-c", MEASURE, *arguments).split()
        return outcome, int(mebibytes)

    return measure


TABLES = {
    "window": [helper.make_node("BlackmanWindow", ["n"], ["y"])],
    "positions": [
        helper.make_node("Range", ["zero", "n", "one"], ["all"]),
        helper.make_node("NonZero", ["all"], ["y"]),
    ],
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_past_the_budget_is_never_computed(growth, name):
    numbers = {"zero": np.int64(0), "one": np.int64(1)}
    outcome, mebibytes = growth(TABLES[name], "1MiB", 100, 2**26, "VmHWM", **numbers)
    assert outcome == "refused" and mebibytes < 32


def test_a_long_loop_leaves_few_of_its_stages_behind(growth):
    def declare(names, types):
        shapes = {TensorProto.FLOAT: [4]}
        return [
            helper.make_tensor_value_info(name, kind, shapes.get(kind, []))
            for name, kind in zip(names, types, strict=True)
        ]

    body = helper.make_graph(
        [
            helper.make_node("Add", ["value", "ones"], ["next"]),
            helper.make_node("Identity", ["next"], ["row"]),
            helper.make_node("Identity", ["goes"], ["goes_on"]),
        ],
        "body",
        declare(["i", "goes", "value"], [TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT]),
        declare(["goes_on", "next", "row"], [TensorProto.BOOL, *[TensorProto.FLOAT] * 2]),
    )
    nodes = [
        helper.make_node("Cast", ["n"], ["scalar"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["scalar", "ones"], ["first"]),
        helper.make_node("Loop", ["n", "", "first"], ["last", "y"], body=body),
    ]
    outcome, mebibytes = growth(nodes, "NONE", 300, 30_000, "RssAnon", ones=np.ones(4, np.float32))
    assert outcome == "ran" and mebibytes < 32
