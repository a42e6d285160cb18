"""Static networks trade a few launches for a lower peak, and give the same results."""

import json
import os

import numpy as np
import onnx
import pytest
from onnx_builders import run_onnxruntime
from random_graphs import Graph
from random_images import Image
from test_tiles import F32, assert_close

SMALL_PARTS = {"BATCH_PART_SIZE": "100KiB"}


def pyramid(batch, early=lambda graph, x: x, late=lambda graph, x: x):
    """Two large layers, and then a dozen that are a sixteenth of their size."""
    graph = Image((batch, 8, 32, 32))
    x = early(graph, graph.relu(graph.convolve(graph.x)))
    skip = graph.relu(graph.convolve(graph.relu(graph.convolve(x)), stride=4))
    x = skip
    for _ in range(12):
        x = graph.relu(graph.convolve(x))
    return graph.case(late(graph, x), skip)


def plus_the_batchs_mean(graph, x):
    mean = graph.op("ReduceMean", x, graph.constant([0], np.int64), shape=(1, *x.shape[1:]))
    return graph.op("Add", x, mean)


def with_a_number_for_each_row(graph, x):
    return graph.op("Add", x, graph.noise(x.shape[0], 1, 1, 1))


@pytest.fixture
def plan_of(ov, device):
    """Checks the results and the estimate on the way."""

    def run(case, config):
        core = ov.Core()
        model = core.read_model(case[0].SerializeToString())
        compiled = core.compile_model(model, device, F32 | config)
        assert_close(compiled(case[1]).values(), run_onnxruntime(*case))
        estimate = core.estimate_memory(model, device, F32 | config)
        assert compiled.get_memory().device_bytes == estimate.device_bytes
        return estimate.plan

    return run


def launches_of(plan, layer):
    return sum(step.name == layer for step in plan.layers)


@pytest.mark.parametrize("batch", [2, 7, 37])
def test_the_large_layers_run_a_few_rows_at_a_time(plan_of, batch):
    case = pyramid(batch, late=plus_the_batchs_mean)
    whole, parts = plan_of(case, {"BATCH_PART_SIZE": "NONE"}), plan_of(case, SMALL_PARTS)
    assert parts.arena_bytes < 0.6 * whole.arena_bytes
    assert launches_of(parts, "Conv0") >= 2 * launches_of(whole, "Conv0") > 0
    assert launches_of(parts, "Conv28") == launches_of(whole, "Conv28") > 0


@pytest.mark.parametrize("mix", [plus_the_batchs_mean, with_a_number_for_each_row])
def test_early_layers_that_tell_the_rows_apart_run_whole(plan_of, mix):
    case = pyramid(7, early=mix)
    assert plan_of(case, SMALL_PARTS).launches == plan_of(case, {}).launches


def test_partitions_that_stream_weights_are_fewer_with_early_parts(plan_of):
    graph = Image((24, 8, 96, 96))
    x = graph.relu(graph.convolve(graph.relu(graph.convolve(graph.x, 32)), 32))
    x = graph.relu(graph.convolve(graph.relu(graph.convolve(x, stride=8)), 256, stride=4))
    for _ in range(12):
        x = graph.relu(graph.convolve(x, 256))
    case, budget = graph.case(x), {"OVER_BUDGET": "ADAPT", "MEMORY_BUDGET": "14MiB"}
    whole, parts = plan_of(case, budget | {"BATCH_PART_SIZE": "NONE"}), plan_of(case, budget)
    assert min(whole.streamed_weight_bytes, parts.streamed_weight_bytes) > 0
    assert parts.partition_rows > whole.partition_rows > 0


def test_on_a_discrete_gpu_an_output_holds_other_tensors_first(cli, build_dir, tmp_path):
    graph = Graph((2048, 64))
    x = graph.linear(graph.x, 64)
    for _ in range(3):
        x = graph.op("Add", x, graph.linear(graph.op("Relu", graph.linear(x, 256)), 64))
    model, inputs = graph.case(graph.layer_norm(x))
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", inputs["x"])
    preload = [os.environ.get("LD_PRELOAD", ""), str(build_dir / "lib" / "libopencl_watch.so")]
    as_gpu = {"LD_PRELOAD": " ".join(preload), "OPENCL_WATCH_AS_GPU": "1"}
    as_gpu = {} if cli.device.startswith("GPU") else as_gpu
    arguments = [tmp_path / "model.onnx", "-d", "GPU", "--precision", "f32"]

    cli("run", *arguments, "-i", tmp_path / "x.npy", "-o", tmp_path, env=as_gpu)
    assert_close([np.load(tmp_path / "output_0.npy")], run_onnxruntime(model, inputs))
    estimate = json.loads(cli("estimate", *arguments, "--json", env=as_gpu).stdout)
    hidden_bytes = 2048 * 256 * 4
    assert estimate["networks"][0]["plan"]["arena_bytes"] == hidden_bytes
