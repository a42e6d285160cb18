"""Random models of one op against ONNX Runtime. TONNAGE_OP_SEEDS sets the slow tests' number."""

import os

import numpy as np
import pytest
from onnx_builders import check, run_onnxruntime
from random_ops import FAMILIES, draw_case

SEEDS = range(int(os.environ.get("TONNAGE_OP_SEEDS", 20)))
# The model's float type, the tolerance and the config.
MODES = {
    "f32": (np.float32, 2e-5, {}),
    "portable": (np.float32, 2e-5, {"FORCE_KERNELS": "portable"}),
    "f16_hint": (np.float32, 3e-3, {"INFERENCE_PRECISION_HINT": "f16"}),
    "f16_model": (np.float16, 3e-3, {"INFERENCE_PRECISION_HINT": "f16"}),
}


def compare(runner, family, seed, mode):
    dtype, tolerance, config = MODES[mode]
    expected = run_onnxruntime(*draw_case(family, seed))
    check(runner, draw_case(family, seed, dtype), expected, tolerance, **config)


@pytest.mark.parametrize("family", FAMILIES)
def test_one_of_each_family(runner, family):
    compare(runner, family, 0, "f32")


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("mode", MODES)
def test_many(runner, family, seed, mode):
    compare(runner, family, seed, mode)
