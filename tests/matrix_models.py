"""Products with constant matrices, in each way that models store those, beside NumPy's values."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper
from onnx_builders import make_model

LEVELS = {
    "i4": (TensorProto.INT4, -8, 8),
    "u4": (TensorProto.UINT4, 0, 16),
    "i8": (TensorProto.INT8, -128, 128),
    "u8": (TensorProto.UINT8, 0, 256),
}


class Known(NamedTuple):
    name: str
    value: np.ndarray


class Coding(NamedTuple):
    """How weights are stored. A `run` of 0 is a whole row."""

    kind: str
    run: int = 0
    scales: type = np.float16
    zero_points: bool = True

    def __str__(self):
        details = (self.run, self.scales.__name__, "zeros" if self.zero_points else "centred")
        return "-".join(map(str, (self.kind, *details))) if self.kind in LEVELS else self.kind


class Layers:
    def __init__(self):
        self.random = np.random.default_rng(0)
        self.nodes, self.weights, self.inputs, self.outputs = [], {}, {}, []

    def input(self, value):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = value
        return Known(name, value)

    def rows(self, *shape):
        return self.input(self.random.standard_normal(shape, np.float32) + np.float32(0.5))

    def constant(self, value):
        name = f"w{len(self.weights)}"
        self.weights[name] = value = np.asarray(value)
        return Known(name, value.astype(np.float64))

    def vector(self, length):
        return self.constant(self.random.uniform(0.5, 1.5, length).astype(np.float32))

    def op(self, kind, operands, value, **attributes):
        name = f"{kind}{len(self.nodes)}"
        names = [operand.name for operand in operands]
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return Known(name, value)

    def cast(self, x, dtype):
        return self.op("Cast", [x], x.value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x, *shape):
        return self.op("Reshape", [x, self.constant(shape)], x.value.reshape(shape))

    def add(self, a, b):
        return self.op("Add", [a, b], a.value + b.value)

    def multiply(self, a, b):
        return self.op("Mul", [a, b], a.value * b.value)

    def silu(self, x):
        return self.multiply(x, self.op("Sigmoid", [x], 1 / (1 + np.exp(-x.value))))

    def table(self, coding, n, k):
        """[n, k] in f32. Levels are spelt as NNCF does it."""
        if coding.kind not in LEVELS:
            noise = self.random.standard_normal((n, k)) * k**-0.5
            return self.cast(self.constant(noise.astype(f"f{int(coding.kind[1:]) // 8}")), "f4")
        onnx_type, low, high = LEVELS[coding.kind]
        runs = k // (coding.run or k)

        def levels(numbers):
            stored = numbers.astype(helper.tensor_dtype_to_np_dtype(onnx_type))
            return self.cast(self.constant(stored), coding.scales)

        steps = levels(self.random.integers(low, high, (n, runs, k // runs)))
        middle = np.array((low + high) // 2)
        spread = self.random.integers(-2, 3, (n, runs, 1)) if coding.zero_points else 0
        zeros = levels(middle + spread)
        scales = self.random.uniform(2, 4, (n, runs, 1)) * k**-0.5 / (high - low)
        centred = self.op("Sub", [steps, zeros], steps.value - zeros.value)
        weights = self.multiply(centred, self.constant(scales.astype(coding.scales)))
        return self.cast(self.reshape(weights, n, k), "f4")

    def product(self, x, table):
        weights = self.op("Transpose", [table], table.value.T)
        return self.op("MatMul", [x, weights], x.value @ weights.value)

    def linear(self, x, coding, n, bias=True):
        product = self.product(x, self.table(coding, n, x.value.shape[-1]))
        return self.add(product, self.vector(n)) if bias else product

    def lookup(self, table, indices):
        return self.op("Gather", [table, self.input(indices)], table.value[indices])

    def norm(self, x, centre=False):
        length = x.value.shape[-1]
        scale, shift = self.vector(length), self.vector(length)
        centred = x.value - centre * x.value.mean(-1, keepdims=True, dtype=np.float64)
        scaled = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 0.01) * scale.value
        if centre:
            return self.op(
                "LayerNormalization", [x, scale, shift], scaled + shift.value, epsilon=0.01
            )
        return self.op("RMSNormalization", [x, scale], scaled, epsilon=0.01)

    def gated_block(self, x, coding, width, centre=False):
        """The second half of a decoder's layer."""
        normed = self.norm(x, centre)
        gate, up = (self.linear(normed, coding, width, bias=centre) for _ in range(2))
        gated = self.multiply(self.silu(gate), up)
        return self.add(self.linear(gated, coding, x.value.shape[-1], bias=centre), x)

    def case(self, *outputs):
        """The model and its inputs, as onnx_builders.check takes them, and the right outputs."""
        names = [output.name for output in outputs]
        model = make_model(self.nodes, self.inputs, names, self.weights, opset=23)
        return (model, self.inputs), [output.value for output in outputs]
