"""The sizes of Llama-like decoders, and seeded random weights for them."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

BLOCK = 32  # 4-bit weights that share a scale
_LONGEST_POOL = (1 << 22) + 15  # a prime, so that no two rows of a matrix are the same


@dataclass(frozen=True)
class Architecture:
    layers: int = 2
    width: int = 64
    heads: int = 4
    kv_heads: int = 2
    hidden: int = 128
    vocabulary: int = 256
    positions: int = 4096
    rope_base: float = 10000.0
    epsilon: float = 1e-5

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def frequencies(self) -> np.ndarray:
        """Of the rotary embedding."""
        exponents = np.arange(0, self.head_size, 2) / self.head_size
        return (self.rope_base**-exponents).astype(np.float32)

    def cache_bytes(self, tokens: int, element_bytes: int) -> int:
        return 2 * self.layers * self.kv_heads * tokens * self.head_size * element_bytes

    def matrix_shape(self, name: str) -> tuple[int, int]:
        """(outputs, inputs) of "table", or of a layer's "0.q", "0.down" and so on."""
        narrow = self.kv_heads * self.head_size
        kind = name.rpartition(".")[2]
        if kind == "down":
            return self.width, self.hidden
        rows = {"table": self.vocabulary, "q": self.width, "k": narrow, "v": narrow}
        rows |= {"o": self.width, "gate": self.hidden, "up": self.hidden}
        return rows[kind], self.width


LLAMA_3_2_1B = Architecture(16, 2048, 32, 8, 8192, 128256, rope_base=500000.0)


@dataclass(frozen=True)
class Weights:
    """Each is a function of its name. They are cut from one pool of random numbers, which takes
    a tenth of the time of drawing a billion. All of them are exact in f16."""

    architecture: Architecture
    seed: int = 0

    def gain(self, name: str) -> np.ndarray:
        return 1 + self._cut(self._normal, name, self.architecture.width) / np.float16(8)

    def matrix(self, name: str) -> np.ndarray:
        """(outputs, inputs), in f16. Those of layers lie column by column, as MatMul reads them."""
        rows, columns = self.architecture.matrix_shape(name)
        values = self._cut(self._scaled[columns], name, rows * columns)
        return values.reshape(rows, columns) if name == "table" else values.reshape(-1, rows).T

    def quantised(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Another matrix, of (code - 8) * scale. Codes are (outputs, blocks, BLOCK / 2), two to a
        byte with the first in the low bits. Scales are (outputs, blocks), in f16."""
        rows, columns = self.architecture.matrix_shape(name)
        codes = self._cut(self._codes, name, rows * columns // 2)
        scales = self._cut(self._scales[columns], name, rows * columns // BLOCK)
        return codes.reshape(rows, -1, BLOCK // 2), scales.reshape(rows, -1)

    def _cut(self, pool: np.ndarray, name: str, count: int) -> np.ndarray:
        return np.resize(np.roll(pool, zlib.crc32(name.encode())), count)

    @cached_property
    def _random(self) -> np.ndarray:
        sizes = self.architecture
        count = min(_LONGEST_POOL, 4 * sizes.width * max(sizes.vocabulary, sizes.hidden) + 1)
        return np.random.default_rng(self.seed).standard_normal(count, np.float32)

    @cached_property
    def _normal(self) -> np.ndarray:
        return self._random.astype(np.float16)

    @cached_property
    def _scaled(self) -> dict[int, np.ndarray]:
        """By the number of inputs, so that a product keeps the size of its activations."""
        widths = {self.architecture.width, self.architecture.hidden}
        return {inputs: (self._random / inputs**0.5).astype(np.float16) for inputs in widths}

    @cached_property
    def _codes(self) -> np.ndarray:
        low, high = np.random.default_rng(self.seed).integers(1, 16, (2, self._random.size), "u1")
        return low | high << 4

    @cached_property
    def _scales(self) -> dict[int, np.ndarray]:
        steps = (1 + self._random / 8) / 4.3  # the deviation of codes from 1 to 15
        return {inputs: (steps / inputs**0.5).astype(np.float16) for inputs in self._scaled}
