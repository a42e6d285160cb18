"""Self-attention over many short sequences, in the forms and sizes that its kernel tells apart."""

import numpy as np
from gpu_models import Layers


class Sequences(Layers):
    def encoder(self, batch, tokens, heads, size, mask=None, normed=False, token_major=False):
        """The rows come from a product, which can leave the moments for a norm."""
        width = heads * size
        rows = (tokens, batch) if token_major else (batch, tokens)
        x = self.dense(self.input((*rows, 16)), 16, width)
        if normed:
            x = self.norm(x, width)
        orders = ([1, 2, 0, 3], [1, 2, 3, 0]) if token_major else ([0, 2, 1, 3], [0, 2, 3, 1])

        def split(order):
            shape = self.constant(np.array([0, 0, heads, size]))
            part = self.op("Reshape", self.dense(x, width, width), shape)
            return self.op("Transpose", part, perm=order)

        scores = self.op("MatMul", split(orders[0]), split(orders[1]))
        scores = self.op("Mul", scores, self.constant(np.float32(0.3 * size**-0.5)))
        if mask is not None:
            scores = self.op("Add", scores, mask)
        self.output(self.op("MatMul", self.op("Softmax", scores, axis=-1), split(orders[0])))
        return self

    def padding(self, batch, tokens):
        """The first sequence is all padding, which gives each of its keys the same weight."""
        lengths = self.random.integers(1, tokens + 1, (batch, 1, 1, 1))
        lengths[0] = 0
        return self.input(np.where(np.arange(tokens) < lengths, 0, -3e38).astype(np.float32))


def padded():
    model = Sequences()
    model.encoder(47, 128, 2, 64, model.padding(47, 128), normed=True)
    return model.encoder(301, 83, 3, 64, model.padding(301, 83), normed=True)  # Many tiles each.


def pairs():
    """Two share a tile, and an odd batch leaves half of the last empty."""
    model = Sequences()
    model.encoder(91, 49, 2, 64, model.constant(model.noise((1, 2, 49, 49))), normed=True)
    return model.encoder(200, 64, 2, 64)


def narrow_heads():
    model = Sequences()
    model.encoder(31, 101, 6, 32, model.input((31, 6, 101, 101)))
    return model.encoder(95, 37, 4, 32, model.padding(95, 37), normed=True)


def causal():
    model = Sequences()
    ahead = np.triu(np.full((77, 77), -np.inf, np.float32), 1)
    return model.encoder(50, 77, 2, 64, model.constant(ahead), normed=True)


def token_major():
    return Sequences().encoder(50, 90, 2, 64, normed=True, token_major=True)


MODELS = {build.__name__: build for build in (padded, pairs, narrow_heads, causal, token_major)}
