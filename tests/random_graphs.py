"""Seeded random ONNX graphs that mix products, views, joins and elementwise ops.

The elementwise vocabulary is small on purpose: each new expression is another kernel to build,
and what these graphs are for is the passes, the layouts and the reuse of memory.
"""

import math
import random
from typing import NamedTuple

import numpy as np
import pytest
from onnx import helper
from onnx_builders import make_model

LARGEST = 20_000  # elements in a tensor


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]


class Graph:
    """Builds a model op by op, from one input `x`. The caller works out the shapes."""

    def __init__(self, shape, seed=0):
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs = [], {}, {}
        self.x = self.input("x", shape)

    def input(self, name, shape):
        self.inputs[name] = self.numbers.standard_normal(shape).astype(np.float32)
        return Tensor(name, tuple(shape))

    def constant(self, value, dtype=None):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(value, dtype)
        return Tensor(name, self.weights[name].shape)

    def noise(self, *shape, scale=1.0):
        return self.constant(scale * self.numbers.standard_normal(shape), np.float32)

    def op(self, kind, *operands, shape=None, **attributes):
        """The result has the first operand's shape, unless another is given."""
        name = f"{kind}{len(self.nodes)}"
        names = [operand.name for operand in operands]
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return Tensor(name, operands[0].shape if shape is None else tuple(shape))

    def reshape(self, x, *shape):
        return self.op("Reshape", x, self.constant(shape, np.int64), shape=shape)

    def transpose(self, x, *order):
        return self.op("Transpose", x, perm=order, shape=[x.shape[axis] for axis in order])

    def slice(self, x, axis, part):
        kept = range(x.shape[axis])[part]
        stop = kept.stop if kept.stop >= 0 else -(2**40)
        bounds = [self.constant([value], np.int64) for value in (kept.start, stop, axis, kept.step)]
        return self.op("Slice", x, *bounds, shape=replaced(x.shape, axis, len(kept)))

    def concat(self, axis, *parts):
        total = sum(part.shape[axis] for part in parts)
        return self.op("Concat", *parts, axis=axis, shape=replaced(parts[0].shape, axis, total))

    def matmul(self, a, b):
        return self.op("MatMul", a, b, shape=(*a.shape[:-1], b.shape[-1]))

    def linear(self, x, columns):
        product = self.matmul(x, self.noise(x.shape[-1], columns, scale=x.shape[-1] ** -0.5))
        return self.op("Add", product, self.noise(columns))

    def conv(self, x, filters, kernel=1, stride=1, group=1):
        """Padded to keep the size, before the stride."""
        shape = (filters, x.shape[1] // group, kernel, kernel)
        weights = self.noise(*shape, scale=math.prod(shape[1:]) ** -0.5)
        result = (x.shape[0], filters, *(-(-extent // stride) for extent in x.shape[2:]))
        window = {"pads": [kernel // 2] * 4, "strides": [stride] * 2, "group": group}
        return self.op("Conv", x, weights, self.noise(filters), shape=result, **window)

    def layer_norm(self, x):
        scale, bias = self.noise(x.shape[-1]), self.noise(x.shape[-1])
        return self.op("LayerNormalization", x, scale, bias, epsilon=0.1)

    def attention(self, q, k, v):
        *leading, tokens, size = range(len(k.shape))
        scores = self.matmul(q, self.transpose(k, *leading, size, tokens))
        scaled = self.op("Mul", scores, self.constant(k.shape[-1] ** -0.5, np.float32))
        return self.matmul(self.op("Softmax", scaled, axis=-1), v)

    def case(self, *outputs):
        """The model and its inputs, as onnx_builders.check takes them."""
        names = [output.name for output in outputs]
        return make_model(self.nodes, self.inputs, names, self.weights, opset=17), self.inputs


def replaced(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])


class RandomGraph(Graph):
    """Each `add_` method may give None, where it does not suit the tensor."""

    def __init__(self, seed, batch, keeps_rows):
        self.choices = random.Random(seed)
        pick = self.choices.choice
        super().__init__((batch, pick([3, 8, 16]), pick([4, 5, 6]), pick([4, 6, 8])), seed)
        self.fixed_axes = 1 if keeps_rows else 0
        self.tensors = [self.x]

    def grow(self, steps):
        makers = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        while len(self.tensors) <= steps:
            back = min(int(self.choices.expovariate(1.2)), len(self.tensors) - 1)
            x = self.tensors[-1 - back]
            may_grow = math.prod(x.shape) < LARGEST
            result = self.choices.choice(makers)(x if may_grow else self.x)
            self.tensors += [result] if result else []
        read = {name for node in self.nodes for name in node.input}
        ends = [tensor for tensor in self.tensors[1:] if tensor.name not in read]
        return self.case(*dict.fromkeys([*ends, self.choices.choice(self.tensors[1:])]))

    def axis(self, x):
        return self.choices.randrange(self.fixed_axes, len(x.shape))

    def like(self, x):
        return self.choices.choice([tensor for tensor in self.tensors if tensor.shape == x.shape])

    def add_relu(self, x):
        return self.op("Relu", x)

    def add_sum(self, x):
        return self.op("Add", x, self.like(x))

    def add_scale(self, x):
        axis = self.axis(x)
        return self.op("Mul", x, self.noise(x.shape[axis], *[1] * (len(x.shape) - axis - 1)))

    def add_linear(self, x):
        return self.linear(x, self.choices.choice([8, 12, 16]))

    def add_residual_linear(self, x):
        return self.op("Add", self.linear(x, x.shape[-1]), self.like(x))

    def add_conv(self, x):
        pick = self.choices.choice
        if len(x.shape) == 4:
            return self.conv(x, pick([8, 16, x.shape[1]]), pick([1, 3]), pick([1, 1, 2]))

    def add_depthwise(self, x):
        if len(x.shape) == 4:
            return self.conv(x, x.shape[1], 3, group=x.shape[1])

    def add_inception(self, x):
        if len(x.shape) == 4:
            parts = [self.conv(x, 8), self.op("Relu", self.conv(x, 16, 3)), x]
            self.choices.shuffle(parts)
            return self.concat(1, *parts)

    def add_dense_block(self, x):
        if len(x.shape) == 4:
            first = self.conv(x, 8)
            second = self.conv(self.op("Relu", self.concat(1, x, first)), 8, 3)
            return self.concat(1, x, first, second)

    def add_pool(self, x):
        if len(x.shape) == 4:
            return self.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)

    def add_transpose(self, x):
        moved = range(self.fixed_axes, len(x.shape))
        return self.transpose(x, *range(self.fixed_axes), *self.choices.sample(moved, len(moved)))

    def add_reshape(self, x):
        left = math.prod(x.shape[self.fixed_axes :])
        shape = list(x.shape[: self.fixed_axes])
        for _ in range(self.choices.randint(1, 3)):
            divisors = [d for d in range(1, 17) if left % d == 0]
            shape.append(self.choices.choice(divisors))
            left //= shape[-1]
        return self.reshape(x, *shape, left)

    def add_shuffle(self, x):
        shuffled = self.add_transpose(self.add_reshape(self.add_transpose(x)))
        return self.reshape(shuffled, *x.shape)

    def add_shuffled_rows(self, x):
        """A product between two shuffles of its rows."""
        if len(x.shape) == 4:
            n, c, h, w = x.shape
            product = self.linear(self.reshape(self.transpose(x, 2, 0, 1, 3), -1, w), 8)
            return self.transpose(self.reshape(product, h, n, c, 8), 1, 2, 0, 3)

    def add_slice(self, x):
        part = self.choices.choice([slice(1, None), slice(None, None, 2), slice(None, None, -1)])
        axis = self.axis(x)
        return self.slice(x, axis, part) if x.shape[axis] > 1 else None

    def add_concat(self, x):
        return self.concat(self.axis(x), x, self.like(x))

    def add_mean(self, x):
        """Added, since subtracting it may leave nothing but rounding errors."""
        return self.op("Add", x, self.op("ReduceMean", x, axes=[self.axis(x)]))

    def add_norm(self, x):
        return self.layer_norm(x)

    def add_softmax(self, x):
        return self.op("Softmax", x, axis=self.axis(x))

    def add_attention(self, x):
        if 3 <= len(x.shape) <= 4 and x.shape[-2] < 100:
            return self.attention(*(self.linear(x, 8) for _ in range(3)))


def random_graph(seed, steps=12, batch=2, keeps_rows=False):
    """A model and its inputs. With `keeps_rows`, no row of the batch depends on another."""
    return RandomGraph(seed, batch, keeps_rows).grow(steps)


def seeds(quick, thorough):
    """Test parameters: the first `quick` seeds, and more among the slow tests."""
    slow = (pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, thorough))
    return [*range(quick), *slow]
