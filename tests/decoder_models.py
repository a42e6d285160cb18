"""Small Llama-like decoders with random weights, in each exporter's spelling, and their peers.

    path = write("openvino", tmp_path)
    expected = peer(path).greedy([1, 2, 3], 8)
    found = RequestDecoder(core.compile_model(path, device, config)).greedy([1, 2, 3], 8)

Without int4, all spellings of one Architecture compute the same logits.
"""

import numpy as np
import pytest

from tools.benchmark.decoder_weights import BLOCK, Architecture, Weights
from tools.benchmark.decoders import write_genai, write_optimum
from tools.benchmark.generation import RequestDecoder, open_peer

__all__ = ["SPELLINGS", "TINY", "Architecture", "RequestDecoder", "peer", "write"]

SPELLINGS = ["openvino", "optimum", "genai"]
TINY = Architecture()


def write(spelling, folder, sizes=TINY, **options):
    """The options are `precision` ("f32" or "f16") and `int4`, and those of each writer."""
    if spelling == "openvino":
        return write_openvino(folder / "openvino.xml", sizes, **options)
    writer = {"optimum": write_optimum, "genai": write_genai}[spelling]
    return writer(folder / f"{spelling}.onnx", sizes, **options)


def peer(path, others=None):
    """OpenVINO or ONNX Runtime, with f32 activations and cache."""
    pytest.importorskip("openvino" if path.suffix == ".xml" else "onnxruntime")
    return open_peer(path, others, threads=1)


def write_openvino(path, sizes=TINY, precision="f32", int4=False):
    """As optimum-intel: stateful, and computing in f32 whatever the weights are stored in."""
    openvino = pytest.importorskip("openvino")
    model = _Stateful(openvino, Weights(sizes), int4).model()
    openvino.save_model(model, path, compress_to_fp16=precision == "f16")
    return path


class _Stateful:
    def __init__(self, openvino, weights, int4):
        self.ov, self.op = openvino, openvino.opset13
        self.weights, self.sizes, self.int4 = weights, weights.architecture, int4
        self.ids, self.mask, self.positions = (
            self.op.parameter([-1, -1], np.int64, name=name)
            for name in ("input_ids", "attention_mask", "position_ids")
        )
        self.beams = self.op.parameter([-1], np.int32, name="beam_idx")
        self.sinks = []

    def model(self):
        op = self.op
        table = self.matrix("table")
        x = op.gather(table, op.convert(self.ids, "i32"), np.int32(0))
        pasts = [
            [self.past(i, part) for part in ("key", "value")] for i in range(self.sizes.layers)
        ]
        mask, waves = self.causal_mask(pasts[0][0][1], x), self.rotation()
        for i, past in enumerate(pasts):
            x = op.add(x, self.attend(self.normalise(x, f"{i}.norm1"), i, past, mask, waves))
            normal = self.normalise(x, f"{i}.norm2")
            gate = op.swish(self.product(normal, f"{i}.gate"))
            hidden = op.multiply(gate, self.product(normal, f"{i}.up"))
            x = op.add(x, self.product(hidden, f"{i}.down"))
        logits = op.matmul(self.normalise(x, "norm"), table, False, True)
        logits.output(0).set_names({"logits"})
        inputs = [self.ids, self.mask, self.positions, self.beams]
        return self.ov.Model([op.result(logits)], self.sinks, inputs, "decoder")

    def matrix(self, name):
        op = self.op
        if not self.int4:
            return op.constant(np.ascontiguousarray(self.weights.matrix(name), np.float32))
        codes, scales = self.weights.quantised(name)

        def nibbles(packed, *shape):
            tensor = self.ov.Tensor(self.ov.Type.u4, self.ov.Shape(shape))
            tensor.data[...] = packed.ravel()
            return op.convert(self.ov.op.Constant(tensor), "f16")

        zeros = nibbles(np.full(scales.size // 2, 0x88, np.uint8), *scales.shape, 1)
        centred = op.subtract(nibbles(codes, *scales.shape, BLOCK), zeros)
        values = op.multiply(centred, op.constant(scales[..., None]))
        return op.convert(op.reshape(values, self.sizes.matrix_shape(name), False), "f32")

    def product(self, x, name):
        return self.op.matmul(x, self.matrix(name), False, True)

    def extent(self, x, axis):
        return self.op.gather(self.op.shape_of(x), axis, 0)

    def shape(self, *parts):
        return self.op.concat([np.array([x]) if isinstance(x, int) else x for x in parts], 0)

    def unsqueeze(self, x, *axes):
        for axis in axes:
            x = self.op.unsqueeze(x, axis)
        return x

    def past(self, layer, part):
        """The variable, and its value in the order of the beams."""
        op, sizes = self.op, self.sizes
        info = self.ov.op.util.VariableInfo()
        info.data_shape = self.ov.PartialShape([-1, sizes.kv_heads, -1, sizes.head_size])
        info.data_type = self.ov.Type.f32
        info.variable_id = f"past_key_values.{layer}.{part}present.{layer}.{part}"
        variable = self.ov.op.util.Variable(info)
        empty = self.shape(self.extent(self.ids, [0]), sizes.kv_heads, 0, sizes.head_size)
        value = op.read_value(op.broadcast(np.float32(0), empty), variable)
        return variable, op.gather(value, self.beams, 0)

    def causal_mask(self, past, x):
        op, zero, one = self.op, np.int32(0), np.int32(1)
        before, count, batch = self.extent(past, 2), self.extent(x, 1), self.extent(x, 0)
        total = op.add(before, count)
        keys = self.unsqueeze(op.range(zero, total, one, "i64"), 0, 1, 2)
        queries = self.unsqueeze(op.range(before, total, one, "i64"), 0, 1, 3)
        rows = self.unsqueeze(op.range(zero, batch, one, "i64"), 1, 2, 3)
        causal = op.bitwise_and(op.constant(True), op.less_equal(keys, queries))

        present = op.convert(self.mask, "boolean")
        extents = op.shape_of(present, "i32")
        column = op.concat([op.reduce_prod(extents, zero, True), np.int32([-1])], 0)
        starts = op.multiply(op.convert(rows, "i32"), op.split(extents, zero, 2).output(1))
        places = op.add(op.convert(keys, "i32"), starts)
        picked = op.reshape(op.gather(op.reshape(present, column, True), places, zero), [-1], False)
        allowed = op.bitwise_and(causal, op.reshape(picked, op.shape_of(places, "i32"), False))
        batch, count, total = (op.reshape(n, [1], False) for n in (batch, count, total))
        shape = self.shape(batch, 1, count, total)
        allowed = op.broadcast(allowed, shape, broadcast_spec="BIDIRECTIONAL")
        return op.slice(op.select(allowed, np.float32(0), np.float32(-65504)), [0], total, [1], [3])

    def rotation(self):
        op = self.op
        positions = op.convert(op.unsqueeze(self.positions, 1), "f32")
        angles = op.matmul(self.sizes.frequencies[None, :, None], positions, False, False)
        angles = op.transpose(angles, np.int32([0, 2, 1]))
        angles = op.concat([angles, angles], -1)
        return op.unsqueeze(op.cos(angles), 1), op.unsqueeze(op.sin(angles), 1)

    def normalise(self, x, name):
        op = self.op
        two, one, epsilon = (np.float32([[[value]]]) for value in (2, 1, self.sizes.epsilon))
        root = op.sqrt(op.add(op.reduce_mean(op.power(x, two), [-1], True), epsilon))
        gain = self.weights.gain(name).astype(np.float32)[None, None]
        return op.multiply(gain, op.multiply(x, op.divide(one, root)))

    def attend(self, x, layer, pasts, mask, waves):
        op, sizes, size = self.op, self.sizes, self.sizes.head_size
        swap = np.int32([0, 2, 1, 3])

        def heads(name, count):
            split = op.reshape(self.product(x, f"{layer}.{name}"), [0, 0, count, size], True)
            return op.transpose(split, swap)

        def rotate(y):
            second = op.multiply(op.slice(y, [size // 2], [2**63 - 1], [1], [3]), np.float32(-1))
            turned = op.concat([second, op.slice(y, [0], [size // 2], [1], [3])], -1)
            return op.add(op.multiply(y, waves[0]), op.multiply(turned, waves[1]))

        def append(new, variable, past):
            present = op.concat([past, new], -2)
            self.sinks.append(op.assign(present, variable))
            times = sizes.heads // sizes.kv_heads
            if times == 1:
                return present
            shape = self.shape(self.extent(present, [0, 1]), times, self.extent(present, [2]), size)
            repeated = op.broadcast(op.unsqueeze(present, 2), shape, broadcast_spec="BIDIRECTIONAL")
            return op.reshape(repeated, [0, sizes.heads, -1, size], True)

        k = append(rotate(heads("k", sizes.kv_heads)), *pasts[0])
        v = append(heads("v", sizes.kv_heads), *pasts[1])
        q, scale = rotate(heads("q", sizes.heads)), op.constant(np.float32(size**-0.5))
        mixed = op.transpose(op.scaled_dot_product_attention(q, k, v, mask, scale), swap)
        return self.product(op.reshape(mixed, [0, 0, sizes.width], True), f"{layer}.o")
