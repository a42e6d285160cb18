"""A part of ONNX's backend suite, chosen for needing few kernels. scripts/test-onnx runs it all."""

import functools
import re

import pytest
from backend_suite import judge, load_cases

cases = functools.cache(load_cases)


def verdicts(runner, pattern):
    """The verdict and its reason for each case that matches, by name."""
    chosen = [case for case in cases() if re.match(f"test_({pattern})", case.name)]
    assert chosen
    return {case.name: judge(case, runner, {}) for case in chosen}


@pytest.mark.parametrize(
    "pattern",
    [
        "concat|expand_|flatten|reshape|shape|size|slice|split_(?!to)|squeeze|tile|transpose|unsqueeze",
        "gather(_|nd_example_f)|scatter(nd|_elements)",
        "resize_.*(nearest|linear)(?!_antialias)",
        "if$|loop11|scan",
        "(dft|stft|hannwindow)(?!.*expanded)",
    ],
    ids=["shapes", "indexing", "resize", "control flow", "signals"],
)
def test_cases_pass(runner, pattern):
    found = verdicts(runner, pattern)
    assert found == dict.fromkeys(found, ("passed", ""))


def test_other_types_and_ops_are_refused_by_name(runner):
    found = verdicts(runner, "string|sequence|cast.*FLOAT8|adam|bernoulli|image_decoder")
    assert {verdict for verdict, _ in found.values()} == {"refused"}
