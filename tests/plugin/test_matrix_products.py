"""Products read a matrix as the model stores it, at any number of rows, and hold it once."""

import re

import numpy as np
import onnx
import pytest
from case_runner import Failure
from decoder_models import SPELLINGS, Architecture, write
from matrix_models import Coding, Layers
from onnx_builders import Weight, check, integers, normal, one_op, slow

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


def every_way(*quick):
    ways = [(s, c) if (s, c) in quick else slow(s, c) for s in SETTINGS for c in CODINGS]
    return pytest.mark.parametrize(("setting", "coding"), ways, ids=str)


@pytest.fixture(scope="session")
def h100(root):
    return {"DEVICE_PROFILE": str(root / "tests" / "execution" / "h100_profile_v1.json")}


@pytest.fixture
def planned(ov, device, tmp_path):
    """The estimate of a case or a file."""

    def planned(model, config=None, **more):
        if isinstance(model, tuple):
            onnx.save(model[0], tmp_path / "model.onnx")
            model = tmp_path / "model.onnx"
        config = (config or {}) | more
        return ov.Core().estimate_memory(
            model, "GPU" if "DEVICE_PROFILE" in config else device, config
        )

    return planned


def check_with(runner, layers, outputs, setting):
    precision, *config = setting.split()
    config = dict(item.split("=", 1) for item in config)
    case, expected = layers.case(*outputs)
    check(
        runner, case, expected, TOLERANCES[precision], INFERENCE_PRECISION_HINT=precision, **config
    )


@every_way(("f32", NNCF_4))
def test_awkward_shapes(runner, setting, coding):
    layers = Layers()
    k = 3 * 192 if coding.run else 333
    outputs = [layers.linear(layers.rows(m, k), coding, 75) for m in (1, 3, 7, 101)]
    check_with(runner, layers, outputs, setting)


@every_way(("f32", F16), ("f32 FORCE_KERNELS=portable", BLOCKS_OF_32))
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


@pytest.fixture(params=["here", "h100", "portable"])
def target(request, h100):
    """Config that plans for each layout of a matrix."""
    return {"here": {}, "h100": h100, "portable": {"FORCE_KERNELS": "portable"}}[request.param]


def kernels_in(estimate):
    return [layer.kernel.split("@")[0] for layer in estimate.plan.layers]


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("coding", [F16, NNCF_4, slow(NNCF_8), slow(BLOCKS_OF_32)], ids=str)
def test_a_table_is_held_once_for_lookups_and_all_numbers_of_rows(
    planned, target, coding, precision
):
    layers = Layers()
    table = layers.table(coding, 1024, 512)
    stored = sum(
        w.size * (0.5 if "int4" in w.dtype.name else w.itemsize) for w in layers.weights.values()
    )
    looked_up = [layers.lookup(table, np.zeros(m, np.int64)) for m in (1, 3, 8, 40, 300)]
    case, _ = layers.case(*(layers.product(rows, table) for rows in looked_up))
    weights = planned(case, target, INFERENCE_PRECISION_HINT=precision).breakdown["weights"]
    assert weights == pytest.approx(stored, rel=0.05)


@pytest.mark.parametrize("coding", [F32, F16, NNCF_4], ids=str)
def test_a_normed_and_gated_block_is_two_launches_on_the_weights_of_many_rows(
    planned, target, coding
):
    def block(*row_counts):
        layers = Layers()
        outputs = []
        for m in row_counts:
            layers.random = np.random.default_rng(0)
            rows = layers.input(np.zeros((m, 256), np.float32))
            outputs.append(layers.gated_block(rows, coding, 512, centre=True))
        return planned(layers.case(*outputs)[0], target, INFERENCE_PRECISION_HINT="f32")

    assert ["row_gemm" in kernel for kernel in kernels_in(block(1))] == [True, True]
    assert block(1).breakdown["weights"] == block(100).breakdown["weights"]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("int4", [False, True], ids=["f16", "int4"])
def test_a_decoder_has_one_set_of_weights_and_four_products_a_layer(
    planned, tmp_path, target, spelling, int4
):
    sizes = Architecture(layers=2, width=256, hidden=512, heads=4, kv_heads=2, vocabulary=512)
    path = write(spelling, tmp_path, sizes, precision="f16", int4=int4)

    token, prompt = (planned(path, target, MAX_CONTEXT=512, PREFILL_CHUNK=n) for n in (1, 512))
    assert token.breakdown["weights"] == prompt.breakdown["weights"]
    kernels = [kernel for kernel in kernels_in(token) if re.search("gemm|product|norm", kernel)]
    assert ["row_gemm" in kernel for kernel in kernels] == [True] * (4 * sizes.layers + 1)


@pytest.mark.parametrize(("rows", "most"), [(1, 0), (256, 0), (1000, 16 << 20)])
def test_a_gpu_widens_no_more_than_a_panel(planned, h100, rows, most):
    blocks = Weight(np.zeros((16384, 64, 16), np.uint8)), Weight(np.ones(16384 * 64, np.float32))
    attributes = {"K": 2048, "N": 16384, "block_size": 32}
    case = one_op("com.microsoft.MatMulNBits", np.zeros((rows, 2048), "f"), *blocks, **attributes)
    assert planned(case, h100).breakdown["workspace"] <= most


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["f16", "f32 FORCE_KERNELS=portable"])
def test_panels_have_their_own_columns_and_residual(runner, setting):
    layers = Layers()
    residual = layers.linear(layers.rows(260, 16), F32, 1096)
    product = layers.linear(layers.rows(260, 8192), NNCF_4, 1096)
    check_with(runner, layers, [layers.add(product, residual)], setting)


def test_the_last_block_may_be_partly_filled(runner, kernels_of):
    blocks = Weight(integers(0, 256, 40, 3, 16), np.uint8), Weight(normal(40 * 3))
    zeros = Weight(integers(0, 256, 40 * 2), np.uint8)
    case = one_op(
        "com.microsoft.MatMulNBits", normal(1, 70), *blocks, zeros, K=70, N=40, block_size=32
    )
    assert "map" not in kernels_of(case)
    check(runner, case)


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["f16", "f16 FORCE_KERNELS=portable"])
def test_an_overflow_in_a_gated_product_is_an_error(runner, setting):
    layers = Layers()
    rows = layers.input(np.full((1, 192), 60000, np.float32))
    gate, up = (layers.linear(rows, NNCF_4, 192, bias=False) for _ in range(2))
    result = layers.linear(
        layers.multiply(layers.op("Tanh", [gate], np.tanh(gate.value)), up), NNCF_4, 64
    )
    with pytest.raises(Failure, match="f16"):
        check_with(runner, layers, [result], setting)


@pytest.mark.parametrize("batch", [1, slow(2)])
def test_a_slice_of_the_last_rows_moves_ahead_of_what_feeds_only_it(runner, planned, batch):
    layers = Layers()
    table = layers.table(F16, 131, 192)
    state = layers.gated_block(layers.rows(batch, 300, 192), F16, 384)
    logits = layers.product(layers.norm(state), table)
    bounds = [layers.constant([value]) for value in (-1, 300, 1)]
    last = layers.op("Slice", [logits, *bounds], logits.value[:, -1:])
    check_with(runner, layers, [last], "f32")
    assert planned(layers.case(last)[0]).breakdown["activations"] < 300 * 131
    # What another reader needs whole stays whole.
    assert planned(layers.case(last, state)[0]).breakdown["activations"] > 300 * 384


@pytest.mark.parametrize("coding", [F16, slow(NNCF_4)], ids=str)
def test_one_product_whose_halves_gate_each_other_needs_no_map(runner, planned, coding):
    layers = Layers()
    both = layers.linear(layers.norm(layers.rows(1, 192)), coding, 256, bias=coding == NNCF_4)
    gate, up = (
        layers.op("Slice", [both, *(layers.constant([i]) for i in (first, first + 128, 1))], half)
        for first, half in zip((0, 128), np.split(both.value, 2, -1), strict=True)
    )
    gated = layers.multiply(layers.silu(gate), up)
    [kernel] = kernels_in(planned(layers.case(gated)[0], INFERENCE_PRECISION_HINT="f32"))
    assert "row_gemm" in kernel
    check_with(runner, layers, [gated], "f32")


def test_an_f16_model_that_widens_around_its_norm_joins_it_too(planned, h100):
    layers = Layers()
    weights = [layers.constant(normal(256, 256).astype(np.float16) / 16) for _ in range(2)]
    state = layers.product(layers.input(np.zeros((1, 256), np.float16)), weights[0])
    normed = layers.op(
        "MeanVarianceNormalization", [layers.cast(state, "f4")], state.value, axes=[1]
    )
    case, _ = layers.case(layers.product(layers.cast(normed, "f2"), weights[1]))
    assert kernels_in(planned(case, h100)) == ["gemm_wgmma", "row_gemm_mma"]
