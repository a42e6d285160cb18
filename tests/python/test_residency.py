"""Eviction through the Python package. tests/execution has the rules themselves."""

import re

import numpy as np
import pytest

ON_DEMAND = {"RESIDENCY": "ON_DEMAND"}


@pytest.fixture
def core(ov):
    return ov.Core()


@pytest.fixture
def seven(example_models):
    return np.load(example_models / "seven.npy")


@pytest.fixture
def load(core, device, example_models):
    return lambda config: core.compile_model(example_models / "digits_cnn.xml", device, config)


def test_a_network_leaves_and_comes_back(core, device, load, seven):
    compiled = load(ON_DEMAND)
    request = compiled.create_infer_request()
    shared = request.infer(seven, share_outputs=True)[0]
    compiled.evict()
    assert compiled.get_property("GPU_RESIDENCY") == {"resident": 0, "evictions": 1, "restores": 0}
    assert shared.argmax() == 7
    compiled.prefetch()
    residency = compiled.get_memory().residency
    assert (residency.resident, residency.evictions, residency.restores) == (True, 1, 1)
    last = core.get_memory_timeline(device)[-1]
    assert (last.kind, last.owner, last.change) == ("restore", compiled.get_memory().name, 0)
    compiled.evict()
    assert request.infer(seven)[0].argmax() == compiled(seven)[0].argmax() == 7
    assert load({}).get_memory().residency is None


def test_the_keys_have_properties(ov, load):
    hint, memory = ov.properties.hint, ov.properties.memory
    config = {memory.residency: "ON_DEMAND", memory.idle_timeout: 90.5}
    compiled = load(config | {hint.model_priority: hint.Priority.HIGH})
    assert compiled.get_property(hint.model_priority) is hint.Priority.HIGH
    assert compiled.get_property(memory.idle_timeout) == 90.5
    assert compiled.get_property(memory.residency_counts)["resident"] == 1
    assert load({}).get_property(hint.model_priority) is hint.Priority.DEFAULT
    assert load({}).get_property(memory.idle_timeout) == "NONE"


@pytest.mark.parametrize("config", [{}, ON_DEMAND])
def test_with_frees_the_network_and_its_requests(ov, core, device, load, seven, config):
    before = core.get_memory_snapshot(device).device.current_bytes
    with pytest.raises(ZeroDivisionError), load(config) as compiled:
        request = compiled.create_infer_request()
        request.infer(seven)
        compiled(seven)
        _ = 1 / 0
    assert core.get_memory_snapshot(device).device.current_bytes <= before
    assert compiled.get_memory().current_bytes == 0
    assert request.results[0].argmax() == 7
    for call in (compiled, request.infer, request.start_async):
        with pytest.raises(ov.InvalidArgument, match="is closed"):
            call(seven)
    compiled.close()


def test_the_collector_has_the_counters(load):
    from tonnage.prometheus import MemoryCollector

    compiled = load(ON_DEMAND)
    compiled.evict()
    name = compiled.get_memory().name
    values = {
        sample.name: (family.type, sample.value)
        for family in MemoryCollector().collect()
        for sample in family.samples
        if sample.labels.get("network") == name
    }
    assert values["tonnage_evictions_total"] == ("counter", 1)
    assert values["tonnage_restores_total"] == ("counter", 0)
    assert values["tonnage_resident"] == ("gauge", 0)


def test_the_example_serves_many_networks_in_a_quarter_of_their_memory(python, root, device):
    text = python("-B", root / "examples" / "many_networks.py", device)
    total, peak = re.search(r"([\d.]+) MiB of networks ran in ([\d.]+) MiB", text).groups()
    assert float(peak) <= float(total) / 4 + 0.1
    assert "answers match" in text
