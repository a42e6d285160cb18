"""Writes Llama-like decoders with random weights as ONNX, node for node as two exporters do.

write_optimum(path, LLAMA_3_2_1B, "f16")
write_genai(path, LLAMA_3_2_1B, "f16", int4=True)
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .decoder_weights import BLOCK, Architecture, Weights

_PAGE = 4096
_END = np.iinfo(np.int64).max


class _Writer:
    """`self.Add(a, b)` adds a node and gives its output. Operands that are no names are constants.
    Large weights go straight to the file of external data."""

    def __init__(self, path: Path, weights: Weights, precision: str, int4: bool) -> None:
        self.path = path
        self.weights = weights
        self.sizes = weights.architecture
        self.dtype = {"f32": np.float32, "f16": np.float16}[precision]
        self.type = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        self.int4 = int4
        self.scope = "/model"
        self.declared_head_size: int | str = self.sizes.head_size
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: dict[str, TensorProto] = {}
        self.data: BinaryIO

    def __getattr__(self, kind: str) -> Any:
        if not kind[0].isupper():
            raise AttributeError(kind)
        return lambda *operands, **attributes: self.node(kind, *operands, **attributes)[0]

    def node(self, kind: str, *operands: Any, gives: Any = (None,), **attributes: Any) -> list[str]:
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        name = f"{self.scope}/{kind}_{len(self.nodes)}"
        outputs = [f"{name}_output_{i}" if x is None else x for i, x in enumerate(gives)]
        self.nodes.append(helper.make_node(kind, inputs, outputs, name, **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        return self.node("Constant", value=numpy_helper.from_array(array))[0]

    def weight(self, name: str, array: np.ndarray) -> str:
        if array.nbytes < _PAGE:
            self.initializers[name] = numpy_helper.from_array(array, name)
            return name
        offset = self.data.seek(-self.data.tell() % _PAGE, 1)
        self.data.write(np.ascontiguousarray(array).data)
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, data_type=kind, dims=array.shape)
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": f"{self.path.name}.data", "offset": offset, "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.initializers[name] = tensor
        return name

    def real(self, name: str, array: np.ndarray) -> str:
        return self.weight(name, array.astype(self.dtype, copy=False))

    def quantised(self, *names: str) -> tuple[str, str]:
        """The codes and scales of matrices, one below the other."""
        name = "+".join(names)
        if f"{name}.codes" not in self.initializers:
            codes, scales = zip(*map(self.weights.quantised, names), strict=True)
            self.weight(f"{name}.codes", np.concatenate(codes))
            self.real(f"{name}.scales", np.concatenate(scales))
        return f"{name}.codes", f"{name}.scales"

    def product(self, x: str, *names: str, gives: str | None = None) -> str:
        """With matrices side by side."""
        if self.int4:
            shapes = [self.sizes.matrix_shape(name) for name in names]
            sizes = {"K": shapes[0][1], "N": sum(rows for rows, _ in shapes), "block_size": BLOCK}
            operands = x, *self.quantised(*names)
            return self.MatMulNBits(
                *operands, **sizes, bits=4, accuracy_level=0, domain="com.microsoft", gives=[gives]
            )
        if names == ("table",) and "table" in self.initializers:
            return self.MatMul(x, self.Transpose("table", perm=[1, 0]), gives=[gives])
        parts = [self.weights.matrix(name).T for name in names]
        matrix = parts[0] if len(parts) == 1 else np.concatenate(parts, 1)
        return self.MatMul(x, self.real("+".join(names), matrix), gives=[gives])

    def feed_forward(self, x: str, layer: int) -> str:
        gate = self.product(x, f"{layer}.gate")
        active = self.Mul(gate, self.Sigmoid(gate))
        return self.product(self.Mul(active, self.product(x, f"{layer}.up")), f"{layer}.down")

    def save(self, inputs: dict[str, str], total: str, opset: int) -> Path:
        """`inputs` has the name of each one's length, and `total` is that of the presents'."""
        with open(f"{self.path}.data", "wb") as self.data:
            self.build()
        sizes, info = self.sizes, helper.make_tensor_value_info
        caches = [f"{i}.{part}" for i in range(sizes.layers) for part in ("key", "value")]

        def cache(name: str, length: str) -> onnx.ValueInfoProto:
            return info(
                name, self.type, ["batch_size", sizes.kv_heads, length, self.declared_head_size]
            )

        ports = [info(name, TensorProto.INT64, ["batch_size", n]) for name, n in inputs.items()]
        ports += [cache(f"past_key_values.{name}", "past_sequence_length") for name in caches]
        outputs = [info("logits", self.type, ["batch_size", "sequence_length", sizes.vocabulary])]
        outputs += [cache(f"present.{name}", total) for name in caches]
        weights = list(self.initializers.values())
        graph = helper.make_graph(self.nodes, "main_graph", ports, outputs, weights)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), self.path)
        return self.path

    def build(self) -> None:
        raise NotImplementedError


class _Optimum(_Writer):
    tied = True

    def build(self) -> None:
        table = self.real("table" if self.tied else "embedding", self.weights.matrix("table"))
        x = self.Gather(table, "input_ids")
        mask = self.causal_mask(x)
        rotation = self.rotation()
        for layer in range(self.sizes.layers):
            self.scope = f"/model/layers.{layer}"
            normal = self.normalise(x, f"{layer}.norm1")
            x = self.Add(x, self.attend(normal, layer, mask, rotation))
            x = self.Add(x, self.feed_forward(self.normalise(x, f"{layer}.norm2"), layer))
        self.scope = "/lm_head"
        self.product(self.normalise(x, "norm"), "table", gives="logits")

    def extent(self, x: str, axis: int) -> str:
        return self.Gather(self.Shape(x), axis, axis=0)

    def shape(self, *extents: str | int) -> str:
        parts = [self.Unsqueeze(x, [0]) if isinstance(x, str) else [x] for x in extents]
        return self.Concat(*parts, axis=0)

    def unsqueeze(self, x: str, *axes: int) -> str:
        for axis in axes:
            x = self.Unsqueeze(x, [axis])
        return x

    def long(self, x: str) -> str:
        return self.Cast(x, to=TensorProto.INT64)

    def wide(self, x: str) -> str:
        return self.Cast(x, to=TensorProto.FLOAT)

    def expand(self, x: Any, *extents: str | int) -> str:
        """In PyTorch, -1 keeps an extent."""
        shape = self.Reshape(self.shape(*extents), [-1])
        one = numpy_helper.from_array(np.array([1]))
        ones = self.ConstantOfShape(self.Shape(shape), value=one)
        return self.Expand(x, self.Where(self.Equal(shape, self.Mul(ones, -1)), ones, shape))

    def causal_mask(self, x: str) -> str:
        past = self.extent("past_key_values.0.key", 2)
        end = self.Add(past, self.extent(x, 1))
        queries = self.Range(self.long(past), self.long(end), 1)
        present = self.Cast("attention_mask", to=TensorProto.BOOL)
        count = self.extent(queries, 0)
        total = self.Add(past, count)
        batch = self.extent(x, 0)
        queries = self.unsqueeze(queries, 0, 1, 3)
        rows = self.unsqueeze(self.Range(0, self.long(batch), 1), 1, 2, 3)
        keys = self.unsqueeze(self.Range(0, self.long(total), 1), 0, 1, 2)
        true = numpy_helper.from_array(np.array([True]))
        everywhere = self.ConstantOfShape(np.zeros(0, np.int64), value=true)
        earlier = self.Cast(self.LessOrEqual(keys, queries), to=TensorProto.BOOL)
        causal = self.And(everywhere, earlier)

        length = self.Gather(self.Shape(present), [1], axis=0)
        flat = self.Flatten(present, axis=2)
        places = self.Add(keys, self.Mul(rows, length))
        picked = self.Gather(flat, places, axis=0)
        shape = self.Shape(places)
        picked = self.Reshape(self.Reshape(picked, [-1]), self.Concat(shape, axis=0))
        mask = self.And(causal, self.Cast(picked, to=TensorProto.BOOL))
        return self.expand(mask, batch, -1, count, total)

    def rotation(self) -> list[str]:
        batch = self.extent("position_ids", 0)
        frequencies = self.wide(self.expand(self.sizes.frequencies[None, :, None], batch, -1, 1))
        positions = self.wide(self.Unsqueeze("position_ids", [1]))
        angles = self.MatMul(self.wide(frequencies), self.wide(positions))
        angles = self.Transpose(angles, perm=[0, 2, 1])
        angles = self.Concat(angles, angles, axis=-1)
        waves = self.Mul(self.Cos(angles), 1.0), self.Mul(self.Sin(angles), 1.0)
        return [self.Cast(wave, to=self.type) for wave in waves]

    def normalise(self, x: str, name: str) -> str:
        x = self.wide(x)
        square = self.ReduceMean(self.Pow(x, 2.0), [-1], keepdims=1)
        x = self.Mul(x, self.Div(1.0, self.Sqrt(self.Add(square, self.sizes.epsilon))))
        return self.Mul(self.real(name, self.weights.gain(name)), self.Cast(x, to=self.type))

    def rotate(self, x: str, cosine: str, sine: str) -> str:
        straight = self.Mul(x, cosine)
        half = self.long(self.long(self.Div(self.extent(x, 3), 2)))
        first = self.Slice(x, [0], self.Unsqueeze(half, [0]), [3], [1])
        second = self.Slice(x, self.Unsqueeze(half, [0]), [_END], [3], [1])
        return self.Add(straight, self.Mul(self.Concat(self.Neg(second), first, axis=-1), sine))

    def repeat_heads(self, x: str) -> str:
        times = self.sizes.heads // self.sizes.kv_heads
        if times == 1:
            return x
        batch, heads, length, size = (self.extent(x, axis) for axis in range(4))
        x = self.expand(self.Unsqueeze(x, [2]), batch, heads, times, length, size)
        return self.Reshape(x, self.shape(batch, self.Mul(heads, times), length, size))

    def attend(self, x: str, layer: int, mask: str, rotation: list[str]) -> str:
        batch, count = self.extent(x, 0), self.extent(x, 1)

        def heads(name: str) -> str:
            shape = self.shape(batch, count, -1, self.sizes.head_size)
            split = self.Reshape(self.product(x, f"{layer}.{name}"), shape)
            return self.Transpose(split, perm=[0, 2, 1, 3])

        def append(new: str, part: str) -> str:
            name = f"{layer}.{part}"
            return self.Concat(f"past_key_values.{name}", new, axis=-2, gives=[f"present.{name}"])

        q, k, v = map(heads, "qkv")
        cosine, sine = (self.Unsqueeze(wave, [1]) for wave in rotation)
        q, k = self.rotate(q, cosine, sine), self.rotate(k, cosine, sine)
        k, v = map(self.repeat_heads, [append(k, "key"), append(v, "value")])
        mask = self.Slice(mask, [0], self.Unsqueeze(self.extent(k, 2), [0]), [3], [1])
        k = self.Transpose(k, perm=[0, 1, 3, 2])
        root = self.dtype(self.sizes.head_size**-0.25)
        scores = self.MatMul(self.Mul(q, root), self.Mul(k, root))
        zero = np.zeros(1, self.dtype)
        shares = self.Softmax(self.Add(scores, self.Where(mask, zero, zero - np.inf)), axis=-1)
        mixed = self.MatMul(self.Where(self.IsNaN(shares), zero, shares), v)
        mixed = self.Transpose(mixed, perm=[0, 2, 1, 3])
        return self.product(self.Reshape(mixed, self.shape(batch, count, -1)), f"{layer}.o")


class _Genai(_Writer):
    window = -1
    softcap = 0.0

    def build(self) -> None:
        sizes = self.sizes
        attended = self.ReduceSum("attention_mask", [1], keepdims=0)
        last = self.Cast(self.Sub(attended, [1]), to=TensorProto.INT32)
        total = self.Cast(
            self.Gather(self.Shape("attention_mask"), 1, axis=0), to=TensorProto.INT32
        )
        angles = np.outer(np.arange(sizes.positions, dtype=np.float32), sizes.frequencies)
        tables = self.real("cos_cache", np.cos(angles)), self.real("sin_cache", np.sin(angles))

        x = self.embed()
        gain = self.real("0.norm1", self.weights.gain("0.norm1"))
        normal = self.SimplifiedLayerNormalization(
            x, gain, epsilon=sizes.epsilon, axis=-1, stash_type=1
        )
        for layer in range(sizes.layers):
            self.scope = f"/model/layers.{layer}"
            attention = self.attend(normal, layer, last, total, *tables)
            normal, x = self.add_and_normalise(x, attention, f"{layer}.norm2")
            name = f"{layer + 1}.norm1" if layer + 1 < sizes.layers else "norm"
            normal, x = self.add_and_normalise(x, self.feed_forward(normal, layer), name)
        self.scope = "/lm_head"
        self.product(normal, "table", gives="logits")

    def embed(self) -> str:
        if not self.int4:
            return self.Gather(self.real("table", self.weights.matrix("table")), "input_ids")
        codes, scales = self.quantised("table")
        rows = self.Reshape(codes, [self.sizes.vocabulary, self.sizes.width // 2])
        layout = {"bits": 4, "block_size": BLOCK, "gather_axis": 0, "quantize_axis": 1}
        return self.GatherBlockQuantized(
            rows, "input_ids", scales, **layout, domain="com.microsoft"
        )

    def add_and_normalise(self, x: str, skip: str, name: str) -> tuple[str, str]:
        outputs = self.node(
            "SkipSimplifiedLayerNormalization",
            *(x, skip, self.real(name, self.weights.gain(name))),
            epsilon=self.sizes.epsilon,
            domain="com.microsoft",
            gives=[None] if name == "norm" else [None, "", "", None],
        )
        return outputs[0], outputs[-1]

    def attend(self, x: str, layer: int, *lengths_and_tables: str) -> str:
        packed = self.product(x, *(f"{layer}.{name}" for name in "qkv"))
        caches = [f"{layer}.key", f"{layer}.value"]
        mixed = self.GroupQueryAttention(
            *(packed, "", "", *(f"past_key_values.{name}" for name in caches), *lengths_and_tables),
            num_heads=self.sizes.heads,
            kv_num_heads=self.sizes.kv_heads,
            scale=self.sizes.head_size**-0.5,
            local_window_size=self.window,
            softcap=self.softcap,
            do_rotary=1,
            rotary_interleaved=0,
            domain="com.microsoft",
            gives=[None, *(f"present.{name}" for name in caches)],
        )
        return self.product(mixed, f"{layer}.o")


def write_optimum(
    path: Path, sizes: Architecture, precision: str = "f32", int4: bool = False, tied: bool = True
) -> Path:
    """As optimum-onnx. Unless `tied`, the last product has a transposed copy of the table, as with
    --no-post-process. With `int4`, the products are as ONNX Runtime's quantiser leaves them."""
    writer = _Optimum(path, Weights(sizes), precision, int4)
    writer.tied = tied
    total = "past_sequence_length + sequence_length"
    new = "sequence_length"
    return writer.save({"input_ids": new, "attention_mask": total, "position_ids": new}, total, 18)


def write_genai(
    path: Path,
    sizes: Architecture,
    precision: str = "f32",
    int4: bool = False,
    window: int = -1,
    softcap: float = 0.0,
    declares_head_size: bool = True,
) -> Path:
    """As onnxruntime-genai's builder, with a tied table, but with float activations for `int4`.
    The builder itself leaves the head size of the caches open."""
    writer = _Genai(path, Weights(sizes), precision, int4)
    writer.window, writer.softcap = window, softcap
    if not declares_head_size:
        writer.declared_head_size = "kv_cache_dim"
    total = "total_sequence_length"
    return writer.save({"input_ids": "sequence_length", "attention_mask": total}, total, 21)
