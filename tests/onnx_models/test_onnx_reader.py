"""What an ONNX file can hold besides plain nodes, and what a damaged or hostile one does."""

import numpy as np
import onnx
import pytest
from case_runner import Invalid, Unsupported
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_builders import check, make_model, normal, one_op

X = {"x": normal(2, 3)}
WEIGHT = normal(2, 3, seed=1)


def add_weight():
    return make_model([make_node("Add", ["x", "w"], ["y"])], X, ["y"], {"w": WEIGHT})


def refuses(runner, model, match, error=Invalid):
    with pytest.raises(error, match=match):
        runner.run(model.SerializeToString(), X.values())


def save_external(path, location, **entries):
    """Saves add_weight() with its weight said to be elsewhere."""
    model = add_weight()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": location} | entries).items():
        weight.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_in_a_subfolder_at_an_odd_offset(runner, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(b"odd" + WEIGHT.tobytes())
    model = save_external(tmp_path / "m.onnx", "./data/w.bin", offset=3, length=24)
    np.testing.assert_array_equal(runner.run(model, X.values())[0], X["x"] + WEIGHT)


def test_a_symlinked_hugging_face_cache_loads(runner, tmp_path):
    save_external(tmp_path / "blobs/1f", "model.onnx_data")
    (tmp_path / "blobs/2e").write_bytes(WEIGHT.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1f")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2e")
    result = runner.run(snapshot / "model.onnx", X.values())[0]
    np.testing.assert_array_equal(result, X["x"] + WEIGHT)


@pytest.mark.parametrize("location", ["../w.bin", "a/../../w.bin", "{root}/w.bin", "w\0.bin", ""])
def test_external_data_must_be_inside_the_folder(runner, tmp_path, location):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    model = save_external(tmp_path / "model/m.onnx", location.format(root=tmp_path))
    with pytest.raises(Invalid, match="not inside the model's folder"):
        runner.run(model, X.values())


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("absent.bin", {}, "Cannot open the external data file"),
        ("w.bin", {"offset": 1}, "too short"),
        ("w.bin", {"offset": 2**64 - 8}, "too short"),
        ("w.bin", {"offset": -4}, "for an offset or a length"),
        ("w.bin", {"length": 20}, "takes 24 bytes"),
    ],
)
def test_bad_external_data(runner, tmp_path, location, entries, message):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    with pytest.raises(Invalid, match=message):
        runner.run(save_external(tmp_path / "m.onnx", location, **entries), X.values())


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_tensors_in_typed_fields(runner, dtype):
    values = np.array([-3, 0, 100]).astype(dtype)
    tensor = helper.make_tensor("t", helper.np_dtype_to_tensor_dtype(values.dtype), [3], values)
    check(runner, one_op("Constant", value=tensor), [values])


def test_every_truncation_is_refused(runner):
    model = add_weight()
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for size in range(len(whole)):
        with pytest.raises(Invalid):
            runner.run(whole[:size], X.values())


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ([2, 4], "takes 32 bytes"),
        ([-2, -3], "negative"),
        ([2**62, 4], "too large"),
        ([1] * 99, "rank"),
    ],
)
def test_a_shape_that_belies_the_data(runner, dims, message):
    model = add_weight()
    model.graph.initializer[0].dims[:] = dims
    refuses(runner, model, message)


def test_nodes_out_of_order_are_sorted(runner):
    nodes = [make_node("Add", ["n", "w"], ["y"]), make_node("Neg", ["x"], ["n"])]
    check(runner, (make_model(nodes, X, ["y"], {"w": WEIGHT}), X), [WEIGHT - X["x"]])


@pytest.mark.parametrize(
    ("edges", "message"),
    [(["ay", "ya"], "cycle"), (["ay"], "nothing produces it"), (["xy", "xy"], "defined twice")],
)
def test_broken_graphs(runner, edges, message):
    nodes = [make_node("Neg", [source], [target]) for source, target in edges]
    refuses(runner, make_model(nodes, X, ["y"]), message)


def test_all_unsupported_ops_are_listed(runner):
    nodes = [make_node("Frob", ["x"], ["a"], domain="local"), make_node("Bernoulli", ["a"], ["y"])]
    refuses(runner, make_model(nodes, X, ["y"]), "Bernoulli, local.Frob", Unsupported)


def test_an_opset_from_the_future_is_refused(runner):
    refuses(runner, one_op("Neg", X["x"], opset=99)[0], "opset 99", Unsupported)


def function(name, nodes, **options):
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, **options)


def call(name, source, target, **attributes):
    return make_node(name, [source], [target], domain="local", **attributes)


def referring(node, name, to):
    node.attribute.add(name=name, ref_attr_name=to, type=onnx.AttributeProto.FLOAT)
    return node


def test_functions_pass_attributes_on(runner):
    leak = referring(make_node("LeakyRelu", ["a"], ["b"]), "alpha", "slope")
    inner = function("Inner", [leak], attribute_protos=[helper.make_attribute("slope", 0.5)])
    steps = [referring(call("Inner", "a", "t"), "slope", "first"), call("Inner", "t", "b")]
    outer = function("Outer", steps, attributes=["first"])
    model = make_model([call("Outer", "x", "y", first=3.0)], X, ["y"], functions=[inner, outer])
    check(runner, (model, X), [np.where(X["x"] < 0, X["x"] * 1.5, X["x"])])


def test_a_recursive_function_is_refused(runner):
    functions = [function("F", [call("F", "a", "b")])]
    refuses(
        runner, make_model([call("F", "x", "y")], X, ["y"], functions=functions), "calls itself"
    )


def test_functions_that_expand_exponentially_are_refused(runner):
    functions = [function("F0", [make_node("Neg", ["a"], ["b"])])]
    for level in range(1, 30):
        below = f"F{level - 1}"
        functions.append(function(f"F{level}", [call(below, "a", "t"), call(below, "t", "b")]))
    refuses(runner, make_model([call("F29", "x", "y")], X, ["y"], functions=functions), "expand")


def test_an_attribute_cannot_be_multiplied_without_limit(runner):
    copies = [make_node("Neg", ["a"], [f"t{i}" if i else "b"]) for i in range(1000)]
    functions = [function("F", [referring(node, "unused", "big") for node in copies])]
    model = make_model([call("F", "x", "y", big="x" * 10**6)], X, ["y"], functions=functions)
    refuses(runner, model, "expand")


def test_deep_nesting_is_refused(runner):
    # As bytes, since protobuf has a limit of its own.
    def field(number, payload):
        size = len(payload)
        return (
            bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + payload
        )

    graph = b""
    for _ in range(5000):
        attribute = field(1, b"then_branch") + field(6, graph)
        graph = field(1, field(4, b"If") + field(5, attribute))
    with pytest.raises(Invalid, match="nested deeper than the limit"):
        runner.run(field(7, graph) + field(8, b"\x10\x14"), [])


def test_no_name_reaches_a_kernel_or_an_error_as_it_is(runner):
    name = '*/ "\n#error \x1b[2J'
    inputs = {name: X["x"]}
    nodes = [make_node("Add", [name, name + "w"], [name + "y"], name)]
    model = make_model(nodes, inputs, [name + "y"], {name + "w": WEIGHT})
    check(runner, (model, inputs), [X["x"] + WEIGHT])
    model.graph.initializer[0].dims[:] = [3, 2]
    with pytest.raises(Invalid, match="#error") as caught:
        runner.run(model.SerializeToString(), inputs.values())
    assert "\x1b" not in str(caught.value)
