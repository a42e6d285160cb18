"""An f16 overflow that spoils an output is an error that names its layer, and no other is."""

import numpy as np
import pytest
from ir_text import const, layer, net, parameter, result, write
from onnx_builders import normal, run_onnxruntime, slow
from text_models import text_model

F16 = {"INFERENCE_PRECISION_HINT": "f16"}
CALM = np.abs(normal(8, 16)) + np.float32(0.1)
# With it, h has about 200,000 and 300,000 in its last row, and is negative nowhere.
WILD = CALM.copy()
WILD[7, [3, 9]] = 2000, 3000
WEIGHTS = {
    "hundred": 100 * np.eye(16),
    "eye": np.eye(16),
    "ones": np.ones(16),
    "six": 6.0,
    "most": 65504.0,
    "first": [0],
    "seventh": [7],
    "kept": (np.arange(8) < 7)[:, None],
    "weights": (np.arange(8) < 7)[:, None].astype(float),
}
NORM = "y = LayerNormalization(h, ones)"


@pytest.fixture
def load(ov, device):
    def load(nodes, x=WILD, weights=WEIGHTS, shape=None, **config):
        """Gives the network of h = 100 x and these nodes, and its outputs by ONNX Runtime."""
        onnx_model = text_model(f"h = MatMul(x, hundred) {nodes}", {"x": x}, weights)
        core = ov.Core()
        model = core.read_model(onnx_model.SerializeToString())
        if shape:
            model.reshape(shape)
        expected = run_onnxruntime(onnx_model, {"x": x})[0]
        return core.compile_model(model, device, F16 | config), expected

    return load


def assert_close(got, expected, tolerance=2e-3):
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def test_the_error_names_the_layer_the_output_and_the_remedy(ov, load):
    compiled, _ = load(NORM)
    with pytest.raises(ov.PrecisionOverflow, match="'h'.*INFERENCE_PRECISION_HINT=bf16") as caught:
        compiled(WILD)
    error = caught.value
    assert (error.layer, error.layer_type, error.output) == ("h", "MatMul", "y")

    assert_close(compiled(CALM)[0], load(NORM, CALM)[1])
    assert compiled.get_memory_plan().warnings == []
    remedied, expected = load(NORM, INFERENCE_PRECISION_HINT=error.precision)
    assert_close(remedied(WILD)[0], expected, 2e-2)


def test_a_key_turns_the_check_off(load):
    compiled, expected = load(NORM, CHECK_OVERFLOW="NO")
    got = compiled(WILD)[0]
    assert np.isnan(got[7]).all()
    assert_close(got[:7], expected[:7])


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Identity(h)",
        "y = ArgMax<axis=1>(h)",
        slow("y = Softmax(h)"),
        slow("t = Transpose(h) y = Reciprocal(t)"),
        slow("t = Transpose(h) y = Cast<to=7>(t)"),
        slow("t = Transpose(h) d = Sub(t, most) y = Sigmoid(d)"),
        slow("g = MatMul(h, hundred) y = Identity(g)"),
    ],
)
def test_an_output_that_is_wrong_is_refused_even_if_it_is_finite(ov, load, nodes):
    with pytest.raises(ov.PrecisionOverflow) as caught:
        load(nodes)[0](WILD)
    assert caught.value.layer == "h"


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Slice(h, first, seventh)",
        "t = Transpose(h) y = Min(t, most)",
        slow("t = Transpose(h) n = Neg(t) y = Relu(n)"),
        slow("t = Transpose(h) y = Tanh(t)"),
        slow("y = Where(kept, h, six)"),
        slow("y = Mul(h, weights)"),
        slow("g = MatMul(h, eye) y = Where(kept, g, six)"),
        slow("s = MatMul(h, eye) t = Transpose(weights) y = MatMul(t, s)"),
    ],
)
@pytest.mark.parametrize("fusion", ["YES", slow("NO")])
def test_an_overflow_that_the_model_clamps_or_masks_is_no_error(load, nodes, fusion):
    compiled, expected = load(nodes, ENABLE_FUSION=fusion)
    assert_close(compiled(WILD)[0], expected)


def test_a_harmless_overflow_is_not_blamed_for_a_later_one(ov, load):
    nodes = (
        "c = Min(h, most) t = Transpose(c) u = Transpose(h) m = Min(u, most) g = MatMul(c, hundred)"
    )
    with pytest.raises(ov.PrecisionOverflow) as caught:
        load(f"{nodes} r = Transpose(g) y = Add(r, m)")[0](WILD)
    assert caught.value.layer == "g"


def test_infinity_and_nan_in_an_input_are_no_overflow(load):
    x = CALM.copy()
    x[2, 2], x[5, 5] = np.nan, np.inf
    compiled, expected = load(NORM, x)
    assert_close(compiled(x)[0], expected)
    assert len(compiled.get_memory_plan().warnings) == 1


@pytest.mark.slow
@pytest.mark.parametrize("form", ["portable", "reference"])
def test_the_other_kernels(ov, load, form):
    compiled, expected = load("y = Slice(h, first, seventh)", FORCE_KERNELS=form)
    assert_close(compiled(WILD)[0], expected)
    with pytest.raises(ov.PrecisionOverflow):
        compiled(WILD[::-1])


@pytest.mark.slow
def test_an_input_that_is_too_large_for_the_product(ov, load):
    x = CALM * np.float32(1e5)
    compiled, _ = load(NORM, x, WEIGHTS | {"hundred": np.eye(16) / 100}, FORCE_KERNELS="portable")
    with pytest.raises(ov.PrecisionOverflow) as caught:
        compiled(x)
    assert caught.value.layer == "h"


def test_a_weight_that_is_too_large(ov, load):
    weights = np.zeros((16, 1 << 17))
    weights[5, 12345] = 1e5
    compiled, _ = load("y = Identity(h)", CALM / 100, {"hundred": weights})
    with pytest.raises(ov.PrecisionOverflow, match="weights") as caught:
        compiled(CALM / 100)
    assert caught.value.layer == "h"


def test_dynamic_shapes(ov, load):
    compiled, expected = load("y = Identity(h)", shape=[(1, 8), 16])
    assert_close(compiled(WILD[:7])[0], expected[:7])
    with pytest.raises(ov.PrecisionOverflow):
        compiled(WILD[5:])
    assert_close(compiled(WILD[:3])[0], expected[:3])


def test_any_partition_within_the_budget(ov, load):
    x = np.tile(CALM, (64, 1))
    whole = load("y = Identity(h)", x)[0]
    budget = whole.get_property("GPU_PEAK_MEMORY") // 2
    compiled, expected = load("y = Identity(h)", x, MEMORY_BUDGET=budget, OVER_BUDGET="ADAPT")
    assert compiled.get_memory_plan().partitions > 1
    for row in (0, len(x) - 1):
        with pytest.raises(ov.PrecisionOverflow):
            compiled(np.where(np.arange(len(x))[:, None] == row, WILD[7], x))
        assert_close(compiled(x)[0], expected)


def test_the_check_takes_no_device_memory(ov, device):
    core = ov.Core()
    nodes = f"h = MatMul(x, hundred) {NORM}"
    model = core.read_model(text_model(nodes, {"x": WILD}, WEIGHTS).SerializeToString())
    unchecked = core.estimate_memory(model, device, F16 | {"CHECK_OVERFLOW": "NO"})
    compiled = core.compile_model(model, device, F16 | {"MEMORY_BUDGET": unchecked.device_bytes})
    with pytest.raises(ov.PrecisionOverflow):
        compiled(WILD)
    assert compiled.get_property("GPU_PEAK_MEMORY") == unchecked.peak_bytes


def test_the_state_stays_as_it_was(ov, device, tmp_path):
    variable = 'variable_id="total"'
    layers = [
        parameter(0, "8,16"),
        const(1, "16,16", 1024),
        layer(2, "MatMul", inputs=[0, 1], outputs=[2], name="h"),
        layer(3, "ReadValue", f'{variable} variable_type="f32" variable_shape="8,16"', opset=6),
        layer(4, "Add", inputs=[0, 1], outputs=[2]),
        layer(5, "Assign", variable, [0], [1], opset=6),
        result(6),
    ]
    edges = [(0, 0, 2, 0), (1, 0, 2, 1), (2, 2, 4, 0), (3, 0, 4, 1), (4, 2, 5, 0), (4, 2, 6, 0)]
    path = write(tmp_path / "m.xml", net(layers, edges), np.float32(WEIGHTS["hundred"]))
    compiled = ov.Core().compile_model(path, device, F16)
    compiled(CALM)
    with pytest.raises(ov.PrecisionOverflow):
        compiled(WILD)
    assert_close(compiled(CALM)[0], 200 * CALM)


@pytest.mark.slow
def test_an_f16_model_whose_last_step_is_checked(ov, device):
    inputs, weights = {"x": np.float16(WILD)}, {"w": np.float16(WEIGHTS["hundred"])}
    model = text_model("y = MatMul(x, w)", inputs, weights).SerializeToString()
    compiled = ov.Core().compile_model(model, device, F16)
    with pytest.raises(ov.PrecisionOverflow):
        compiled(inputs)
    assert_close(compiled(np.float16(CALM))[0], 100 * CALM)
    assert compiled.get_memory_plan().warnings == []


@pytest.mark.slow
@pytest.mark.parametrize("config", [{}, {"ENABLE_CHAINS": "NO"}, {"ENABLE_WGMMA": "NO"}], ids=str)
@pytest.mark.parametrize("on_device", [False, True])
def test_a_layer_in_the_middle_of_many(ov, device, load, config, on_device):
    """On Hopper they share a launch."""
    x = CALM / 100
    nodes = "a = MatMul(h, eye) b = MatMul(a, hundred) y = MatMul(b, eye)"
    compiled, expected = load(nodes, x, **config)
    request = compiled.create_infer_request()
    if on_device:
        request.set_output_tensor(0, ov.Core().create_device_tensor(device, "f32", x.shape))
    with pytest.raises(ov.PrecisionOverflow) as caught:
        request.infer(WILD / 100)
    assert caught.value.layer == "b"
    assert_close(request.infer(x)[0], expected)
    assert compiled.get_memory_plan().warnings == []


@pytest.mark.slow
def test_a_token_that_attention_masks_may_overflow(load):
    mask = np.where(np.arange(8) < 7, 0, -np.inf)
    nodes = """k = Transpose(h) s = MatMul(ones, k) m = Add(s, mask) p = Softmax(m)
        y = MatMul(p, h)"""
    compiled, expected = load(nodes, weights=WEIGHTS | {"ones": normal(4, 16) / 400, "mask": mask})
    assert_close(compiled(WILD)[0], expected, 5e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "nodes",
    [
        "a = Conv<group=8>(r, large)",
        "a = LayerNormalization(r, gains)",
        "t = Tanh(r) v = Transpose(t) g = Transpose(v) a = Div(g, small)",
    ],
    ids=["depthwise", "norm", "map"],
)
def test_kernels_other_than_products_are_checked(ov, load, nodes):
    weights = WEIGHTS | {
        "image": [1, 8, 2, 8],
        "mixing": np.eye(8).reshape(8, 8, 1, 1),
        "large": np.full((8, 1, 1, 1), 1e4),
        "gains": np.full(8, 6e4),
        "small": np.full((2, 8), 1e-6),
    }
    around = "i = Reshape(h, image) r = Conv(i, mixing) {} y = Conv(a, mixing)"
    with pytest.raises(ov.PrecisionOverflow) as caught:
        load(around.format(nodes), CALM, weights)[0](CALM)
    assert caught.value.layer == "a"
