"""Small ONNX models for the tests of the command and of the Python package."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def port(name, shape, dtype=np.float32):
    """An extent that is a string is dynamic."""
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def save(path, nodes, inputs, outputs, weights=None, name=None):
    tensors = [numpy_helper.from_array(value, key) for key, value in (weights or {}).items()]
    graph = helper.make_graph(nodes, name or path.stem, inputs, outputs, tensors)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path


def identity(folder, shape, dtype=np.float32, input_name="x"):
    """y = x."""
    nodes = [helper.make_node("Identity", [input_name], ["y"])]
    inputs = [port(input_name, shape, dtype)]
    return save(folder / "identity.onnx", nodes, inputs, [port("y", shape, dtype)])


def sum_and_difference(folder, shape):
    """sum = a + b, difference = a - b."""
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"]),
        helper.make_node("Sub", ["a", "b"], ["difference"]),
    ]
    inputs = [port("a", shape), port("b", shape)]
    outputs = [port("sum", shape), port("difference", shape)]
    return save(folder / "pair.onnx", nodes, inputs, outputs)


def dense(path, width, rows=1, layer_name="layer", name=None):
    """y = relu(x W) W, with W the identity matrix: so relu(x), at a known size of weights."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], [layer_name], layer_name),
        helper.make_node("Relu", [layer_name], ["hidden"], layer_name + " relu"),
        helper.make_node("MatMul", ["hidden", "w"], ["y"], "last"),
    ]
    ports = [port("x", [rows, width])], [port("y", [rows, width])]
    return save(path, nodes, *ports, {"w": np.eye(width, dtype=np.float32)}, name)


def embedder(folder):
    """Looks up a sequence of any length in a table, projects it, and takes the mean."""
    random = np.random.default_rng(0)
    weights = {
        "table": random.normal(size=(100, 32)).astype(np.float32),
        "projection": random.normal(size=(32, 16)).astype(np.float32) / 8,
    }
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["tokens"]),
        helper.make_node("MatMul", ["tokens", "projection"], ["projected"]),
        helper.make_node("Tanh", ["projected"], ["token_embeddings"]),
        helper.make_node("ReduceMean", ["token_embeddings"], ["embedding"], axes=[1], keepdims=0),
    ]
    inputs = [port("input_ids", ["batch", "length"], np.int64)]
    outputs = [port("token_embeddings", ["batch", "length", 16]), port("embedding", ["batch", 16])]
    return save(folder / "embedder.onnx", nodes, inputs, outputs, weights)


def image_classifier(path):
    """Ten scores for a 224x224 colour image, from two convolutions."""
    random = np.random.default_rng(0)
    shapes = {"first": (16, 3, 3, 3), "second": (10, 16, 3, 3)}
    weights = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    nodes = [
        helper.make_node("Conv", ["input", "first"], ["edges"], strides=[2, 2], pads=[1] * 4),
        helper.make_node("Relu", ["edges"], ["features"]),
        helper.make_node("Conv", ["features", "second"], ["maps"], strides=[4, 4]),
        helper.make_node("ReduceMean", ["maps"], ["scores"], axes=[2, 3], keepdims=0),
    ]
    return save(path, nodes, [port("input", [1, 3, 224, 224])], [port("scores", [1, 10])], weights)


def denoiser(path):
    """Two 3x3 convolutions, on an image of any size."""
    numbers = np.random.default_rng(0)
    weights = {"a": (8, 3, 3, 3), "b": (3, 8, 3, 3)}
    weights = {name: numbers.normal(0, 0.1, shape).astype("f") for name, shape in weights.items()}
    nodes = [
        helper.make_node("Conv", ["image", "a"], ["features"], pads=[1] * 4),
        helper.make_node("Conv", ["features", "b"], ["clean"], pads=[1] * 4),
    ]
    shape = [1, 3, "height", "width"]
    return save(path, nodes, [port("image", shape)], [port("clean", shape)], weights)
