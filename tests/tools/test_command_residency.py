"""Evictions in the command's reports."""

import json
import re

import pytest


@pytest.fixture
def in_turns(cli, example_models):
    """The arguments for two networks in a budget that holds the larger."""
    models = [example_models / "digits_cnn.xml", example_models / "digits_mlp.onnx"]
    budget = cli.json("estimate", models[0])["device"]["device_bytes"]
    return [*models, "-c", "RESIDENCY=ON_DEMAND", "-c", f"DEVICE_MEMORY_BUDGET={budget}"]


def test_every_report_shows_the_eviction(cli, in_turns, tmp_path):
    page, trace = tmp_path / "page.html", tmp_path / "trace.json"
    text = cli("memory", *in_turns, "--report", page, "--trace", trace).stdout
    assert re.search(r"^digits_cnn +evicted +1 +0 ", text, re.M)
    assert re.search(r"^digits_mlp +resident +0 +0 ", text, re.M)
    assert "(shared arenas)" in text
    assert re.search(r'<line class="eviction".*the eviction of digits_cnn', page.read_text())
    assert re.search(r"digits_cnn<td[^>]*>evicted<td>1<td>0", page.read_text())
    events = json.loads(trace.read_text())["traceEvents"]
    evictions = [event["args"] for event in events if event["name"] == "eviction"]
    assert evictions == [{"owner": "digits_cnn"}]


def test_the_estimate_foresees_it(cli, in_turns):
    measured, estimate = cli.json("memory", *in_turns), cli.json("estimate", *in_turns)
    assert [network["residency"] for network in measured["networks"]] == [
        {"resident": 0, "evictions": 1, "restores": 0},
        {"resident": 1, "evictions": 0, "restores": 0},
    ]
    assert estimate["device"]["fits"]
    for field in ("device_bytes", "breakdown"):
        assert estimate["device"][field] == measured["device"][field]
