"""Chains: which layers share a launch on Hopper, and that they compute what they do alone.

Plans are made for a saved H100, so only the tests that run a chain need a GPU.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from gpu_models import Layers, assert_close, config_flags, kernels_of, known_tiles, tuning_text
from onnx_builders import check as check_case
from random_graphs import random_graph

ROOT = Path(__file__).parents[2]
H100 = ROOT / "tests" / "execution" / "h100_profile_v1.json"
F16 = {"INFERENCE_PRECISION_HINT": "f16"}
TOLERANCE = 3e-3
BF16_TOLERANCE = 8 * TOLERANCE  # it has three bits fewer


def perceptron(rows=70, depth=3, width=40):
    model = Layers()
    x = model.input((rows, width))
    for _ in range(depth):
        x = model.op("Tanh", model.dense(x, width, width))
    model.output(x)
    return model


def products():
    """Tiles that hang over every edge, rings that wrap many times, and two rounds of tiles."""
    model = Layers()
    for rows, widths in [
        (197, [200, 264, 8, 3080, 136]),
        (1, [1032, 1000, 24, 96]),
        (9001, [16, 72, 128, 40]),
    ]:
        x = model.input((rows, widths[0]))
        for k, n in zip(widths, widths[1:], strict=False):
            x = model.op("Tanh", model.dense(x, k, n))
        last = widths[-1]
        model.output(model.op("Relu", model.op("Add", model.dense(x, last, last), x)))
    x = model.input((67, 21))  # Rows that no wide load or store suits.
    for k, n in [(21, 37), (37, 4), (4, 131)]:
        x = model.op("Tanh", model.dense(x, k, n))
    model.output(x)
    return model


def convolutions():
    model = Layers()
    x = model.conv(model.input((2, 3, 61, 59)), 3, 24, (7, 7), pads=[3] * 4, strides=[2, 2])
    x = model.op("MaxPool", x, kernel_shape=[3, 3], pads=[1, 1, 0, 1], strides=[2, 1], ceil_mode=1)
    x = model.op("Relu", model.conv(x, 24, 48, (2, 3), pads=[0, 2, 1, 0], dilations=[2, 3]))
    x = model.conv(x, 48, 48, (3, 1), group=3, strides=[1, 2])
    x = model.op("Add", model.conv(x, 48, 48, (3, 3), group=48, pads=[1] * 4), x)
    parts = [model.conv(x, 48, filters, (1, 1)) for filters in (8, 32)]
    x = model.op("Concat", *parts, axis=1)
    x = model.conv(x, 40, 40, (5, 3), group=40, pads=[2, 0, 1, 1], strides=[3, 2], dilations=[1, 2])
    model.output(model.op("MaxPool", x, kernel_shape=[2, 5], pads=[0, 2, 1, 2]))

    x = model.conv(model.input((1, 8, 101, 103)), 8, 72, (1, 1))  # Several pixels for a worker.
    x = model.op("HardSwish", model.conv(x, 72, 72, (3, 3), group=72, dilations=[1, 2]))
    model.output(model.conv(x, 72, 16, (1, 1)))
    return model


def averages():
    model = Layers()
    for image in [(3, 8, 13, 11), (1, 8, 70, 71), (40, 8, 3, 2)]:
        x = model.conv(model.input(image), 8, 264 if image[0] > 1 else 24, (1, 1))
        x = model.op("AveragePool", x, kernel_shape=[3, 2], pads=[1, 0, 1, 1])
        x = model.op("AveragePool", x, kernel_shape=[2, 5], pads=[1, 2] * 2, count_include_pad=1)
        model.output(model.op("Mul", x, model.op("GlobalAveragePool", x)))
    return model


def norms():
    model = Layers()
    for rows, length in [(3, 24), (37, 776), (1100, 1024), (4001, 104)]:
        x = model.dense(model.input((rows, 16)), 16, length)
        x = model.op("Add", model.norm(x, length), x)
        model.output(model.dense(model.rms_norm(x, length), length, 8))
    x = model.dense(model.input((5, 16)), 16, 40)
    model.outputs.append(model.norm(x, 40))  # in f32
    return model


def elementwise():
    """Broadcasts, transposes and padding, in f16 and f32, with whole vectors and ragged ones."""
    model = Layers()
    for shape in [(3, 5, 7, 16), (2, 3, 5, 13), (1, 101, 100, 40)]:
        given = model.input(shape)
        x = model.op("Tanh", model.dense(given, shape[3], shape[3]))
        across, down = model.input((shape[1], 1, shape[3])), model.input((*shape[:3], 1))
        sums = model.op("Add", model.op("Mul", x, across), model.op("Mul", given, down))
        model.outputs.append(sums)
        low, high = (model.constant(np.float32(bound)) for bound in (-0.25, 0.5))
        model.outputs.append(model.op("Clip", model.op("Sub", across, down), low, high))
        model.outputs.append(model.op("Transpose", x, perm=[0, 3, 2, 1]))
        for pads in [(0, 1, 0, 8, 0, 0, 2, 0), (1, 0, -1, 3, 0, 2, 0, -2)]:
            model.outputs.append(model.op("Pad", x, model.constant(np.array(pads))))
    return model


def lookups():
    """From a table and from a layer's result, with indices of both widths and both signs."""
    model = Layers()
    for picks, dtype in ((3, 50), np.int64), ((9001,), np.int32):
        indices = model.input(model.random.integers(-300, 300, picks).astype(dtype))
        x = model.op("Gather", model.constant(model.noise((300, 24))), indices)
        x = model.dense(model.dense(x, 24, 16), 16, 8)
        model.output(model.op("Gather", x, model.constant([2, -1, 0, 2]), axis=len(picks) - 1))
    return model


def encoder(batch, tokens, heads, size, mask=None):
    model = Layers()
    width = heads * size
    mask = None if mask is None else model.input(mask.astype(np.float32))
    x = model.dense(model.input((batch, tokens, 8)), 8, width)
    for _ in range(2):
        mixed = model.self_attention(model.norm(x, width), heads, size, mask)
        x = model.op("Add", model.dense(mixed, width, width), x)
    model.output(model.norm(x, width))
    return model


PADDING = np.where(np.arange(70) < np.array([70, 9])[:, None, None, None], 0, -3e38)
BAND = np.where(abs(np.arange(150) - np.arange(150)[:, None]) < 20, 0, -np.inf)
# Each with the kinds of link that it must have.
MODELS = {
    "products": (products, {"product"}),
    "convolutions": (convolutions, {"product", "depthwise", "pool"}),
    "averages": (averages, {"pool", "mean"}),
    "elementwise": (elementwise, {"map", "copy", "pad"}),
    "lookups": (lookups, {"gather", "product"}),
    "norms": (norms, {"product", "normalize"}),
    "attention": (lambda: encoder(2, 197, 3, 64), {"product", "normalize", "attention"}),
    "long": (lambda: encoder(1, 601, 2, 40), {"product", "normalize", "attention"}),
    "padding": (lambda: encoder(2, 70, 2, 24, PADDING), {"product", "normalize", "attention"}),
    "band": (lambda: encoder(1, 150, 2, 128, BAND), {"product", "normalize", "attention"}),
    "deep": (lambda: perceptron(depth=60), {"product"}),
}


def kinds_of(kernels):
    names = {kernel.split("@")[0] for kernel in kernels}
    return {name.removeprefix("chain_") for name in names if name.startswith("chain_")}


def plan_of(report):
    return report["networks"][0]["plan"]


@pytest.fixture
def estimate(cli, tmp_path):
    """The report for a model on an H100, or the message of a refusal."""

    def estimate(model, *arguments, status=0, **config):
        path = model.save(tmp_path / "planned.onnx").path
        flags = ["--profile", H100, "-d", "GPU", "--layers", "--json", *config_flags(config)]
        done = cli("estimate", path, *flags, *arguments, status=status)
        return done.stderr if status else json.loads(done.stdout)

    return estimate


@pytest.mark.parametrize("name", MODELS)
def test_all_small_layers_are_links(estimate, name):
    build, kinds = MODELS[name]
    kernels = kernels_of(estimate(build()))
    assert kinds_of(kernels) >= kinds
    heavy = ("gemm", "attention", "normalize", "depthwise", "pool", "reduce", "pad", "map")
    assert not [kernel for kernel in kernels if kernel.startswith(heavy)]


@pytest.mark.parametrize(
    ("links", "growth", "launches"),
    [(2, 0, 2), (3, 0, 1), (32, 0, 1), (33, 0, 2), (70, 0, 3), (22, 8, 1), (23, 8, 2)],
)
def test_a_chain_has_from_3_to_32_links_in_22_forms(estimate, links, growth, launches):
    model = Layers()
    x = model.input((8, 8))
    for i in range(links - 1):  # The first converts the input.
        x = model.dense(x, 8 + i * growth, 8 + (i + 1) * growth)
    model.outputs.append(model.op("Softmax", x))
    plan = plan_of(estimate(model))
    assert plan["launches"] == len(plan["layers"]) - links + launches


def test_large_layers_keep_their_launches(estimate):
    plan = plan_of(estimate(perceptron(rows=50_000)))
    assert plan["launches"] == len(plan["layers"])


@pytest.mark.parametrize(
    "config",
    [
        {"ENABLE_CHAINS": "NO"},
        {"ENABLE_WGMMA": "NO"},
        {"ENABLE_FUSION": "NO"},
        {"FORCE_KERNELS": "wgmma"},
        {"INFERENCE_PRECISION_HINT": "f32"},
    ],
    ids=str,
)
def test_config_that_rules_chains_out(estimate, config):
    model = Layers()
    x = model.input((8, 8))
    for _ in range(4):
        x = model.op("MatMul", x, model.constant(model.noise((8, 8))))
    model.output(x)
    assert kinds_of(kernels_of(estimate(model))) == {"copy", "product"}
    assert not kinds_of(kernels_of(estimate(model, **config)))


def test_streamed_weights_rule_chains_out(estimate):
    model = perceptron(rows=1, depth=12, width=1024)
    report = estimate(model, OVER_BUDGET="ADAPT", MEMORY_BUDGET="12MiB")
    assert plan_of(report)["streamed_weight_bytes"] > 0
    assert not kinds_of(kernels_of(report))


def test_chains_take_512_bytes_of_workspace(estimate):
    chained, apart = (
        estimate(perceptron(), ENABLE_CHAINS=choice)["networks"][0]["breakdown"]
        for choice in ("YES", "NO")
    )
    assert chained == apart | {"workspace": apart["workspace"] + 512}


@pytest.mark.parametrize("policy", ["FAIL", "ADAPT"])
def test_a_budget_that_only_the_chains_would_break_goes_without(estimate, policy):
    needed = estimate(perceptron(), ENABLE_CHAINS="NO")["networks"][0]["device_bytes"]
    for budget, chained in [(needed, False), (needed + 512, True)]:
        report = estimate(perceptron(), MEMORY_BUDGET=budget, OVER_BUDGET=policy)
        assert report["networks"][0]["device_bytes"] == budget
        assert plan_of(report)["adaptations"] == []
        assert bool(kinds_of(kernels_of(report))) == chained


def test_tuning_sets_the_width_of_a_link(estimate):
    kernels = kernels_of(estimate(perceptron(), TUNING="chain_product.tile_n=96"))
    assert kernels.count("chain_product@70x40x40 tile_n=96") == 3
    assert "96 or 128" in estimate(perceptron(), TUNING="chain_product.tile_n=160", status=2)


def check(cli, model, kinds, **config):
    outputs = cli.run(model.path, model.inputs, **F16, **config)
    assert_close(outputs, model.expected(), TOLERANCE)

    # The profile names what really ran, so single launches cannot pass for a chain.
    flags = config_flags(F16 | config)
    measured = cli.json("bench", model.path, "-niter", 3, "-pc", *flags)
    links = [layer for layer in measured["layers"] if layer["kernel"].startswith("chain_")]
    assert kinds_of(link["kernel"] for link in links) >= kinds
    assert all(link["time_us"] > 0 for link in links)
    assert plan_of(measured)["warnings"] == []  # such as of a false alarm
    estimated = cli.json("estimate", model.path, *flags)
    assert estimated["device"]["peak_bytes"] == measured["device"]["peak_bytes"]
    assert plan_of(estimated)["launches"] == plan_of(measured)["launches"]
    return outputs


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("name", MODELS)
def test_links_match_onnx_runtime_and_the_portable_kernels(cli, tmp_path, name):
    build, kinds = MODELS[name]
    model = build().save(tmp_path / "model.onnx")
    portable = cli.run(model.path, model.inputs, **F16, FORCE_KERNELS="portable")
    assert_close(check(cli, model, kinds), portable, TOLERANCE)


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("config", [{}, {"ENABLE_CHAINS": "NO"}, {"ENABLE_WGMMA": "NO"}], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_bf16_on_tensor_cores(cli, tmp_path, name, config):
    model = MODELS[name][0]().save(tmp_path / "model.onnx")
    config = config | {"INFERENCE_PRECISION_HINT": "bf16"}
    assert_close(cli.run(model.path, model.inputs, **config), model.expected(), BF16_TOLERANCE)
    measured = cli.json("bench", model.path, "-niter", 1, "-pc", *config_flags(config))
    assert plan_of(measured)["warnings"] == []  # such as of a kernel that did not build
    assert not [layer for layer in measured["layers"] if "tiled" in layer["kernel"]]


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    "sizes", [sizes for _, sizes in known_tiles(ROOT, ["chain_product"])], ids=str
)
@pytest.mark.parametrize("name", ["products", "convolutions"])
def test_every_tile(cli, tmp_path, name, sizes):
    build, kinds = MODELS[name]
    tuning = tuning_text("chain_product", sizes)
    check(cli, build().save(tmp_path / "model.onnx"), kinds, TUNING=tuning)


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    "config", [{"ENABLE_MEMORY_REUSE": "NO"}, {"MAX_ALLOCATION": "32KiB"}], ids=str
)
def test_tensors_in_more_buffers_than_a_launch_takes(cli, tmp_path, config):
    check(cli, perceptron(depth=60).save(tmp_path / "model.onnx"), {"product"}, **config)


@pytest.mark.usefixtures("hopper")
def test_tune_tries_each_tile_of_a_link(cli, tmp_path):
    model = perceptron().save(tmp_path / "model.onnx")
    kernels = cli.json("tune", model.path, "-o", tmp_path / "tuning.json")["kernels"]
    trials = kernels["chain_product@70x40x40"]["trials"]
    assert {trial["sizes"]["tile_n"] for trial in trials} == {32, 64, 96, 128}
    assert len(kernels["chain_copy"]["trials"]) == 1
    check(cli, model, {"product"}, TUNING_FILE=tmp_path / "tuning.json")


@pytest.mark.slow
@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("seed", range(400, 460))
def test_random_graphs(runner, seed):
    check_case(runner, random_graph(seed), tolerance=1e-2, **F16)
