"""What the command says of budgets, and of config that it does not use."""

import json
from pathlib import Path

import pytest
import small_models

H100 = Path(__file__).parent.parent / "execution" / "h100_profile_v1.json"
MIB = 1 << 20


@pytest.fixture
def model(tmp_path):
    """256 KiB of weights in f32, and 64 KiB each of input, arena and output."""
    return small_models.dense(tmp_path / "dense.onnx", width=256, rows=64)


@pytest.fixture
def said(cli, model, tmp_path):
    """The text and the page of a subcommand."""

    def run(subcommand, *flags):
        page = tmp_path / "page.html"
        arguments = [model, "-d", cli.device, "--precision", "f32", "--report", page, *flags]
        return cli(subcommand, *arguments).stdout, page.read_text()

    return run


@pytest.mark.parametrize("subcommand", ["estimate", "memory"])
@pytest.mark.parametrize("key", ["MEMORY_BUDGET", "DEVICE_MEMORY_BUDGET"])
def test_the_budget_and_the_headroom_are_shown(said, subcommand, key):
    text, page = said(subcommand, "-c", f"{key}=1MiB")
    for shown in (text, page):
        assert all(part in shown for part in (key, "1.0 MiB", "headroom", "576.0 KiB"))
    if subcommand == "estimate":
        verdict = (
            f"It fits: 448.0 KiB of the 1.0 MiB that {key} allows, with a headroom of 576.0 KiB."
        )
        assert text.splitlines()[-1] == verdict and verdict in page


def test_a_shortfall_is_shown_with_what_would_help(said):
    for shown in said("estimate", "--budget", "320KiB"):
        assert "128.0 KiB more than the 320.0 KiB that MEMORY_BUDGET allows" in shown
        assert "OVER_BUDGET=ADAPT" in shown and "streams." not in shown


def test_fits_holds_committed_bytes_against_free_memory(cli, tmp_path):
    """On NVIDIA each of four buffers of 1.1 MiB takes 2 MiB, and the queue half of one."""
    model = small_models.dense(tmp_path / "dense.onnx", width=544, rows=544)

    def estimate(total, *flags):
        profile = json.loads(H100.read_text())
        profile["devices"][0]["total_memory"] = total
        (tmp_path / "profile.json").write_text(json.dumps(profile))
        flags = ["--profile", tmp_path / "profile.json", "--precision", "f32", "--json", *flags]
        return json.loads(cli("estimate", model, *flags).stdout)["networks"][0]

    tight = estimate(8 * MIB)
    assert (tight["device_bytes"], tight["committed_bytes"]) == (4 * 544 * 544 * 4, 17 * MIB // 2)
    assert (tight["fits"], tight["limit"], tight["headroom_bytes"]) == (
        False,
        "free memory",
        -MIB // 2,
    )
    assert estimate(17 * MIB // 2, "--budget", tight["device_bytes"])["fits"]
    adapted = estimate(16 * MIB, "-c", "OVER_BUDGET=ADAPT")  # Half is kept for the driver.
    assert adapted["plan"]["adaptations"] and adapted["committed_bytes"] <= 8 * MIB


def test_a_config_files_sections_are_used_or_noted(cli, model, tmp_path):
    device = cli.json("estimate", model)["device"]["name"]
    config = {device.lower(): {"MEMORY_BUDGET": 1}, "NPU": {"TURBO": True}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    flags = ["-m", model, "-d", device, "-niter", 1, "-load_config", tmp_path / "config.json"]
    errors = cli("bench", *flags, status=3).stderr
    assert "MEMORY_BUDGET" in errors and "section 'NPU'" in errors


@pytest.mark.parametrize(
    ("flags", "note"),
    [
        (["--streams", 2, "-c", "NUM_STREAMS=3"], "NUM_STREAMS is given twice"),
        (
            ["--streams", 2, "-c", "GPU_THROUGHPUT_STREAMS=3"],
            "GPU_THROUGHPUT_STREAMS=3 has no effect",
        ),
    ],
)
def test_a_value_that_loses_to_another_is_noted(cli, model, flags, note):
    assert note in cli("estimate", model, "-d", cli.device, *flags).stderr


def test_a_profile_set_for_one_device_serves_its_estimates(ov, device, model, tmp_path):
    core = ov.Core()
    profile = json.loads(core.get_device_profiles())
    for each in profile["devices"]:
        each["total_memory"] = 123 * MIB
    (tmp_path / "profile.json").write_text(json.dumps(profile))
    core.set_property(device, {"DEVICE_PROFILE": str(tmp_path / "profile.json")})
    assert core.estimate_memory(model, device).available_bytes == 123 * MIB


def test_an_estimate_shows_the_budget_that_the_device_has(ov, device, model):
    core = ov.Core()
    core.set_property(device, {"DEVICE_MEMORY_BUDGET": "1GiB"})
    try:
        assert core.estimate_memory([model], device).device.budget == 1 << 30
    finally:
        core.set_property(device, {"DEVICE_MEMORY_BUDGET": "NONE"})
