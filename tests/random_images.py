"""Seeded random convolutional ONNX graphs in one, two and three dimensions, for tiles."""

import math
import random

import numpy as np
from onnx_builders import make_model
from random_graphs import Graph

CHANNELS = 8  # throughout, so that the graphs share their kernels
EXTENTS = {1: (900, 2000), 2: (70, 130), 3: (26, 40)}
COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
NEAREST = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


class Image(Graph):
    """Layers for [n, c, spatial...] with any number of spatial axes."""

    def __init__(self, shape, seed=0, with_inputs=True):
        """Without inputs, `x` is zeros that take no memory."""
        super().__init__(shape if with_inputs else (), seed)
        if not with_inputs:
            self.inputs["x"] = np.broadcast_to(np.float32(0), shape)
            self.x = self.x._replace(shape=tuple(shape))

    def filters(self, *shape):
        return self.noise(*shape, scale=math.prod(shape[1:]) ** -0.5)

    def convolve(self, x, channels=CHANNELS, kernel=3, stride=1, dilation=1, pads=None, group=1):
        axes = len(x.shape) - 2
        kernel, stride, dilation = (np.broadcast_to(v, axes) for v in (kernel, stride, dilation))
        length = (kernel - 1) * dilation + 1
        pads = np.array([length // 2, (length - 1) // 2] if pads is None else pads)
        extents = (x.shape[2:] + pads.sum(0) - length) // stride + 1
        weights = self.filters(channels, x.shape[1] // group, *kernel)
        window = as_lists(strides=stride, dilations=dilation, pads=pads)
        shape = (x.shape[0], channels, *extents.tolist())
        return self.op("Conv", x, weights, self.noise(channels), shape=shape, group=group, **window)

    def deconvolve(self, x, channels=CHANNELS, kernel=2, stride=2, dilation=1, pads=0, extra=0):
        axes = len(x.shape) - 2
        kernel, stride, dilation, extra = (
            np.broadcast_to(v, axes) for v in (kernel, stride, dilation, extra)
        )
        pads = np.broadcast_to(pads, (2, axes))
        extents = np.subtract(x.shape[2:], 1) * stride + (kernel - 1) * dilation + 1 + extra
        weights = self.filters(x.shape[1], channels, *kernel)
        window = as_lists(strides=stride, dilations=dilation, pads=pads, output_padding=extra)
        shape = (x.shape[0], channels, *(extents - pads.sum(0)).tolist())
        return self.op("ConvTranspose", x, weights, self.noise(channels), shape=shape, **window)

    def pool(self, x, kind="MaxPool", kernel=2, stride=2, pad=0, ceil_mode=0, **attributes):
        axes = len(x.shape) - 2
        room = np.add(x.shape[2:], 2 * pad - kernel)
        last = -(-room // stride) if ceil_mode else room // stride
        extents = last + (last * stride < np.add(x.shape[2:], pad))
        window = {"kernel_shape": [kernel] * axes, "strides": [stride] * axes}
        window |= {"pads": [pad] * 2 * axes, "ceil_mode": ceil_mode}
        return self.op(kind, x, shape=(*x.shape[:2], *extents.tolist()), **window, **attributes)

    def resize(self, x, extents, mode="nearest", **attributes):
        shape = (*x.shape[:2], *extents)
        absent = x._replace(name="")
        sizes = self.constant(shape, np.int64)
        return self.op("Resize", x, absent, absent, sizes, shape=shape, mode=mode, **attributes)

    def pad(self, x, before, after, mode="constant"):
        amounts = self.constant([0, 0, *before, 0, 0, *after], np.int64)
        shape = (*x.shape[:2], *np.sum([x.shape[2:], before, after], axis=0).tolist())
        return self.op("Pad", x, amounts, self.constant(0.5, np.float32), shape=shape, mode=mode)

    def shuffle(self, x, factor=2, mode="CRD"):
        n, c, h, w = x.shape
        shape = (n, c // factor**2, h * factor, w * factor)
        return self.op("DepthToSpace", x, shape=shape, blocksize=factor, mode=mode)

    def group_norm(self, x, groups):
        """As PyTorch exports it."""
        ones, zeros = (self.constant(np.full(groups, v), np.float32) for v in (1, 0))
        grouped = self.reshape(x, x.shape[0], groups, math.prod(x.shape[1:]) // groups)
        normal = self.reshape(self.op("InstanceNormalization", grouped, ones, zeros), *x.shape)
        per_channel = (x.shape[1],) + (1,) * (len(x.shape) - 2)
        scaled = self.op("Mul", normal, self.noise(*per_channel))
        return self.op("Add", scaled, self.noise(*per_channel))

    def gate(self, x, kind="GlobalAveragePool"):
        pooled = self.op(kind, x, shape=x.shape[:2] + (1,) * (len(x.shape) - 2))
        return self.op("Mul", x, self.op("Sigmoid", self.convolve(pooled, x.shape[1], kernel=1)))

    def relu(self, x):
        return self.op("Relu", x)

    def case(self, *outputs):
        names = [output.name for output in outputs]
        return make_model(self.nodes, self.inputs, names, self.weights, opset=19), self.inputs


def as_lists(**arrays):
    return {name: np.ravel(array).tolist() for name, array in arrays.items()}


class RandomImage(Image):
    def __init__(self, seed, axes, has_global_ops):
        self.choices = random.Random(f"{seed} {axes}")
        self.axes = axes
        extents = [self.choices.randint(*EXTENTS[axes]) for _ in range(axes)]
        super().__init__((self.choices.choice([1, 1, 1, 2]), 3, *extents), seed)
        self.layers = [self.add_convolution, self.add_pad, self.add_crop, self.add_table]
        self.layers += [self.add_convolution, self.add_detour, self.add_detour, self.add_resize]
        self.layers += [self.add_up_and_down, self.add_pool]
        if has_global_ops:
            self.layers += [self.add_gate, self.add_group_norm, self.add_instance_norm]

    def each(self, *options):
        return np.array([self.choices.choice(options) for _ in range(self.axes)])

    def grow(self, steps):
        x = self.convolve(self.x)
        outputs = []
        for _ in range(steps):
            x = self.choices.choice(self.layers)(x)
            if self.choices.random() < 0.1:
                outputs.append(x)
        return self.case(*outputs, self.convolve(x, 3))

    def add_convolution(self, x, stride=1):
        kernel, dilation = self.each(1, 2, 3, 3, 5), self.each(1, 1, 2)
        pads = [self.each(0, 1, 2), self.each(0, 1, 3)] if self.choices.random() < 0.5 else None
        if min(x.shape[2:]) < 12:
            pads = None
        group = self.choices.choice([1, 1, 1, CHANNELS])
        return self.relu(self.convolve(x, CHANNELS, kernel, stride, dilation, pads, group))

    def add_pool(self, x, stride=1):
        kernel = self.choices.choice([2, 3])
        window = {"kernel": kernel, "stride": stride, "pad": self.choices.choice([0, kernel // 2])}
        if self.choices.random() < 0.5:
            return self.pool(x, ceil_mode=self.choices.randrange(2), **window)
        return self.pool(x, "AveragePool", count_include_pad=self.choices.randrange(2), **window)

    def add_pad(self, x):
        mode = self.choices.choice(["constant", "edge", "reflect"])
        return self.pad(x, self.each(0, 1, 5), self.each(0, 2, 6), mode)

    def add_crop(self, x):
        axis = self.choices.randrange(2, 2 + self.axes)
        return self.slice(x, axis, slice(self.choices.randrange(3), -self.choices.randint(1, 3)))

    def add_table(self, x):
        """A constant that changes along the image, as a positional embedding does."""
        return self.op("Add", x, self.noise(*np.where(self.each(0, 1), x.shape[2:], 1).tolist()))

    def resized(self, x, extents):
        modes = ["nearest", "linear"] + ["cubic"] * (self.axes == 2)
        mode = self.choices.choice(modes)
        attributes = {"coordinate_transformation_mode": self.choices.choice(COORDINATES)}
        if mode == "nearest":
            attributes["nearest_mode"] = self.choices.choice(NEAREST)
        return self.resize(x, extents, mode, **attributes)

    def add_resize(self, x):
        return self.resized(x, [round(e * self.choices.uniform(0.8, 1.25)) for e in x.shape[2:]])

    def down(self, x):
        way = self.choices.randrange(4)
        if way == 0 and self.axes == 2 and x.shape[2] % 2 == x.shape[3] % 2 == 0:
            shape = (x.shape[0], 4 * x.shape[1], x.shape[2] // 2, x.shape[3] // 2)
            return self.convolve(self.op("SpaceToDepth", x, shape=shape, blocksize=2), kernel=1)
        return self.add_pool(x, 2) if way == 1 else self.add_convolution(x, self.each(2, 2, 2, 3))

    def up(self, x):
        way = self.choices.randrange(3)
        if way == 0 and self.axes == 2:
            wide = self.convolve(x, 4 * CHANNELS, kernel=1)
            return self.shuffle(wide, mode=self.choices.choice(["CRD", "DCR"]))
        if way == 1:
            return self.resized(x, [2 * extent for extent in x.shape[2:]])
        kernel, pads = self.each(1, 2, 3, 4), [self.each(0, 1), self.each(0, 1)]
        dilation = self.each(1, 1, 1, 2)
        return self.deconvolve(x, CHANNELS, kernel, 2, dilation, pads, self.each(0, 1))

    def add_up_and_down(self, x):
        return self.down(self.up(x)) if self.axes < 3 else self.up(self.down(x))

    def add_detour(self, x, depth=0):
        """A skip connection around a coarser level, which is brought back to the same size."""
        if min(x.shape[2:]) < 20:
            return x
        y = self.down(x)
        y = self.add_detour(y, 1) if not depth and self.choices.random() < 0.4 else y
        y = self.up(self.choices.choice(self.layers[:4] + self.layers[10:])(y))
        missing = np.subtract(x.shape[2:], y.shape[2:])
        if np.abs(missing).max() > 6:
            y = self.resized(y, x.shape[2:])
        elif missing.any():
            y = self.pad(y, missing // 2, missing - missing // 2)
        if self.choices.random() < 0.5:
            return self.op("Add", x, y)
        return self.convolve(self.concat(1, x, y))

    def add_gate(self, x):
        return self.gate(x, self.choices.choice(["GlobalAveragePool", "GlobalMaxPool"]))

    def add_group_norm(self, x):
        return self.group_norm(x, 2)

    def add_instance_norm(self, x):
        return self.op("InstanceNormalization", x, self.noise(CHANNELS), self.noise(CHANNELS))


def random_image(seed, axes, steps=4, has_global_ops=False):
    """A model and its inputs."""
    return RandomImage(seed, axes, has_global_ops).grow(steps)


def unet(shape, widths, outputs=1, norm_groups=0, with_inputs=True):
    """Two convolutions a level, pools down, transposed convolutions up, and joined skips."""
    g = Image(shape, with_inputs=with_inputs)

    def block(x, width):
        for _ in range(2):
            x = g.convolve(x, width)
            x = g.relu(g.group_norm(x, norm_groups) if norm_groups else x)
        return x

    x, skips = g.x, []
    for width in widths[:-1]:
        skips.append(block(x, width))
        x = g.pool(skips[-1])
    x = block(x, widths[-1])
    for skip in reversed(skips):
        x = block(g.concat(1, skip, g.deconvolve(x, skip.shape[1])), skip.shape[1])
    return g.case(g.convolve(x, outputs, kernel=1))
