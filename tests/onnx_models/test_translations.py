"""Forms of ops that exporters write and ONNX's backend suite leaves out."""

import numpy as np
import onnx
import pytest
from case_runner import Invalid
from onnx import helper
from onnx_builders import Weight, check, integers, make_model, normal, one_op

X = normal(2, 4, 5, 6)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": 0.5}),
        ("Clip", {"min": -0.5, "max": 1.0}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 4]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0, 4.0]}),
        ("Pad", {"pads": [0, 0, 1, -1, 0, 0, 2, 3], "value": 1.5}),
        ("ReduceMean", {"axes": [1, 3], "keepdims": 0}),
        ("Slice", {"starts": [1, -4], "ends": [9, -1], "axes": [1, 3]}),
        ("Softmax", {"axis": 2}),
        ("Split", {"axis": 1, "split": [1, 3], "outputs": 2}),
        ("TopK", {"k": 2, "outputs": 2}),
        ("Unsqueeze", {"axes": [0, 3]}),
        ("Upsample", {"scales": [1.0, 1.0, 2.0, 3.0]}),
    ],
)
def test_opset_7(runner, op_type, attributes):
    check(runner, one_op(op_type, X, opset=7, **attributes))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,j...", [(2, 1, 3, 4), (4, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iji,k->kj", [(3, 2, 3), (4,)]),
    ],
)
def test_einsum(runner, equation, shapes):
    operands = [normal(*shape) for shape in shapes]
    check(runner, one_op("Einsum", *operands, equation=equation), [np.einsum(equation, *operands)])


def test_a_slice_back_to_the_largest_integer(runner):
    check(runner, one_op("Slice", X, *(Weight([n]) for n in [3, 2**63 - 1, -1, -2])))


def test_the_angle_of_the_origin_is_zero(runner):
    nodes = [helper.make_node("Div", ["y", "x"], ["q"]), helper.make_node("Atan", ["q"], ["angle"])]
    inputs = {"y": np.float32([0, 0, 1, -2]), "x": np.float32([0, 3, 0, 1])}
    check(runner, (make_model(nodes, inputs, ["angle"]), inputs), [np.arctan2(*inputs.values())])


def test_max_roi_pooling(runner):
    regions = np.array([[1, 0, 2, 9, 8], [0, 3, 3, 4, 20]], np.float32)
    check(runner, one_op("MaxRoiPool", X, regions, pooled_shape=[2, 3], spatial_scale=0.5))


def test_outputs_may_be_inputs_weights_or_repeats(runner):
    inputs, weight = {"x": X, "unused": normal(3)}, normal(2)
    nodes = [helper.make_node("Identity", ["x"], ["y"])]
    model = make_model(nodes, inputs, ["y", "x", "w", "y"], {"w": weight})
    check(runner, (model, inputs), [X, X, weight, X])


def test_the_table_and_the_scratch_of_a_transform_are_workspace(cli, tmp_path):
    signal = normal(8, 4096, 2)
    onnx.save(one_op("DFT", signal)[0], tmp_path / "model.onnx")
    memory = cli.json("estimate", tmp_path / "model.onnx")["networks"][0]["breakdown"]
    assert memory["workspace"] == 2 * signal.nbytes + signal[0].nbytes
    assert memory["activations"] == memory["weights"] == 0


@pytest.mark.slow
def test_determinants_that_need_pivots_or_are_zero(runner):
    matrices = normal(3, 4, 4)
    matrices[0, 0, 0] = 0
    matrices[1, :, 0] = 0
    check(runner, one_op("Det", matrices), [np.linalg.det(matrices.astype(float))])


def test_grouped_transposed_convolution(runner):
    attributes = {"group": 2, "strides": [2, 3], "pads": [1, 0, 0, 2], "output_padding": [1, 2]}
    weights = Weight(normal(4, 3, 3, 4)), Weight(normal(6))
    check(runner, one_op("ConvTranspose", X, *weights, **attributes))


@pytest.mark.parametrize("stored", ["int8", "float"])
def test_quantized_weights_stay_compressed(cli, tmp_path, stored):
    def weight_bytes(nodes, weights):
        nodes = [*nodes, helper.make_node("MatMul", ["x", "w"], ["y"])]
        path = tmp_path / "model.onnx"
        path.write_bytes(
            make_model(nodes, {"x": normal(8, 512)}, ["y"], weights).SerializeToString()
        )
        report = cli.json("estimate", path, "-c", "INFERENCE_PRECISION_HINT=f32")
        return report["networks"][0]["breakdown"]["weights"]

    nodes = [helper.make_node("DequantizeLinear", ["q", "s", "z"], ["w"], axis=1)]
    weights = {"s": np.abs(normal(512)), "z": np.zeros(512, np.int8)}
    if stored == "int8":
        weights["q"] = integers(-128, 128, 512, 512).astype(np.int8)
    else:
        weights["f"] = normal(512, 512)
        nodes.insert(0, helper.make_node("QuantizeLinear", ["f", "s", "z"], ["q"], axis=1))
    assert weight_bytes(nodes, weights) <= 0.3 * weight_bytes([], {"w": normal(512, 512)})


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("Conv", [Weight(normal(1, 4, 1, 1))], {"strides": [0, 0]}),
        ("MaxPool", [], {"kernel_shape": [2**62, 2]}),
        ("DepthToSpace", [], {"blocksize": 0}),
        ("Einsum", [], {"equation": "abcd->ax"}),
        ("Resize", [None, Weight([1, 1, np.nan, 2], np.float32)], {}),
        ("Split", [Weight([2**63 - 1, 3])], {"outputs": 2}),
        ("Tile", [Weight([2**62] * 4)], {}),
        ("TopK", [Weight([7])], {"outputs": 2}),
    ],
)
def test_impossible_attributes_name_their_node(runner, op_type, operands, attributes):
    model, inputs = one_op(op_type, X, *operands, **attributes)
    with pytest.raises(Invalid, match=op_type):
        runner.run(model.SerializeToString(), inputs.values())
