"""Random graphs of large, tiny and whole numbers, in f16, either match f32 or throw.

A graph is a trunk of products, and a tail of what models do to their results. Beside the exact
values it keeps a few copies in which the trunk is disturbed as f16 rounds it. How far those drift
apart is all the error that the graph may have.
"""

import random
from typing import NamedTuple

import numpy as np
import pytest
from random_graphs import seeds
from text_models import text_model

SHAPE = (8, 16)
COPIES = 9
ROUNDING = 2.0**-11
LARGEST = 65504


class Value(NamedTuple):
    name: str
    copies: np.ndarray  # the first is exact


class HardGraph:
    def __init__(self, seed):
        self.pick = random.Random(seed).choice
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights = [], {}, {}
        self.peaks = {}  # of each node's result and operands
        x = self.product(self.given(self.inputs, self.noise(self.pick([0.1, 1, 30, 3e3, 1e5]))))
        for _ in range(self.pick([0, 1, 2])):
            x = self.product(self.disturbed(self.pick([self.relu, self.norm, self.rescale])(x)))
        tails = [getattr(self, name) for name in dir(self) if name.startswith("tail_")]
        for _ in range(self.pick([1, 2])):
            x = self.pick(tails)(x)
        self.result = self.op("Identity", lambda a: a, x, name="y")

    def noise(self, scale, shape=SHAPE):
        return scale * self.numbers.standard_normal(shape)

    def given(self, table, array):
        name = f"given{len(self.inputs) + len(self.weights)}"
        table[name] = np.asarray(array, np.float32 if np.asarray(array).dtype == float else None)
        return Value(name, table[name].astype(float)[None])

    def either(self, array):
        return self.given(self.pick([self.inputs, self.weights]), array)

    def op(self, kind, compute, *operands, name=None):
        name = name or f"node{len(self.nodes)}"
        self.nodes.append(f"{name} = {kind}({', '.join(each.name for each in operands)})")
        copies = np.array(
            [compute(*(o.copies[i % len(o.copies)] for o in operands)) for i in range(COPIES)]
        )
        return Value(name, copies)

    def disturbed(self, x):
        copies = np.broadcast_to(x.copies, (COPIES, *x.copies.shape[1:]))
        errors = self.numbers.choice([-ROUNDING, ROUNDING], copies.shape)
        errors[0] = 0
        self.peaks[x.name] = np.abs(copies[0]).max()
        return Value(x.name, copies * (1 + errors))

    def product(self, x):
        # Activations below the normal range of f16 lose digits, and nothing tells of that.
        size = np.abs(x.copies[0]).mean()
        scale = self.pick([s for s in (1e-7, 1e-3, 0.25, 0.25, 30, 1e5) if s * size > 0.01])
        weights = self.given(self.weights, self.noise(scale, (SHAPE[1], SHAPE[1])))
        y = self.disturbed(self.op("MatMul", np.matmul, self.disturbed(x), self.disturbed(weights)))
        self.peaks[y.name] = max(self.peaks[each.name] for each in (x, weights, y))
        return y

    def relu(self, x):
        return self.op("Relu", lambda a: np.maximum(a, 0), x)

    def norm(self, x):
        def compute(a, gain):
            return gain * (a - a.mean(-1, keepdims=True)) / np.sqrt(a.var(-1, keepdims=True) + 1e-5)

        return self.op("LayerNormalization", compute, x, self.given(self.weights, np.ones(16)))

    def rescale(self, x):
        factor = self.pick([0.1, 1e4]) / np.abs(x.copies[0]).mean()
        return self.op("Mul", np.multiply, x, self.given(self.weights, factor))

    def view(self, x):
        """Ends an epilogue, so that the value is stored."""
        flip = [self.given(self.weights, [value]) for value in (-1, -(1 << 30), 0, -1)]
        return self.op("Slice", lambda a, *_: a[::-1], x, *flip)

    def tail_offsets(self, x):
        whole = self.numbers.integers(0, self.pick([3000, 1 << 20]), x.copies.shape[1:])
        if self.pick([False, True]):
            offsets = self.op("Cast<to=1>", lambda a: a, self.given(self.inputs, whole))
        else:
            offsets = self.either(whole.astype(float))
        return self.view(self.op("Add", np.add, x, offsets))

    def tail_beside(self, x):
        other = self.either(self.noise(self.pick([1e-9, 1e3, 1e9])))
        return self.view(self.op("Concat<axis=0>", lambda *parts: np.concatenate(parts), x, other))

    def tail_scale(self, x):
        factors = self.noise(self.pick([1e-9, 1e-5, 1e3, 1e7]), SHAPE[1])
        return self.view(self.op("Mul", np.multiply, x, self.either(factors)))

    def tail_over_its_length(self, x):
        squares = self.view(self.view(self.op("Mul", np.multiply, x, x)))
        last = self.given(self.weights, [-1])
        total = self.op("ReduceMean", lambda a, _: a.mean(-1, keepdims=True), squares, last)
        length = self.op("Sqrt", np.sqrt, total)
        return self.op("Div", np.divide, x, length)

    def tail_epsilon(self, x):
        above = self.op("Add", np.add, self.relu(x), self.given(self.weights, 1e-10))
        return self.op("Log", np.log, self.view(above))

    def tail_mask(self, x):
        def softmax(a):
            powers = np.exp(a - a.max(-1, keepdims=True))
            return powers / powers.sum(-1, keepdims=True)

        hidden = self.numbers.random(x.copies.shape[1:]) < 0.5
        hidden[0] = True
        mask = self.either(np.where(hidden, float(np.finfo(np.float32).min), 0))
        return self.op("Softmax", softmax, self.op("Add", np.add, x, mask))


@pytest.mark.parametrize("fusion", ["YES", pytest.param("NO", marks=pytest.mark.slow)])
@pytest.mark.parametrize("seed", seeds(6, 150))
def test_f16_matches_or_throws(ov, device, seed, fusion):
    graph = HardGraph(seed)
    model = text_model(" ".join(graph.nodes), graph.inputs, graph.weights).SerializeToString()
    config = {"INFERENCE_PRECISION_HINT": "f16", "ENABLE_FUSION": fusion}
    compiled = ov.Core().compile_model(model, device, config)
    try:
        got = compiled(graph.inputs)[0]
    except ov.PrecisionOverflow as error:
        assert graph.peaks[error.layer] > 0.99 * LARGEST
        return
    exact, *disturbed = graph.result.copies
    drift = np.abs(disturbed - exact).max(0)
    # Copies that all fall on one side of a step show no drift, so its row's counts for a little.
    allowed = 8 * drift + drift.max(-1, keepdims=True) + 1e-5 * np.abs(exact) + 1e-37
    assert (np.abs(got - exact) <= allowed).all(), " ".join(graph.nodes)
