"""Random graphs give ONNX Runtime's outputs, whatever is fused, reused or partitioned."""

import onnx
import pytest
from onnx_builders import check
from random_graphs import random_graph, seeds

TOLERANCE = 1e-4
SETTINGS = [
    {},
    {"ENABLE_FUSION": "NO"},
    {"ENABLE_MEMORY_REUSE": "NO"},
    {"ENABLE_FUSION": "NO", "ENABLE_MEMORY_REUSE": "NO"},
]


@pytest.mark.parametrize("seed", seeds(3, 300))
def test_fusion_and_reuse_change_no_output(runner, seed):
    case = random_graph(seed)
    for settings in SETTINGS:
        check(runner, case, tolerance=TOLERANCE, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(300, 330))
def test_the_gpu_shaped_kernels(runner, seed):
    check(runner, random_graph(seed), tolerance=TOLERANCE, FORCE_KERNELS="portable")


@pytest.mark.parametrize("seed", seeds(1, 60))
def test_partitions_change_no_output(cli, runner, tmp_path, seed):
    case = random_graph(seed, batch=61, steps=8, keeps_rows=True)
    onnx.save(case[0], tmp_path / "model.onnx")
    arguments = [tmp_path / "model.onnx", "--precision", "f32"]
    whole = cli.json("estimate", *arguments)["device"]
    weights = whole["breakdown"]["weights"]
    budget = weights + (whole["device_bytes"] - weights) // 3
    adapted = cli.json("estimate", *arguments, "--budget", budget, "-c", "OVER_BUDGET=ADAPT")
    assert adapted["networks"][0]["plan"]["partitions"] > 1
    check(runner, case, tolerance=TOLERANCE, MEMORY_BUDGET=budget, OVER_BUDGET="ADAPT")
