"""The examples check their own results against NumPy and SciPy."""

import re

import pytest


@pytest.mark.parametrize("name", ["fft_filter", "median_filter"])
def test_a_filter_runs_in_partitions_within_its_budget(python, root, device, name):
    text = python("-B", root / "examples" / "filters" / f"{name}.py", device)
    whole = re.search(r"would take ([\d.]+) MiB", text)[1]
    partitions, peak = re.search(r"(\d+) partitions .* took ([\d.]+) MiB", text).groups()
    assert int(partitions) > 1 and float(peak) <= 8 < float(whole)
    assert "It matches" in text
    if name == "median_filter":
        tiles, peak = re.search(r"(\d+) tiles took ([\d.]+) MiB", text).groups()
        assert int(tiles) > 1 and float(peak) <= 8 < 1501 * 2001 * 4 / 2**20
