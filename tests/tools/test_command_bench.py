"""`tonnage bench` takes benchmark_app's flags. These tests check what ran, never how fast."""

import contextlib
import json
import os
import re
import subprocess

import numpy as np
import pytest
import small_models


@pytest.fixture(scope="module")
def model(example_models):
    return example_models / "digits_mlp.onnx"


def plan(report):
    return report["networks"][0]["plan"]


def test_the_summary_is_benchmark_apps_with_memory_added(cli, model):
    text = cli("bench", "-m", model, "-d", cli.device, "-niter", "7", "-hint", "latency").stdout
    assert re.search(r"^\[ INFO \] Count: +7 iterations$", text, re.M)
    for label in ("Duration", "Median", "Average", "Min", "Max"):
        assert re.search(rf"^\[ INFO \] +{label}: +[\d.]+ ms$", text, re.M)
    assert re.search(r"^\[ INFO \] Throughput: +[\d.]+ FPS$", text, re.M)
    assert "Peak memory:" in text and "activations" in text


def test_the_figures_agree_with_each_other(cli, tmp_path):
    model = small_models.dense(tmp_path / "dense.onnx", 16, rows="n")
    report = cli.json("bench", "-m", model, "-b", "4", "-niter", "20", "-latency_percentile", "90")
    ordered = [report["latency_ms"][key] for key in ("min", "median", "p90", "p99", "max")]
    assert ordered[0] > 0 and ordered == sorted(ordered)
    assert report["throughput_fps"] == pytest.approx(4 * 20 * 1000 / report["duration_ms"])
    assert 20 * report["latency_ms"]["average"] <= report["duration_ms"]


def test_a_time_limit_is_a_minimum(cli, model):
    assert cli.json("bench", "-m", model, "-t", "0.2")["duration_ms"] >= 200


def test_progress_shows_only_on_a_terminal_and_is_wiped(cli, model):
    arguments = ["bench", "-m", model, "-d", cli.device, "-t", "0.8"]
    screen, terminal = os.openpty()
    with subprocess.Popen([cli.path, *arguments], stdout=subprocess.DEVNULL, stderr=terminal):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal ends
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert re.search(rb"timing +\[#+ *\] +\d+%", shown) and shown.endswith(b"\r\x1b[K")
    assert "timing" not in cli(*arguments).stderr


def test_streams_requests_and_api(cli, model):
    report = cli.json("bench", "-m", model, "-nstreams", "2", "-nireq", "3", "-niter", "10")
    assert (plan(report)["streams"], plan(report)["requests"]) == (2, 3)
    assert (report["api"], report["iterations"]) == ("async", 10)
    long_names = ["--path_to_model", model, "--number_iterations=3", "--api_type", "sync"]
    assert cli.json("bench", *long_names, "-hint", "tput")["api"] == "sync"


@pytest.mark.parametrize("flag", ["-c", "-load_config"])
def test_a_config_file_yields_to_the_command_line(cli, model, tmp_path, flag):
    device = cli.json("estimate", model)["device"]["name"]
    config = {device: {"NUM_STREAMS": 2, "NUM_REQUESTS": "2"}, "NPU": {"TURBO": True}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    report = cli.json(
        "bench", "-m", model, flag, tmp_path / "config.json", "-nireq", 4, "-niter", 1
    )
    assert (plan(report)["streams"], plan(report)["requests"]) == (2, 4)


def test_data_shapes_are_fed_in_turn(cli, tmp_path):
    flags = ["-m", small_models.embedder(tmp_path), "-shape", "input_ids[?,1..64]", "-niter", "4"]
    report = cli.json("bench", *flags, "-data_shape", "input_ids[1,8][3,64]")
    assert report["throughput_fps"] * report["duration_ms"] / 1000 == pytest.approx(1 + 3 + 1 + 3)
    assert "[1,65]" in cli("bench", *flags, "-data_shape", "[1,65]", status=2).stderr


@pytest.mark.parametrize("files", ["{0}", "{0}/2.npy,{0}/5.npy"])
def test_a_folder_or_a_list_of_inputs_is_fed_in_turn(cli, tmp_path, files):
    model = small_models.embedder(tmp_path)
    (tmp_path / "ids").mkdir()
    for batch in (2, 5):
        np.save(tmp_path / "ids" / f"{batch}.npy", np.zeros((batch, 4), np.int64))
    inputs = "input_ids:" + files.format(tmp_path / "ids")
    report = cli.json("bench", "-m", model, "-i", inputs, "-niter", "2")
    assert report["throughput_fps"] * report["duration_ms"] / 1000 == pytest.approx(2 + 5)


def test_perf_counts_keep_transfers_apart_and_device_memory_has_none(cli, model):
    def transfers(report):
        return [layer["type"] for layer in report["layers"] if layer["kernel"] == "transfer"]

    report = cli.json("bench", "-m", model, "-niter", "3", "-pc", "-c", "ENABLE_CHAINS=NO")
    assert len(report["layers"]) - len(transfers(report)) == plan(report)["launches"]
    total_us = sum(layer["time_us"] for layer in report["layers"])
    assert report["compute_ms"] + report["transfer_ms"] == pytest.approx(total_us / 1000)

    resident = cli.json("bench", "-m", model, "-niter", "3", "-pc", "true", "-use_device_mem")
    assert transfers(resident) == []
    assert resident["other_owners"][0]["name"] == "(application)"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-nthreads 4", "does not support benchmark_app's -nthreads"),
        ("-ip u8", "does not support benchmark_app's -ip"),
        ("-nstream 2", "nstream"),
        ("-hint fastest", "latency"),
        ("-niter -3", "positive"),
        ("-load_config gone.json", "gone.json"),
        ("-shape image[1,1", "image[1,1"),
    ],
)
def test_a_flag_that_it_lacks_or_a_bad_value_is_an_error(cli, model, flags, cause):
    assert cause in cli("bench", "-m", model, *flags.split(), status=2).stderr
