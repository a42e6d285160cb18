"""Seeded random ONNX graphs whose inputs have bounded shapes, and whose sizes do not simply grow.

Every tensor is [batch, rows, WIDTH]. The rows are cut, padded, joined and filtered by arithmetic on
shapes, as exporters write it. One width and few functions keep the kernels to build few.
"""

import random
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WIDTH = 8
END = 2**40


class Rows(NamedTuple):
    name: str
    length: str  # tensors with the same label have the same number of rows


class BoundedGraph:
    """Builds a model op by op. `bounds` gives each input's least and most rows."""

    def __init__(self, bounds, batch=(1, 1), seed=0):
        self.bounds, self.batch = bounds, batch
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.weights = [], {}
        self.inputs = [Rows(name, name) for name in bounds]

    def constant(self, value):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(value)
        return name

    def op(self, kind, *operands, **attributes):
        """An operand is a tensor, a name, or a list of integers."""
        names = [
            self.constant(np.int64(x)) if isinstance(x, list) else getattr(x, "name", x)
            for x in operands
        ]
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def resized(self, kind, *operands, **attributes):
        name = self.op(kind, *operands, **attributes)
        return Rows(name, name)

    def alike(self, kind, x, *operands, **attributes):
        return Rows(self.op(kind, x, *operands, **attributes), x.length)

    def length(self, x):
        return self.op("Shape", x, start=1, end=2)

    def linear(self, x):
        weights = self.numbers.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5
        return self.alike("MatMul", x, self.constant(weights))

    def cut(self, x, start, end):
        return self.resized("Slice", x, start, end, [1])

    def padded(self, x, multiple):
        missing = self.op("Mod", self.op("Neg", self.length(x)), [multiple])
        return self.resized("Pad", x, self.op("Concat", [0] * 4, missing, [0], axis=0))

    def remainder(self, x, multiple):
        """The rows after the last whole multiple, with no remainder in the arithmetic."""
        whole = self.op("Mul", self.op("Div", self.length(x), [multiple]), [multiple])
        return self.cut(x, whole, [END])

    def after(self, x, other):
        return self.cut(x, self.length(other), [END])

    def tent(self, x, end):
        """Rises with the rows of x to half of `end`, and then falls."""
        return self.cut(x, [0], self.op("Max", self.op("Sub", [end], self.length(x)), [0]))

    def joined(self, *parts):
        return self.resized("Concat", *parts, axis=1)

    def mixed(self, x, other):
        """Through a matrix of the rows of one by those of the other."""
        scores = self.op("MatMul", x, self.op("Transpose", other, perm=[0, 2, 1]))
        scaled = self.op("Mul", scores, self.constant(np.float32(1 / 128)))
        return Rows(self.op("MatMul", self.op("Relu", scaled), other), x.length)

    def spectrum(self, x):
        """Along the rows, of which there must be some."""
        pairs = self.op("Reshape", x, [0, 0, WIDTH // 2, 2])
        transformed = self.op("Reshape", self.op("DFT", pairs, axis=1), [0, 0, WIDTH])
        return Rows(self.op("Mul", transformed, self.constant(np.float32(1 / 16))), x.length)

    def filtered(self, x, source):
        """A size from data: the rows at which an input starts with a positive number."""
        firsts = self.op("Gather", self.op("Gather", source, [0], axis=0), [0], axis=2)
        keep = self.op("Greater", self.op("Reshape", firsts, [-1]), self.constant(np.float32(0)))
        return self.resized("Compress", x, keep, axis=1)

    def branch(self, condition, then, otherwise):
        """`then` and `otherwise` add the nodes of a branch, and give its result."""
        bodies = []
        for make in (then, otherwise):
            first = len(self.nodes)
            result = helper.make_empty_tensor_value_info(make().name)
            bodies.append(helper.make_graph(self.nodes[first:], "branch", [], [result]))
            # Placeholders keep later names apart from those in the branch.
            self.nodes[first:] = [None] * (len(self.nodes) - first)
        return self.resized("If", condition, then_branch=bodies[0], else_branch=bodies[1])

    def model(self, *outputs):
        graph = helper.make_graph(
            [node for node in self.nodes if node],
            "bounded",
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", name, WIDTH])
                for name in self.bounds
            ],
            [helper.make_empty_tensor_value_info(output.name) for output in outputs],
            [numpy_helper.from_array(value, name) for name, value in self.weights.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)

    def shapes(self):
        """As Model.reshape takes them."""
        batch = "{}..{}".format(*self.batch)
        return {name: f"{batch},{low}..{high},{WIDTH}" for name, (low, high) in self.bounds.items()}

    def feed(self, *rows, batch=1):
        return {
            name: self.numbers.standard_normal((batch, count, WIDTH), np.float32)
            for name, count in zip(self.bounds, rows, strict=True)
        }


class RandomBoundedGraph(BoundedGraph):
    def __init__(self, seed):
        self.choices = pick = random.Random(seed)
        bounds = {
            name: (pick.choice([0, 1, 1, 5]), pick.choice([24, 64, 100, 129, 530]))
            for name in "abc"[: pick.choice([1, 2, 2, 3])]
        }
        super().__init__(bounds, (1, pick.choice([1, 3])), seed)
        self.tensors = list(self.inputs)

    def grow(self, steps):
        for _ in range(steps):
            back = min(int(self.choices.expovariate(0.8)), len(self.tensors) - 1)
            self.tensors.append(self.step(self.tensors[-1 - back]))
        read = {name for node in self.nodes for name in node.input}
        ends = [x for x in self.tensors[len(self.inputs) :] if x.name not in read]
        return self.model(*map(self.linear, ends))

    def step(self, x):
        pick = self.choices.choice
        other = pick(self.tensors)
        twin = pick([tensor for tensor in self.tensors if tensor.length == x.length])
        source = next((each for each in self.inputs if each.length == x.length), None)
        makers = [
            lambda: self.linear(x),
            lambda: self.alike("Add", self.linear(x), twin),
            lambda: self.padded(x, pick([8, 20, 64])),
            lambda: self.remainder(x, pick([7, 16, 50])),
            lambda: self.after(x, other),
            lambda: self.tent(x, pick([30, 90])),
            lambda: self.joined(self.linear(x), other),
            lambda: self.mixed(x, other),
            lambda: self.spectrum(self.joined(x, self.padded_to_one(x))),
            lambda: self.filtered(x, source) if source else self.linear(x),
        ]
        return pick(makers)()

    def padded_to_one(self, x):
        """One row, even if x has none."""
        return self.cut(self.resized("Pad", x, [0, 0, 0, 0, 1, 0]), [0], [1])

    def random_feed(self):
        """Ends of the bounds and their neighbours are likelier than the rest."""
        pick = self.choices
        rows = [
            pick.choice(
                [low, low + 1, high, high - pick.randint(1, 9), *[pick.randint(low, high)] * 3]
            )
            for low, high in self.bounds.values()
        ]
        return self.feed(*rows, batch=pick.randint(*self.batch))
