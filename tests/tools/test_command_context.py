"""`--context`, on small decoders in each exporter's spelling."""

import re

import decoder_models
import numpy as np
import pytest
from decoder_models import SPELLINGS, TINY

CONFIG = ["--precision", "f32", "-c", "LOGITS=LAST"]
# The manual's examples build the same kernels.
EACH = [
    name if name == "optimum" else pytest.param(name, marks=pytest.mark.slow) for name in SPELLINGS
]
FIGURES = ["statistics", "breakdown", "peak_bytes", "device_bytes"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoders")
    return {spelling: decoder_models.write(spelling, folder) for spelling in SPELLINGS}


@pytest.mark.parametrize("spelling", EACH)
def test_estimate_memory_and_bench_agree(cli, models, spelling):
    arguments = [models[spelling], "--context", 64, *CONFIG]
    (estimate,) = cli.json("estimate", *arguments)["networks"]
    assert estimate["exact"]
    assert estimate["breakdown"]["state"] == pytest.approx(TINY.cache_bytes(64, 4), rel=0.05)
    bench = cli.json("bench", *arguments, "-niter", 40)
    for report in (cli.json("memory", *arguments), bench):
        assert [report["networks"][0][key] for key in FIGURES] == [estimate[key] for key in FIGURES]
    assert (bench["prompt_tokens"], bench["iterations"]) == (32, 40)
    assert bench["time_to_first_token_ms"] > 0
    assert bench["tokens_per_second"] == pytest.approx(1000 / bench["latency_ms"]["average"])


@pytest.mark.parametrize("spelling", EACH)
def test_run_needs_only_the_tokens(cli, models, spelling):
    ids = np.array([[5, 80, 200, 7, 31]])
    (logits,) = cli.run(models[spelling], {"input_ids": ids}, MAX_CONTEXT=64, LOGITS="LAST")
    expected = decoder_models.peer(models[spelling]).step(ids)[:, -1:]
    np.testing.assert_allclose(logits, expected, atol=1e-4)


def test_the_longest_context_is_the_last_that_fits(cli, models):
    def estimate(context):
        arguments = [models["optimum"], "--context", context, "--budget", "2MiB", *CONFIG]
        return cli.json("estimate", *arguments)["networks"][0]

    longest = estimate(16)["max_context_size"]
    assert estimate(longest)["fits"] and not estimate(longest + 1)["fits"]
    text = cli(
        "estimate",
        models["optimum"],
        "-d",
        cli.device,
        "--context",
        16,
        "--budget",
        "2MiB",
        *CONFIG,
    )
    assert f"The longest context with which optimum fits is {longest} tokens." in text.stdout


def test_bench_prints_the_first_token_and_the_rate(cli, models):
    arguments = ["--context", 64, "--prompt", 62, "-niter", 5, "-pc", *CONFIG]
    text = cli("bench", models["optimum"], "-d", cli.device, *arguments).stdout
    assert re.search(r"^\[ INFO \] First token: +[\d.]+ ms, for a prompt of 62$", text, re.M)
    assert re.search(r"^\[ INFO \] Next tokens: +[\d.]+ a second$", text, re.M)
    assert "attention" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench", "--prompt", 4], "--prompt needs --context"),
        (["bench", "--context", 8, "--prompt", 8], "must leave room"),
        (["bench", "--context", 1], "2 or more"),
        (["bench", "--context", 8, "-use_device_mem"], "-use_device_mem"),
        (["bench", "--context", "many"], "MAX_CONTEXT cannot be 'many'"),
        (["estimate", "--context", 0], "MAX_CONTEXT cannot be '0'"),
        (["run", "--context", 64, *CONFIG], "input_ids"),
    ],
)
def test_mistakes_are_named(cli, models, arguments, message):
    assert message in cli(*arguments, models["optimum"], "-d", cli.device, status=2).stderr


def test_a_model_with_no_cache_is_refused(cli, example_models):
    done = cli("memory", example_models / "digits_mlp.onnx", "--context", 8, status=2)
    assert "MAX_CONTEXT" in done.stderr
