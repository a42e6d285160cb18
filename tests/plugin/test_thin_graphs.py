"""Random graphs in which many extents are 1, so that layouts coincide and ops look like no-ops.
Some have an empty batch."""

import numpy as np
import pytest
from onnx_builders import check
from random_graphs import RandomGraph, seeds


class ThinGraph(RandomGraph):
    def __init__(self, seed, batch):
        super().__init__(seed, batch, keeps_rows=batch == 0)
        self.x = self.input("x", (batch, *self.choices.choices([1, 1, 2, 8], k=3)))
        self.tensors = [self.x]

    def add_linear(self, x):
        return self.linear(x, self.choices.choice([1, 1, 8]))

    def add_conv(self, x):
        if len(x.shape) == 4:
            return self.conv(x, *(self.choices.choice([1, extent]) for extent in (8, 3, 2)))

    def add_slice(self, x):
        return self.slice(x, self.axis(x), self.choices.choice([slice(0, 1), slice(-1, None)]))

    def add_broadcast(self, x):
        axis = self.axis(x)
        return self.op("Add", x, self.slice(self.like(x), axis, slice(-1, None)))

    def add_outer_product(self, x):
        *leading, rows, columns = range(len(x.shape))
        column = self.slice(x, columns, slice(0, 1))
        if rows > 0 and x.shape[rows] < 50:
            return self.matmul(column, self.transpose(column, *leading, columns, rows))

    def add_shuffled_rows(self, x):
        return super().add_shuffled_rows(x) if x.shape[0] > 0 else None


@pytest.mark.parametrize("seed", seeds(1, 200))
def test_extents_of_1(runner, seed):
    check(runner, ThinGraph(seed, batch=1 + seed % 2).grow(8), tolerance=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200, 220))
def test_extents_of_1_in_the_gpu_shaped_kernels(runner, seed):
    check(runner, ThinGraph(seed, batch=1).grow(8), tolerance=1e-4, FORCE_KERNELS="portable")


@pytest.mark.parametrize("seed", range(20))
def test_an_empty_batch(runner, seed):
    graph = ThinGraph(seed, batch=0)
    model, inputs = graph.grow(8)
    shapes = {tensor.name: tensor.shape for tensor in graph.tensors}
    expected = [np.zeros(shapes[output.name], np.float32) for output in model.graph.output]
    check(runner, (model, inputs), expected)
