"""The GPU's peer for decoding: a lean Llama in PyTorch, with a static cache."""

from __future__ import annotations

from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .decoder_weights import Architecture, Weights
from .timing import median_ms


def _normalise(x: Tensor, gain: Tensor, epsilon: float) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + epsilon)).to(x.dtype) * gain


def _rotate(x: Tensor, waves: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * waves[0] + torch.cat([-second, first], -1) * waves[1]


def _attend(q: Tensor, keys: Tensor, values: Tensor, positions: Tensor) -> Tensor:
    """q is [kv heads, group, tokens, size], and the cache [kv heads, context, size]."""
    allowed = torch.arange(keys.shape[1], device=q.device) <= positions[:, None]
    keys, values = keys[:, None], values[:, None]
    if q.shape[2] > 1:
        keys, values = (x.expand(-1, q.shape[1], -1, -1) for x in (keys, values))
        return functional.scaled_dot_product_attention(q, keys, values, allowed)
    # As sums, which the compiler spreads over the whole GPU. The fused kernel takes a few units.
    scores = (q.float() * keys).sum(-1) * q.shape[-1] ** -0.5
    shares = scores.masked_fill(~allowed, -torch.inf).softmax(-1)
    return (shares[..., None] * values).sum(2, keepdim=True).to(q.dtype)


def _layer(
    x: Tensor, own: dict[str, Tensor], positions: Tensor, waves: Tensor, sizes: Architecture
) -> Tensor:
    count = x.shape[0]
    packed = functional.linear(_normalise(x, own["norm1"], sizes.epsilon), own["qkv"])
    heads = packed.view(count, -1, sizes.head_size).transpose(0, 1)
    q, k, v = heads.split([sizes.heads, sizes.kv_heads, sizes.kv_heads])
    own["keys"][:, positions] = _rotate(k, waves)
    own["values"][:, positions] = v
    q = _rotate(q, waves).reshape(sizes.kv_heads, -1, count, sizes.head_size)
    mixed = _attend(q, own["keys"], own["values"], positions).flatten(0, 1).transpose(0, 1)
    x = x + functional.linear(mixed.reshape(count, -1), own["o"])
    normal = _normalise(x, own["norm2"], sizes.epsilon)
    gate, up = functional.linear(normal, own["gate_up"]).chunk(2, -1)
    return x + functional.linear(functional.silu(gate) * up, own["down"])


def _head(x: Tensor, gain: Tensor, table: Tensor, epsilon: float) -> Tensor:
    return functional.linear(_normalise(x[-1:], gain, epsilon), table)


class Llama:
    def __init__(
        self, weights: Weights, context: int, dtype: torch.dtype, int4: bool, device: str
    ) -> None:
        self.sizes = sizes = weights.architecture

        def upload(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        def matrix(name: str) -> Tensor:
            if not int4:
                return upload(weights.matrix(name)).to(dtype).contiguous()
            codes, scales = map(upload, weights.quantised(name))
            steps = torch.stack([codes & 15, codes >> 4], -1).flatten(2).to(dtype) - 8
            return (steps * scales[..., None].to(dtype)).flatten(1)

        cache = (sizes.kv_heads, context, sizes.head_size)
        self.layers = [
            {name: upload(weights.gain(f"{i}.{name}")).to(dtype) for name in ("norm1", "norm2")}
            | {name: torch.zeros(cache, dtype=dtype, device=device) for name in ("keys", "values")}
            | {name: matrix(f"{i}.{name}") for name in ("o", "down")}
            | {"qkv": torch.cat([matrix(f"{i}.{name}") for name in "qkv"])}
            | {"gate_up": torch.cat([matrix(f"{i}.gate"), matrix(f"{i}.up")])}
            for i in range(sizes.layers)
        ]
        self.table, self.gain = matrix("table"), upload(weights.gain("norm")).to(dtype)
        angles = upload(np.outer(np.arange(context, dtype="f"), np.tile(sizes.frequencies, 2)))
        self.waves = torch.stack([angles.cos(), angles.sin()]).to(dtype)
        self.layer: Callable[..., Tensor] = _layer
        self.head: Callable[..., Tensor] = _head

    def __call__(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """The last position's logits."""
        x, waves = self.table[tokens], self.waves[:, positions]
        for own in self.layers:
            x = self.layer(x, own, positions, waves, self.sizes)
        return self.head(x, self.gain, self.table, self.sizes.epsilon)

    def compile(self) -> None:
        """One layer stands for all, which a CUDA graph makes as fast, in a fraction of the time."""
        options = {"coordinate_descent_tuning": True}
        self.layer, self.head = (
            torch.compile(part, fullgraph=True, dynamic=False, options=options)
            for part in (_layer, _head)
        )


def expected_logits(
    sizes: Architecture, tokens: np.ndarray, int4: bool, device: str = "cuda"
) -> np.ndarray:
    """Of the last token, in f32."""
    torch.backends.cuda.matmul.allow_tf32 = False
    network = Llama(Weights(sizes), len(tokens), torch.float32, int4, device)
    positions = torch.arange(len(tokens), device=device)
    return network(torch.from_numpy(tokens).to(device), positions)[0].cpu().numpy()


def serve_timing(sizes: Architecture, tokens: np.ndarray, parent: Connection) -> None:
    """Compiles the step for the last token, and sends its logits. Then it waits to be sent the
    seconds to time it for, and sends the milliseconds from a token to its logits, on the host."""
    network = Llama(Weights(sizes), len(tokens), torch.float16, False, "cuda")
    network(torch.from_numpy(tokens[:-1]).cuda(), torch.arange(len(tokens) - 1, device="cuda"))
    network.compile()
    given = torch.zeros(2, 1, dtype=torch.int64, pin_memory=True)
    logits = torch.empty(1, sizes.vocabulary, dtype=torch.float16, pin_memory=True)
    to_fill = given.numpy()
    token, position = given[0].cuda(), given[1].cuda()

    def enqueue() -> None:
        token.copy_(given[0], non_blocking=True)
        position.copy_(given[1], non_blocking=True)
        logits.copy_(network(token, position), non_blocking=True)

    to_fill[:, 0] = tokens[-1], len(tokens) - 1
    for _ in range(3):  # The compiler's search cannot be captured.
        enqueue()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        enqueue()

    def step() -> Any:
        to_fill[:, 0] = tokens[-1], len(tokens) - 1
        graph.replay()
        torch.cuda.synchronize()
        return logits.numpy()

    parent.send(step()[0])
    parent.send(median_ms(step, parent.recv()))
