"""Small ONNX models whose shapes are awkward for tiled kernels, and helpers to run them."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class Model:
    """Builds a graph of independent pieces, with seeded random inputs and weights."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.inputs, self.weights, self.nodes, self.outputs = {}, [], [], []

    def noise(self, shape, scale=1.0):
        return (scale * self.random.standard_normal(shape)).astype(np.float32)

    def input(self, value):
        name = f"input{len(self.inputs)}"
        self.inputs[name] = value if isinstance(value, np.ndarray) else self.noise(value)
        return name

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, kind, *operands, **attributes):
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, operands, [name], name, **attributes))
        return name

    def output(self, name):
        # A layer that writes a model's output stays in the model's type, so one more follows it.
        self.outputs.append(self.op("CumSum", name, self.constant(np.int64(0))))

    def product(self, m, n, k, batch=(), constant=True):
        """With a bias, a residual and an activation."""
        weights = self.noise((*batch, k, n), k**-0.5)
        second = self.constant(weights) if constant else self.input(weights)
        first = self.input((*batch, m, k))
        residual = self.op("MatMul", first, self.constant(self.noise((k, n), k**-0.5)))
        biased = self.op("Add", self.op("MatMul", first, second), self.constant(self.noise(n)))
        self.output(self.op("Relu", self.op("Add", biased, residual)))

    def convolution(self, image, filters, kernel, group=1, **attributes):
        shape = (filters, image[1] // group, *kernel)
        weights = self.constant(self.noise(shape, np.prod(shape[1:]) ** -0.5))
        bias = self.constant(self.noise(filters))
        self.output(self.op("Conv", self.input(image), weights, bias, group=group, **attributes))

    def attention(self, batch, heads, queries, keys, size, mask=None):
        def split(tokens, order):
            return self.op("Transpose", self.input((batch, tokens, heads, size)), perm=order)

        scores = self.op("MatMul", split(queries, [0, 2, 1, 3]), split(keys, [0, 2, 3, 1]))
        scores = self.op("Mul", scores, self.constant(np.float32(size**-0.5)))
        if mask is not None:
            scores = self.op("Add", scores, self.input(mask))
        weights = self.op("Softmax", scores, axis=-1)
        self.output(self.op("MatMul", weights, split(keys, [0, 2, 1, 3])))

    def save(self, path):
        def port(name, shape, dtype=np.float32):
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            return helper.make_tensor_value_info(name, kind, shape)

        inputs = [port(name, value.shape, value.dtype) for name, value in self.inputs.items()]
        outputs = [port(name, None) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "awkward", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        self.path = path
        return self

    def expected(self):
        session = onnxruntime.InferenceSession(self.path, providers=["CPUExecutionProvider"])
        return session.run(None, self.inputs)


class Layers(Model):
    """Layers that take a tensor and give the next."""

    def dense(self, x, k, n, offset=0):
        product = self.op("MatMul", x, self.constant(self.noise((k, n), k**-0.5)))
        return self.op("Add", product, self.constant(self.noise(n) + offset))

    def conv(self, x, channels, filters, kernel, group=1, **attributes):
        shape = (filters, channels // group, *kernel)
        weights = self.constant(self.noise(shape, np.prod(shape[1:]) ** -0.5))
        bias = self.constant(self.noise(filters))
        return self.op("Conv", x, weights, bias, group=group, **attributes)

    def norm(self, x, length):
        scale, shift = (self.constant(self.noise(length)) for _ in range(2))
        return self.op("LayerNormalization", x, scale, shift)

    def rms_norm(self, x, length):
        mean = self.op("ReduceMean", self.op("Mul", x, x), axes=[-1])
        root = self.op("Sqrt", self.op("Add", mean, self.constant(np.float32(1e-6))))
        return self.op("Mul", self.op("Div", x, root), self.constant(self.noise(length)))

    def self_attention(self, x, heads, size, mask=None):
        def split(order):
            shape = self.constant(np.array([0, 0, heads, size]))
            part = self.op("Reshape", self.dense(x, heads * size, heads * size), shape)
            return self.op("Transpose", part, perm=order)

        scores = self.op("MatMul", split([0, 2, 1, 3]), split([0, 2, 3, 1]))
        scores = self.op("Mul", scores, self.constant(np.float32(0.2 * size**-0.5)))
        if mask is not None:
            scores = self.op("Add", scores, mask)
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), split([0, 2, 1, 3]))
        merged = self.op("Transpose", mixed, perm=[0, 2, 1, 3])
        return self.op("Reshape", merged, self.constant(np.array([0, 0, -1])))


def assert_close(outputs, expected, tolerance):
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        assert np.linalg.norm(got - want) < tolerance * np.linalg.norm(want), f"output {index}"


def check_on_device(cli, model, expected, precision, config):
    """The outputs are right, no kernel gave way to its fallback, and the estimate is exact."""
    tolerance = {"f32": 1e-5, "f16": 3e-3, "bf16": 2.4e-2}[precision]
    config = config | {"INFERENCE_PRECISION_HINT": precision}
    assert_close(cli.run(model.path, model.inputs, **config), expected, tolerance)
    measured = cli.json("bench", model.path, "-niter", 1, *config_flags(config))
    assert measured["networks"][0]["plan"]["warnings"] == []
    estimate = cli.json("estimate", model.path, *config_flags(config))
    assert estimate["device"]["peak_bytes"] == measured["device"]["peak_bytes"]


def known_tiles(root, kernels):
    """(kernel, sizes) for each of these kernels' rows in the plugin's table."""
    table = json.loads((root / "plugin" / "tuning" / "tiles.json").read_text())
    return [(kernel, row["sizes"]) for kernel in kernels for row in table[kernel]]


def tuning_text(kernel, sizes):
    return ",".join(f"{kernel}.{name}={value}" for name, value in sizes.items())


def config_flags(config):
    return [word for key, value in config.items() for word in ("-c", f"{key}={value}")]


def kernels_of(report):
    """The kernel of each launch, in a report made with --layers."""
    return [layer["kernel"] for layer in report["networks"][0]["plan"]["layers"]]
