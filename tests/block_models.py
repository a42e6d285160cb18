"""Depthwise convolutions between pointwise ones, in each form that their kernel tells apart."""

import numpy as np
from gpu_models import Layers


class Blocks(Layers):
    def activated(self, x, activation):
        if activation == "Relu6":
            return self.op("Clip", x, *(self.constant(np.float32(end)) for end in (0, 6)))
        if activation == "Silu":
            return self.op("Mul", x, self.op("Sigmoid", x))
        return self.op(activation, x) if activation else x

    def block(self, image, expanded, n, kernel=(3, 3), activation="Relu6", **window):
        """With no expansion or no projection where `expanded` or `n` is 0. One that keeps its
        input's shape has a residual."""
        channels = image[1]
        window = {"pads": [size // 2 for size in kernel] * 2} | window
        x = source = self.op("Tanh", self.conv(self.input(image), channels, channels, (1, 1)))
        if expanded:
            x = self.activated(self.conv(x, channels, expanded, (1, 1)), activation)
        width = expanded or channels
        x = self.activated(self.conv(x, width, width, kernel, group=width, **window), activation)
        if n:
            x = self.conv(x, width, n, (1, 1))
        if n == channels and window == {"pads": [size // 2 for size in kernel] * 2}:
            x = self.op("Add", x, source)
        self.output(x)


def inverted_residuals():
    model = Blocks()
    model.block((2, 24, 19, 31), 144, 24)
    model.block((1, 16, 33, 47), 96, 24, strides=[2, 2])
    model.block((3, 32, 9, 16), 0, 16)
    return model


def narrow_images():
    """Two share a strip, and an odd batch leaves half of the last empty."""
    model = Blocks()
    model.block((5, 40, 7, 7), 120, 40)
    model.block((3, 24, 14, 13), 72, 56, strides=[2, 2])
    model.block((2, 8, 1, 1), 24, 8)
    model.block((2, 8, 3, 8), 24, 8)  # Its padding would be the next image's pixels.
    return model


def other_windows():
    model = Blocks()
    model.block((2, 24, 17, 25), 72, 40, (5, 5), "Relu", strides=[2, 2])
    model.block((1, 40, 6, 13), 120, 40, (5, 5), "HardSwish")
    model.block((2, 16, 12, 30), 40, 8, (3, 3), None, pads=[0, 0, 1, 1], strides=[2, 2])
    model.block((1, 8, 11, 18), 56, 72, (2, 4), "Silu", pads=[3, 0, 0, 2])
    return model


def wide_expansions():
    """The projection's weights are too many to join, and the slabs take several work-groups."""
    model = Blocks()
    model.block((3, 160, 7, 7), 968, 160)
    model.block((1, 96, 14, 15), 576, 0, strides=[2, 2])
    return model


def many_tiles():
    """More than the device has work-groups, so that each takes several."""
    model = Blocks()
    model.block((40, 16, 57, 59), 48, 16)
    return model


MODELS = {
    build.__name__: build
    for build in (inverted_residuals, narrow_images, other_windows, wide_expansions, many_tiles)
}
