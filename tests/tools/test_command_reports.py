"""`tonnage devices`, `memory` and `estimate`, and what all the subcommands share."""

import html.parser
import json
import re

import numpy as np
import pytest
import small_models

TYPES = {"unknown", "cl_mem", "usm_host", "usm_shared", "usm_device"}
PURPOSES = {"weights", "activations", "workspace", "io", "state"}
FIGURES = ("name", "statistics", "breakdown", "peak_bytes", "device_bytes", "host_bytes")
HOSTILE = "<script>alert(1)</script>\"'&\x1b[2J\u009b\u202e"


@pytest.fixture(scope="module")
def models(example_models):
    return [example_models / "digits_cnn.xml", example_models / "digits_mlp.onnx"]


@pytest.fixture
def no_opencl(tmp_path):
    (tmp_path / "vendors").mkdir()
    return {"OCL_ICD_VENDORS": str(tmp_path / "vendors"), "OCL_ICD_FILENAMES": ""}


def figures(report):
    return [[owner[key] for key in FIGURES] for owner in (report["device"], *report["networks"])]


@pytest.mark.parametrize("subcommand", ["", "devices", "run", "memory", "estimate", "bench"])
def test_help_has_examples(cli, subcommand):
    assert f"Examples:\n  tonnage {subcommand}" in cli(*subcommand.split(), "--help").stdout


def test_version(cli, root):
    version = re.search(r"VERSION (\S+) LANG", (root / "CMakeLists.txt").read_text())[1]
    assert cli("--version").stdout == f"tonnage {version}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "subcommand"),
        ("memroy", "memroy"),
        ("memory", "MODEL"),
        ("memory gone.onnx", "gone.onnx"),
        ("memory {model} --fast", "--fast"),
        ("memory {model} -b 0", "positive"),
        ("memory {model} -c NUM_STREAMS", "KEY=VALUE"),
        ("memory {model} -c STREAMS=2", "NUM_STREAMS"),
        ("memory {model} -d TPU", "TPU"),
        ("estimate {model} --shape picture=1,1,8,8", "image f32 [1,1,8,8]"),
        ("estimate {model} --shape image=1,one", "one"),
    ],
)
def test_mistakes_exit_with_2_and_name_the_cause(cli, models, arguments, cause):
    done = cli(*[word.format(model=models[1]) for word in arguments.split()], status=2)
    assert cause in done.stderr and done.stdout == ""


@pytest.mark.parametrize("model", ["digits_cnn.xml", "digits_mlp.onnx"])
def test_the_example_networks_read_a_seven(cli, example_models, model):
    done = cli("run", example_models / model, "-i", example_models / "seven.png", "-d", cli.device)
    assert re.search(r"probabilities +f32 +\[1,10\] +largest: +\[7\] (0\.9|1 )", done.stdout)


def test_the_networks_add_up_to_the_device(cli, models):
    report = cli.json("memory", *models, models[0], "--streams", "2")
    assert [n["name"] for n in report["networks"]] == ["digits_cnn", "digits_mlp", "digits_cnn#2"]
    for part, keys in (("statistics", TYPES), ("breakdown", PURPOSES)):
        sums = {key: sum(network[part][key] for network in report["networks"]) for key in keys}
        assert report["device"][part] == sums


def test_networks_are_named_after_their_files(cli, tmp_path):
    paths = [tmp_path / "a" / "model.onnx", tmp_path / "b" / "model.onnx", tmp_path / "other.onnx"]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        small_models.dense(path, 16, name="main_graph")
    names = [network["name"] for network in cli.json("estimate", *paths)["networks"]]
    assert names == ["a/model", "b/model", "other"]


@pytest.mark.parametrize("flags", ["", "--streams 2 --requests 3", "-c SHARE_WEIGHTS=YES"])
def test_estimate_says_what_memory_reports(cli, models, flags):
    estimate = cli.json("estimate", *models, models[0], *flags.split())
    assert figures(estimate) == figures(cli.json("memory", *models, models[0], *flags.split()))
    assert all(part["exact"] and part["fits"] for part in (estimate["device"], estimate))


def test_run_reports_what_estimate_says_at_the_shape_of_its_input(cli, tmp_path):
    model = small_models.embedder(tmp_path)
    np.save(tmp_path / "ids.npy", np.zeros((2, 50), np.int64))
    report = cli.json("run", model, "-i", tmp_path / "ids.npy")
    assert figures(report) == figures(cli.json("estimate", model, "--shape", "input_ids=2,50"))
    assert [output["shape"] for output in report["outputs"]] == [[2, 50, 16], [2, 16]]


def test_a_shape_goes_to_the_models_that_have_the_input(cli, models, tmp_path):
    both = (small_models.embedder(tmp_path), models[1])
    assert [n["exact"] for n in cli.json("estimate", *both)["networks"]] == [False, True]
    assert cli.json("estimate", *both, "--shape", "input_ids=1,1..64")["exact"]


def test_over_budget_is_status_3_for_memory_and_an_answer_for_estimate(cli, models):
    needed = cli.json("estimate", models[1])["device"]["device_bytes"]
    assert cli.json("memory", models[1], "--budget", needed)["device"]["device_bytes"] == needed
    tight = [models[1], "-d", cli.device, "--budget", needed - 1]
    assert "budget" in cli("memory", *tight, status=3).stderr.lower()
    assert "does not fit" in cli("estimate", *tight).stdout
    assert not cli.json("estimate", *tight)["fits"]


def test_a_saved_profile_estimates_with_no_opencl(cli, models, tmp_path, no_opencl):
    (tmp_path / "profile.json").write_text(cli("devices", "--json").stdout)
    elsewhere = cli.json("estimate", *models, "--profile", tmp_path / "profile.json", env=no_opencl)
    assert figures(elsewhere) == figures(cli.json("memory", *models))


def test_devices_lists_them_or_says_how_to_get_one(cli, no_opencl):
    table = cli("devices").stdout
    for device in json.loads(cli("devices", "--json").stdout)["devices"]:
        assert re.search(rf"^{device['id']} +{re.escape(device['name'])} ", table, re.M)
    assert "pocl" in cli("devices", env=no_opencl, status=1).stderr.lower()


def test_the_layer_table_peaks_at_the_lower_bound(cli, models):
    plan = cli.json("estimate", models[0], "--layers")["networks"][0]["plan"]
    most_live = max(layer["live_bytes"] for layer in plan["layers"])
    assert 0 < most_live == plan["arena_lower_bound"] <= plan["arena_bytes"]
    table = cli("estimate", models[0], "--layers", "-d", cli.device).stdout
    assert "# peak" in table and all(layer["kernel"] in table for layer in plan["layers"])


@pytest.mark.parametrize("subcommand", ["memory", "estimate"])
def test_the_trace_adds_up_to_the_report(cli, models, tmp_path, subcommand):
    device = cli.json(subcommand, *models, "--trace", tmp_path / "trace.json")["device"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    totals = np.cumsum([event["args"]["bytes"] for event in events if event["ph"] == "i"])
    assert (totals.max(), totals[-1]) == (device["peak_bytes"], device["current_bytes"])


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("subcommand", ["memory", "estimate"])
def test_names_stay_text_in_the_page_and_on_the_terminal(cli, tmp_path, subcommand):
    model = small_models.dense(
        tmp_path / f"{HOSTILE.replace('/', '')}.onnx", 16, layer_name=HOSTILE
    )
    flags = [model, "--layers", "-d", cli.device]
    table = cli(subcommand, *flags, "--report", tmp_path / "page.html").stdout
    assert "\\x1b[2J" in table and table.isascii() and "\x1b" not in table
    as_json = cli(subcommand, *flags, "--json").stdout
    assert as_json.isascii() and "\x1b" not in as_json

    page = Page((tmp_path / "page.html").read_text())
    assert "<script>alert(1)</script>" in page.text and "peak:" in page.text
    assert page.tags.count("svg") == 2 and "script" not in page.tags
    assert not page.attributes & {"src", "href"}


def test_names_are_escaped_in_errors(cli, tmp_path):
    model = small_models.identity(tmp_path, [1], input_name="x\x1b[2J\nfake line")
    assert "x\\x1b[2J\\x0afake line" in cli("run", model, status=2).stderr
