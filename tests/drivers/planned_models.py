"""Models that between them need every kind of GPU kernel, at sizes that reach the large tiles and
the small. They are only planned, so their values do not matter."""

import block_models
import int8_models
import numpy as np
import onnx
import sequence_models
from gpu_models import Model
from layout_models import Layouts, swin, u_net
from matrix_models import Coding, Layers
from onnx import TensorProto
from onnx_builders import Weight, one_op


def zeros(*shape, dtype=np.float32):
    return np.broadcast_to(dtype(0), shape)


class Planned(Model):
    def noise(self, shape, scale=1.0):
        return np.full(shape, scale, np.float32)

    def input(self, value):
        return super().input(value if isinstance(value, np.ndarray) else zeros(*value))

    def after_a_product(self, *shape):
        """A tensor that is in the precision under test, as a network's inner ones are."""
        return self.op("MatMul", self.input((*shape[:-1], 32)), self.input((32, shape[-1])))


def products():
    model = Planned()
    for m in 1, 32, 197, 1024, 8192:
        for n, k in (64, 64), (77, 200), (256, 2048), (768, 768), (3072, 256):
            model.product(m, n, k)
    model.product(9, 3, 5, batch=(50,), constant=False)
    return model


def convolutions():
    model = Planned()
    for batch in 1, 32:
        model.convolution((batch, 3, 224, 224), 64, (7, 7), pads=[3] * 4, strides=[2, 2])
        for channels, size in (64, 56), (128, 28), (256, 14), (512, 7):
            image = (batch, channels, size, size)
            model.convolution(image, channels, (3, 3), pads=[1] * 4)
            model.convolution(image, channels, (3, 3), pads=[1] * 4, group=channels)
        model.convolution((batch, 96, 56, 56), 96, (7, 7), pads=[3] * 4, group=96)
        model.convolution((batch, 96, 56, 56), 96, (3, 3), strides=[2, 2], group=96)
        model.convolution((batch, 64, 28, 28), 255, (3, 3))
        model.convolution((batch, 128, 28, 28), 128, (3, 3), pads=[1] * 4, group=32)
        model.convolution((batch, 64, 4, 14, 14), 128, (3, 3, 3), pads=[1] * 6)
    return model


def attentions():
    model = Planned()
    for size in 32, 64, 80, 128, 256:
        model.attention(1, 8, 1, 512, size)
        model.attention(2, 12, 128, 128, size, mask=zeros(2, 1, 1, 128))
        model.attention(8, 16, 1024, 1024, size, mask=zeros(1024, 1024))
    model.attention(1, 2, 9, 9, 6)
    return model


def rows():
    model = Planned()
    for length in 5, 768, 4096, 50000:
        source = model.after_a_product(64, length)
        scale, shift = (model.constant(model.noise(length)) for _ in range(2))
        model.output(model.op("LayerNormalization", source, scale, shift))
        model.output(model.op("Softmax", source))
        model.output(model.op("ReduceMean", source, axes=[1]))
        model.output(model.op("ReduceMax", source, axes=[0]))
    for count in 32, 4096:  # The norm is folded.
        x = model.op("MatMul", model.input((count, 32)), model.constant(model.noise((32, 768))))
        x = model.op("LayerNormalization", x, model.constant(model.noise(768)))
        model.output(model.op("MatMul", x, model.constant(model.noise((768, 256)))))
    return model


def images():
    model = Planned()
    image = model.op("Conv", model.input((2, 8, 40, 40)), model.constant(zeros(32, 8, 1, 1)))
    twice, pads = model.constant(np.float32([1, 1, 2, 2])), model.constant([0, 0, 1, 2] * 2)
    for mode in "nearest", "linear", "cubic":
        model.output(model.op("Resize", image, "", twice, mode=mode))
    model.output(model.op("MaxPool", image, kernel_shape=[3, 3], strides=[2, 2]))
    model.output(model.op("AveragePool", image, kernel_shape=[3, 3]))
    model.output(model.op("Pad", image, pads, mode="reflect"))
    model.output(model.op("GridSample", image, model.input((2, 9, 9, 2)), mode="bicubic"))
    model.output(model.op("RoiAlign", image, model.input((5, 4)), model.constant([0] * 5)))
    model.output(model.op("Div", model.op("Erf", image), model.op("Sigmoid", image)))
    return model


def compressed_weights():
    model = Planned()
    weights = model.op(
        "DequantizeLinear",
        model.constant(np.ones((256, 512), np.int8)),
        model.constant(model.noise(512, 0.01)),
    )
    model.output(model.op("MatMul", model.input((64, 256)), weights))
    filters = model.constant(np.ones((64, 32, 3, 3), np.int8)), model.constant(model.noise(64))
    model.output(
        model.op("Conv", model.input((1, 32, 9, 9)), model.op("DequantizeLinear", *filters, axis=0))
    )
    return model


def decoders():
    """With a tied table, at the numbers of rows that each kernel takes."""
    layers, outputs = Layers(), []
    for coding in Coding("f16"), Coding("u4", 64), Coding("i8", 0, np.float32):
        table = layers.table(coding, 300, 2048)
        for rows in 1, 4, 8, 64, 300:
            state = layers.lookup(table, np.zeros(rows, np.int64))
            state = layers.gated_block(state, coding, 128, centre=rows == 4)
            outputs.append(layers.product(layers.norm(state), table))
    return layers.case(*outputs)[0]


def cached_attention(tokens, size, softcap=0.0):
    """With rotation, a window and eight heads on two."""
    caches = [zeros(2, 2, 1024, size)] * 2
    lengths = zeros(2, dtype=np.int32), Weight(1024, np.int32)
    angles = [Weight(zeros(1024, size // 2))] * 2
    return one_op(
        "com.microsoft.GroupQueryAttention",
        *(zeros(2, tokens, 12 * size), None, None, *caches, *lengths, *angles),
        num_heads=8,
        kv_num_heads=2,
        do_rotary=1,
        local_window_size=500,
        softcap=softcap,
    )


def single_ops():
    x, indices = zeros(40, 3000), zeros(40, 9, dtype=np.int64)
    recurrent = Weight(zeros(1, 4 * 256, 64)), Weight(zeros(1, 4 * 256, 256))
    return [
        one_op("TopK", x, Weight([300]), outputs=2),
        one_op("ArgMax", x, axis=1),
        one_op("Gather", x, indices),
        one_op("GatherElements", x, indices, axis=1),
        one_op("ScatterElements", x, indices, zeros(40, 9), axis=1),
        one_op("ScatterElements", x, indices, zeros(40, 9), axis=1, reduction="add"),
        one_op("NonMaxSuppression", zeros(1, 3000, 4), zeros(1, 80, 3000), Weight([100])),
        one_op("DFT", zeros(8, 400, 2), None, Weight(1)),
        one_op("LSTM", zeros(20, 4, 64), *recurrent, hidden_size=256),
        one_op("Cast", x, to=TensorProto.INT64),
        one_op("RotaryEmbedding", zeros(1, 8, 99, 64), *[zeros(1, 99, 32)] * 2, opset=23),
        *(cached_attention(tokens, 64) for tokens in (1, 256)),
        *(cached_attention(tokens, 128, softcap=50.0) for tokens in (1, 256)),
    ]


def layouts():
    planes = Layouts((1, 8, 200, 200))
    networks = swin(), swin(images=64), u_net(), u_net(size=(128, 128))
    return [g.case(result) for g, result in (*networks, (planes, planes.group_norm(planes.x, 2)))]


def save_all(folder):
    """The paths of the models."""
    kinds = products, convolutions, attentions, rows, images, compressed_weights
    kinds += (*block_models.MODELS.values(), *sequence_models.MODELS.values())
    paths = [kind().save(folder / f"{kind.__name__}.onnx").path for kind in kinds]
    quantized = int8_models.products, int8_models.grouped, int8_models.float_results
    others = [*single_ops(), decoders(), *layouts(), *(build().case() for build in quantized)]
    for index, (model, _) in enumerate(others):
        paths.append(folder / f"op{index}.onnx")
        onnx.save(model, paths[-1])
    return paths
