"""Models from ONNX Runtime's quantizers: their results, and that their weights stay small."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_builders import Weight, check, integers, make_model, normal, one_op, run_onnxruntime, slow

quantization = pytest.importorskip("onnxruntime.quantization")


def classifier():
    nodes = [
        make_node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1] * 4),
        make_node("LeakyRelu", ["c1"], ["r"]),
        make_node("Sigmoid", ["r"], ["s"]),
        make_node("Mul", ["r", "s"], ["m"]),
        make_node("Add", ["m", "c1"], ["a"]),
        make_node("Concat", ["a", "r"], ["j"], axis=1),
        make_node("AveragePool", ["j"], ["p"], kernel_shape=[2, 2]),
        make_node("GlobalAveragePool", ["p"], ["g"]),
        make_node("Flatten", ["g"], ["f"]),
        make_node("Gemm", ["f", "w2", "b2"], ["y"], transB=1),
    ]
    weights = {"w1": normal(64, 32, 3, 3) / 17, "b1": normal(64)}
    weights |= {"w2": normal(256, 128) / 11, "b2": normal(256)}
    inputs = {"x": normal(2, 32, 6, 6)}
    return make_model(nodes, inputs, ["y"], weights), inputs


def encoder():
    nodes = [
        make_node("Gather", ["table", "x"], ["e"]),
        make_node("MatMul", ["e", "w1"], ["h"]),
        make_node("LSTM", ["h", "w", "r"], ["y"], hidden_size=128),
    ]
    weights = {"table": normal(4000, 128) / 50, "w1": normal(128, 128) * 4}
    weights |= {"w": normal(1, 512, 128) / 11, "r": normal(1, 512, 128, seed=1) / 11}
    inputs = {"x": integers(0, 4000, 6, 2)}
    return make_model(nodes, inputs, ["y"], weights), inputs


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.rest = iter([inputs])

    def get_next(self):
        return next(self.rest, None)


def statically(form, **options):
    def quantize(source, target, inputs):
        quantization.quantize_static(source, target, Samples(inputs), form, **options)

    return quantize


def dynamically(weight_type, **options):
    def quantize(source, target, _):
        quantization.quantize_dynamic(source, target, weight_type=weight_type, **options)

    return quantize


FORMS, TYPES = quantization.QuantFormat, quantization.QuantType
# Without reduce_range, ONNX Runtime's own products of u8 and i8 saturate on CPUs that lack VNNI.
QUANTIZERS = {
    "qdq": (classifier, statically(FORMS.QDQ, per_channel=True)),
    "qdq table": (encoder, statically(FORMS.QDQ, op_types_to_quantize=["Gather", "MatMul"])),
    "operators": (classifier, statically(FORMS.QOperator, activation_type=TYPES.QUInt8)),
    "dynamic convolution": (classifier, dynamically(TYPES.QUInt8)),
    "dynamic": (encoder, dynamically(TYPES.QInt8, per_channel=True, reduce_range=True)),
}


def quantized(name, folder):
    make, quantize = QUANTIZERS[name]
    model, inputs = make()
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    del model.opset_import[1:]
    onnx.save(model, folder / "float.onnx")
    quantize(folder / "float.onnx", folder / "quantized.onnx", inputs)
    return folder / "quantized.onnx", inputs


@pytest.mark.parametrize("precision", ["f32", slow("f16")])
@pytest.mark.parametrize(
    "name", ["qdq", "dynamic", *map(slow, ["qdq table", "operators", "dynamic convolution"])]
)
def test_results_match(runner, tmp_path, name, precision):
    path, inputs = quantized(name, tmp_path)
    (expected,) = run_onnxruntime(onnx.load(path), inputs)
    (actual,) = runner.run(path, inputs.values(), INFERENCE_PRECISION_HINT=precision)
    assert np.linalg.norm(actual - expected) < 3e-2 * np.linalg.norm(expected)


def breakdown(cli, path):
    report = cli.json("estimate", path, "-c", "INFERENCE_PRECISION_HINT=f32")
    return report["networks"][0]["breakdown"]


@pytest.mark.parametrize("name", [name for name in QUANTIZERS if name != "qdq table"])
def test_weights_stay_compressed(cli, tmp_path, name):
    small = breakdown(cli, quantized(name, tmp_path)[0])
    assert small["weights"] <= 0.3 * breakdown(cli, tmp_path / "float.onnx")["weights"]


def test_a_quantized_table_is_not_widened_whole(cli, tmp_path):
    memory = breakdown(cli, quantized("qdq table", tmp_path)[0])
    assert memory["activations"] + memory["workspace"] < 4000 * 128


@pytest.mark.parametrize("rows", [64, 40], ids=["whole blocks", "a short block"])
def test_int4_weights_in_blocks(runner, rows):
    steps, scales = integers(-8, 8, rows, 60), normal(2, 60)
    nodes = [
        make_node("DequantizeLinear", ["q", "s"], ["w"], axis=0, block_size=32),
        make_node("MatMul", ["x", "w"], ["y"]),
    ]
    inputs = {"x": normal(3, rows)}
    model = make_model(nodes, inputs, ["y"], {"s": scales}, opset=21)
    model.graph.initializer.append(helper.make_tensor("q", TensorProto.INT4, steps.shape, steps))
    check(runner, (model, inputs), [inputs["x"] @ (steps * scales.repeat(32, 0)[:rows])])


def random_bytes(*shape):
    return Weight(integers(0, 256, *shape), np.uint8)


def n_bits_product(depth, columns, bits=4, zeros=False):
    blocks = -(-depth // 32)
    operands = [random_bytes(columns, blocks, 4 * bits), Weight(normal(columns, blocks))]
    operands += [random_bytes(columns, -(-blocks * bits // 8))] * zeros
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    return one_op("com.microsoft.MatMulNBits", normal(2, 3, depth), *operands, **attributes)


@pytest.mark.parametrize(("depth", "bits", "zeros"), [(64, 4, False), (80, 4, True), (64, 8, True)])
def test_products_of_few_bits(runner, depth, bits, zeros):
    check(runner, n_bits_product(depth, 50, bits, zeros))


def test_int4_weights_take_half_a_byte(cli, tmp_path):
    onnx.save(n_bits_product(512, 512, zeros=True)[0], tmp_path / "model.onnx")
    # With a scale and a zero point in f32 for each 32.
    assert breakdown(cli, tmp_path / "model.onnx")["weights"] <= 512 * 512 * (0.5 + 8 / 32)


@pytest.mark.parametrize("zeros", [None, random_bytes(50, 2)], ids=["centred", "zero points"])
def test_lookup_in_a_table_of_4_bits(runner, zeros):
    operands = random_bytes(50, 24), integers(0, 50, 2, 7), Weight(normal(50, 3)), zeros
    check(runner, one_op("com.microsoft.GatherBlockQuantized", *operands, block_size=16))


@pytest.mark.slow
def test_products_that_end_in_floats(runner):
    weights, scales = Weight(integers(-60, 60, 32, 96), np.int8), Weight(np.abs(normal(96)) / 300)
    bias, x = Weight(normal(96)), random_bytes(2, 5, 32).value
    scale, zero = Weight(0.01, np.float32), Weight(120, np.uint8)
    for op_type, operands, attributes in [
        ("DynamicQuantizeMatMul", [normal(2, 5, 32), weights, scales, None, bias], {}),
        ("MatMulIntegerToFloat", [x, weights, scale, scales, zero, None, bias], {}),
        ("QAttention", [x, weights, bias, scale, scales, None, zero], {"num_heads": 2}),
    ]:
        check(runner, one_op(f"com.microsoft.{op_type}", *operands, **attributes))


def test_integer_products_are_exact_in_any_precision(runner):
    a, b = np.full((2, 3000), 255, np.uint8), random_bytes(3000, 3)
    expected = a.astype(np.int32) @ b.value.astype(np.int32)
    check(runner, one_op("MatMulInteger", a, b), [expected], INFERENCE_PRECISION_HINT="f16")
