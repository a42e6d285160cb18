"""Every IR op against OpenVINO. Each new kernel costs a build, so most are marked slow."""

import numpy as np
import pytest
from ir_builders import assert_same, op, save
from ir_op_cases import FOLDABLE, OTHERS

# The first case of each of these is in the default tests.
QUICK = ["FakeQuantize-1", "u4 weights", "DetectionOutput-8", "ROIPooling-2", "LSTMSequence-5"]
QUICK += ["If-8", "TensorIterator-1", "Loop-5"]


def parameters(cases, quick):
    firsts = {case.name: case for case in reversed(cases)}
    chosen = [firsts[name] for name in quick]
    return [
        pytest.param(case, id=case.name, marks=[] if case in chosen else pytest.mark.slow)
        for case in cases
    ]


@pytest.mark.parametrize("case", FOLDABLE, ids=lambda case: case.name)
def test_folded_on_the_host(runner, tmp_path, case):
    actual = runner.run(save(case.model(folded=True), tmp_path / "m.xml"), [])
    assert_same(actual, case.expected(), case.tolerance)


@pytest.mark.parametrize("case", parameters(FOLDABLE + OTHERS, QUICK))
def test_on_the_device(runner, tmp_path, case):
    path = save(case.model(), tmp_path / "m.xml")
    assert_same(runner.run(path, case.inputs), case.expected(), case.tolerance)


@pytest.mark.parametrize(("low", "high", "type_name"), [(-1.0, 3.0, "f32"), (-3, 5, "i64")])
def test_random_uniform_fills_its_range_evenly(runner, tmp_path, low, high, type_name):
    case = op("RandomUniform-8", [80, 100], low, high, output_type=type_name)
    (noise,) = runner.run(save(case.model(), tmp_path / "m.xml"), [])
    assert noise.shape == (80, 100) and low <= noise.min() and noise.max() < high
    # Five standard deviations.
    assert np.abs(np.histogram(noise, 8, (low, high))[0] - 1000).max() < 150
