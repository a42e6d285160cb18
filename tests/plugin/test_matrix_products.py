"""Products read a matrix as the model stores it, at any number of rows, and hold it once."""

import json

import numpy as np
import onnx
import pytest
from matrix_models import Coding, Layers
from onnx_builders import check, slow

F32, F16 = Coding("f32"), Coding("f16")
NNCF_4, NNCF_8 = Coding("u4", 64), Coding("u8")
BLOCKS_OF_32 = Coding("u4", 32, np.float32, zero_points=False)
CODINGS = [
    *(F32, F16, NNCF_4, NNCF_8, BLOCKS_OF_32),
    *(Coding("i4", 16, np.float32), Coding("i4", 0, zero_points=False), Coding("i8", 48)),
    Coding("i8", 0, np.float32, zero_points=False),
]
TOLERANCES = {"f32": 1e-5, "f16": 3e-3, "bf16": 2e-2}
# On a GPU, the first three are its own kernels.
SETTINGS = [
    *("f32", "f16", "bf16", "f32 TUNING=cpu.width=8", "f32 TUNING=cpu.width=4"),
    *("f32 FORCE_KERNELS=portable", "f16 FORCE_KERNELS=portable"),
]
QUICK = {("f32", F16), ("f32", NNCF_4), ("f32 FORCE_KERNELS=portable", BLOCKS_OF_32)}
EVERY_WAY = pytest.mark.parametrize(
    ("setting", "coding"),
    [(s, c) if (s, c) in QUICK else slow(s, c) for s in SETTINGS for c in CODINGS],
    ids=str,
)


@pytest.fixture(scope="session")
def h100(root):
    return "--profile", root / "tests" / "execution" / "h100_profile_v1.json"


@pytest.fixture
def planned(cli, tmp_path):
    def planned(case, *arguments):
        onnx.save(case[0], tmp_path / "model.onnx")
        done = cli("estimate", tmp_path / "model.onnx", "--layers", "--json", *arguments)
        return json.loads(done.stdout)["networks"][0]

    return planned


def check_with(runner, layers, outputs, setting):
    precision, *config = setting.split()
    config = dict(item.split("=", 1) for item in config)
    case, expected = layers.case(*outputs)
    check(
        runner, case, expected, TOLERANCES[precision], INFERENCE_PRECISION_HINT=precision, **config
    )


@EVERY_WAY
def test_awkward_shapes(runner, setting, coding):
    layers = Layers()
    k = 3 * 192 if coding.run else 333
    outputs = [layers.linear(layers.rows(m, k), coding, 75) for m in (1, 3, 7, 101)]
    check_with(runner, layers, outputs, setting)


@EVERY_WAY
def test_a_decoder_with_a_tied_table(runner, setting, coding):
    layers = Layers()
    table = layers.table(coding, 131, 192)
    state = layers.gated_block(layers.lookup(table, np.array([[-1]])), coding, 384)
    check_with(runner, layers, [layers.product(layers.norm(state), table)], setting)


@pytest.mark.slow
@pytest.mark.parametrize("coding", [F32, NNCF_4, Coding("i8", 0, np.float32)], ids=str)
@pytest.mark.parametrize("setting", SETTINGS)
def test_three_rows_through_layer_norms_and_biases(runner, setting, coding):
    layers = Layers()
    k = 2112 if coding.run else 2056
    state = layers.linear(layers.rows(3, 1, 128), coding, k)
    check_with(runner, layers, [layers.gated_block(state, coding, 128, centre=True)], setting)
