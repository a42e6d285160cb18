#!/usr/bin/env python3
"""Runs the node cases of the installed ONNX package's backend suite, at the suite's tolerances.

A case must pass, or be refused with a message that names the op or the type that is lacking.
Anything else makes the exit status 1. TONNAGE_BUILD_DIR and TONNAGE_TEST_DEVICE apply.
"""

import argparse
import collections
import os
import queue
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from case_runner import CaseRunner, Failure, Unsupported
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

CONTAINERS = ["sequence", "optional", "map"]
TYPE_NAMES = [name.lower() for name in onnx.TensorProto.DataType.DESCRIPTOR.values_by_name]


def load_cases(pattern=""):
    with np.errstate(all="ignore"):  # some releases compute the cases, overflows included
        cases = sorted(load_model_tests(kind="node"), key=lambda case: case.name)
    return [case for case in cases if re.search(pattern, case.name)]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def read_values(folder, prefix, declared):
    """Sequences and optionals come back as None."""
    return [
        as_array(onnx.load_tensor(folder / f"{prefix}_{index}.pb"))
        if info.type.HasField("tensor_type")
        else None
        for index, info in enumerate(declared)
    ]


def open_case(case):
    """The model and its (inputs, outputs) pairs, which some releases ship and others generate."""
    if not case.model_dir:
        return case.model, [[list(map(as_array, side)) for side in pair] for pair in case.data_sets]
    model = onnx.load(Path(case.model_dir) / "model.onnx")
    graph = model.graph
    return model, [
        (read_values(folder, "input", graph.input), read_values(folder, "output", graph.output))
        for folder in sorted(Path(case.model_dir).glob("test_data_set_*"))
    ]


def op_types(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from op_types(attribute.g)


def names_its_cause(message, model):
    words = set(re.findall(r"\w+", message))
    return not words.isdisjoint([*op_types(model.graph), *TYPE_NAMES, *CONTAINERS])


def compare(actual, expected, case):
    assert len(actual) == len(expected), f"{len(actual)} outputs, not {len(expected)}"
    for got, wanted in zip(actual, map(np.asarray, expected), strict=True):
        assert got.dtype == wanted.dtype, f"{got.dtype}, not {wanted.dtype}"
        assert got.shape == wanted.shape, f"{got.shape}, not {wanted.shape}"
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted)
            continue
        # ONNX's own runner allows bfloat16 two of its steps too.
        rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(got.astype("f8"), wanted.astype("f8"), rtol, case.atol)


def judge(case, runner, config):
    """Gives "passed", "refused", "wrong" or "failed", and the reason."""
    model, data_sets = open_case(case)
    try:
        for inputs, expected in data_sets:
            compare(runner.run(model.SerializeToString(), inputs, **config), expected, case)
    except Unsupported as error:
        return "refused" if names_its_cause(str(error), model) else "failed", str(error)
    except Failure as error:
        return "failed", str(error)
    except AssertionError as error:
        return "wrong", " ".join(str(error).split())
    return "passed", ""


def judge_all(cases, jobs, config):
    """Yields each case's name, verdict and reason, in order."""
    runners = [CaseRunner() for _ in range(jobs)]
    idle = queue.SimpleQueue()
    for runner in runners:
        idle.put(runner)

    def on_idle_runner(case):
        runner = idle.get()
        try:
            return case.name, *judge(case, runner, config)
        finally:
            idle.put(runner)

    with ThreadPoolExecutor(jobs) as pool:
        yield from pool.map(on_idle_runner, cases)
    for runner in runners:
        if status := runner.close():
            yield "(exit)", "failed", f"a runner ended with status {status}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", "--filter", default="", help="a regular expression for case names")
    parser.add_argument("-j", "--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16))
    parser.add_argument("-c", "--config", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("-v", "--verbose", action="store_true", help="list refusals too")
    options = parser.parse_args()
    cases = load_cases(options.filter)
    if not cases:
        parser.error(f"no case matches {options.filter}")

    counts = collections.Counter(passed=0, refused=0, wrong=0, failed=0)
    config = dict(setting.split("=", 1) for setting in options.config)
    for name, verdict, reason in judge_all(cases, options.jobs, config):
        counts[verdict] += 1
        if verdict != "passed" and (verdict != "refused" or options.verbose):
            print(f"{verdict} {name}: {reason[:400]}", flush=True)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    print(f"ONNX {onnx.__version__}, {len(cases)} cases: {summary}")
    return 1 if counts["wrong"] or counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
