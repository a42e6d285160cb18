"""Models of one op each, with seeded random attributes and awkward shapes."""

import numpy as np
from onnx import helper
from onnx_builders import Weight, one_op

FAMILIES = {}


def family(make):
    FAMILIES[make.__name__] = make
    return make


class Draw:
    """Floats are exact in f16, so that a seed gives the same numbers in either `dtype`."""

    def __init__(self, seed, dtype=np.float32):
        self.random = np.random.default_rng(seed)
        self.dtype = dtype

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def numbers(self, count, low, high):
        return [self.number(low, high) for _ in range(count)]

    def flag(self):
        return self.number(0, 1)

    def pick(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def shape(self, least_rank=1, most_rank=4):
        """Mostly short axes, and one that may span several vectors."""
        shape = self.numbers(self.number(least_rank, most_rank), 1, 5)
        if shape:
            shape[self.number(0, len(shape) - 1)] = self.pick(1, 2, 7, 8, 16, 17, 33, 64, 131)
        return shape

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def axes(self, rank):
        chosen = self.random.permutation(rank)[: self.number(1, rank)]
        return [int(axis) - rank * self.flag() for axis in chosen]

    def floats(self, *shape, scale=1.0):
        values = self.random.standard_normal(shape) * scale
        return np.asarray(values, np.float16).astype(self.dtype)

    def integers(self, low, high, *shape, dtype=np.int64):
        return np.asarray(self.random.integers(low, high, shape, dtype, endpoint=True))

    def data(self, *shape):
        """Floats, or integers that a double cannot hold."""
        return self.floats(*shape) if self.number(0, 3) else self.integers(-(2**60), 2**60, *shape)

    def stored(self, value, dtype=None):
        """As a constant of the model, or less often as an input."""
        return Weight(value, dtype) if self.number(0, 2) else np.asarray(value, dtype)

    def maybe(self, value):
        return self.stored(value) if self.flag() else None

    def broadcast(self, shape):
        kept = shape[self.number(0, len(shape)) :]
        return [extent if self.number(0, 2) else 1 for extent in kept]


def window(draw, axes, dilated=True):
    """A kernel, attributes for it, and the least extents of an input."""
    kernel = draw.numbers(axes, 1, 4 if axes < 3 else 3)
    attributes = {"strides": draw.numbers(axes, 1, 3)}
    dilations = [1] * axes
    if draw.number(0, 3):
        attributes["pads"] = [draw.number(0, extent - 1) for extent in kernel * 2]
        if dilated and not draw.number(0, 2):
            dilations = attributes["dilations"] = draw.numbers(axes, 1, 2)
    else:
        attributes["auto_pad"] = draw.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        attributes["strides"] = list(map(min, attributes["strides"], kernel))
    spans = [(extent - 1) * step + 1 for extent, step in zip(kernel, dilations, strict=True)]
    return kernel, attributes, [span + draw.number(0, 9) for span in spans]


def channels(draw):
    """Groups, and the input and output channels of each."""
    grouped = (draw.number(2, 4), draw.number(1, 9), draw.number(1, 9))
    return draw.pick(
        (1, draw.number(1, 40), draw.number(1, 70)), (draw.number(2, 35), 1, 1), grouped
    )


@family
def convolution(draw):
    kernel, attributes, extents = window(draw, draw.pick(1, 2, 2, 3))
    groups, fan_in, fan_out = channels(draw)
    x = draw.floats(draw.number(1, 3), groups * fan_in, *extents)
    weights = draw.stored(draw.floats(groups * fan_out, fan_in, *kernel))
    bias = draw.maybe(draw.floats(groups * fan_out))
    return one_op("Conv", x, weights, bias, group=groups, **attributes)


@family
def transposed_convolution(draw):
    kernel, attributes, extents = window(draw, draw.pick(1, 2, 2, 3))
    groups, fan_in, fan_out = channels(draw)
    if "pads" in attributes and not draw.number(0, 3):
        del attributes["pads"]
        steps = zip(extents, attributes["strides"], kernel, strict=True)
        attributes["output_shape"] = [max((n - 1) * s + k - draw.flag(), 1) for n, s, k in steps]
    elif "pads" in attributes:
        attributes["output_padding"] = [draw.number(0, step - 1) for step in attributes["strides"]]
    x = draw.floats(draw.number(1, 2), groups * fan_in, *extents)
    weights = draw.stored(draw.floats(groups * fan_in, fan_out, *kernel))
    bias = draw.maybe(draw.floats(groups * fan_out))
    return one_op("ConvTranspose", x, weights, bias, group=groups, **attributes)


@family
def pooling(draw):
    op_type = draw.pick("MaxPool", "AveragePool", "LpPool")
    kernel, attributes, extents = window(draw, draw.pick(1, 2, 2, 3), op_type == "MaxPool")
    if "pads" in attributes:
        attributes["ceil_mode"] = draw.flag()
    if op_type == "AveragePool":
        attributes["count_include_pad"] = draw.flag()
    if op_type == "MaxPool" and draw.flag():
        attributes |= {"outputs": 2, "storage_order": draw.flag()}
    x = draw.floats(draw.number(1, 2), draw.pick(1, 3, 16, 21), *extents)
    return one_op(op_type, x, kernel_shape=kernel, **attributes)


@family
def matrix_product(draw):
    m, k, n = (draw.pick(1, 2, 5, 16, 31, 67, 130) for _ in range(3))
    if draw.flag():
        flip_a, flip_b = draw.flag(), draw.flag()
        a, b = draw.floats(*[m, k][:: 1 - 2 * flip_a]), draw.floats(*[k, n][:: 1 - 2 * flip_b])
        c = draw.maybe(draw.floats(*draw.broadcast([m, n])))
        factors = {"alpha": draw.pick(1.0, 0.5), "beta": draw.pick(1.0, -2.0)}
        return one_op("Gemm", a, draw.stored(b), c, transA=flip_a, transB=flip_b, **factors)
    batch = draw.numbers(draw.number(0, 2), 1, 3)
    a = draw.floats(*draw.pick([*batch, m, k], [*draw.broadcast(batch), m, k], [k]))
    b = draw.floats(*draw.pick([*draw.broadcast(batch), k, n], [k, n], [k]))
    return one_op("MatMul", *draw.pick((a, draw.stored(b)), (draw.stored(a), b)))


@family
def einsum(draw):
    extents = dict(zip("abcde", draw.numbers(5, 1, 6), strict=True))
    terms = ["".join(draw.random.permutation(list(extents))[: draw.number(1, 4)]) for _ in "xy"]
    result = "".join(draw.random.permutation(sorted(set("".join(terms))))[: draw.number(0, 4)])
    a, b = (draw.floats(*(extents[label] for label in term)) for term in terms)
    return one_op("Einsum", a, draw.stored(b), equation=f"{','.join(terms)}->{result}")


@family
def broadcasting(draw):
    shape = draw.shape(0, 6)
    a, b = (draw.floats(*draw.broadcast(shape)) for _ in "ab")
    if not draw.number(0, 3):
        return one_op("Where", np.asarray(draw.floats(*shape) > 0), draw.stored(a), draw.stored(b))
    return one_op(draw.pick("Add", "Sub", "Mul", "Max", "Less"), a, draw.stored(b))


@family
def functions(draw):
    names = "Sigmoid Tanh Erf Gelu Softplus Elu Selu HardSwish Mish Softsign Round Sign Atan Sqrt"
    edges = draw.pick([0, -0.0, 0.5, -1.5, 2.5, 2**-13], [20, -20, 100, -100, 1000])
    x = np.concatenate([np.array(edges, draw.dtype), draw.floats(draw.number(1, 40), scale=3)])
    return draw.pick(
        one_op(draw.pick(*names.split()), x),
        one_op(draw.pick(*names.split()), x),
        one_op("Pow", x / 8, draw.stored(draw.pick(2, 0.5, 1, 0), draw.dtype)),
        one_op("Mod", x, draw.stored(draw.pick(3, -0.75), draw.dtype), fmod=1),
        one_op("Clip", x, draw.maybe(draw.floats()), draw.maybe(draw.floats())),
    )


@family
def other_types(draw):
    types = np.int8, np.uint8, np.int32, np.int64, np.float64
    x = draw.integers(0, 11, 2, 3, *draw.numbers(2, 3, 19)).astype(draw.pick(*types))
    wide = x.astype(draw.pick(*types[2:]))
    narrow = x.astype(draw.pick(*types[:2]))
    target = helper.np_dtype_to_tensor_dtype(np.dtype(draw.pick(*types, bool, np.int16)))
    return draw.pick(
        one_op("Cast", draw.pick(x, np.abs(draw.floats(9, scale=20))), to=target),
        one_op("Transpose", draw.pick(x, x > 5)),
        one_op("MatMul", wide, draw.stored(wide[0, 0].T.copy())),
        one_op(draw.pick("ReduceSum", "ReduceMean", "ReduceMax"), wide, Weight(draw.axes(4))),
        one_op("MaxPool", narrow, kernel_shape=[2, 3], pads=[1] * 4),
        one_op("Resize", narrow, None, Weight([1, 1, 2, 2], np.float32)),
        one_op("TopK", wide, Weight([2]), outputs=2),
        one_op("OneHot", x.astype(np.int64) - 3, Weight(7), Weight([2, 5]), axis=draw.axis(5)),
    )


@family
def integer_arithmetic(draw):
    shape = draw.shape()
    a = draw.integers(-(2**62), 2**62, *shape)
    b = draw.integers(1, 2 ** draw.pick(3, 61), *draw.broadcast(shape)) * draw.pick(1, -1)
    op_type = draw.pick("Add", "Sub", "Div", "Mod", "Min", "Greater", "BitwiseXor")
    return one_op(op_type, a, draw.stored(b))


@family
def reduction(draw):
    kinds = ["Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare"]
    x = draw.floats(*draw.shape(1, 5))
    axes, options = draw.axes(x.ndim), {"keepdims": draw.flag()}
    if not draw.number(0, 3):
        options |= {"axis": axes[0], "select_last_index": draw.flag()}
        return one_op(draw.pick("ArgMax", "ArgMin"), np.round(x * 2), **options)
    op_type = "Reduce" + draw.pick(*kinds)
    if draw.flag():
        return one_op(op_type, x, opset=11, axes=axes, **options)
    return one_op(op_type, x, draw.maybe(axes), **options)


@family
def softmax(draw):
    x = draw.floats(*draw.shape(), scale=4)
    op_type = draw.pick("Softmax", "LogSoftmax", "Hardmax")
    return one_op(op_type, x, axis=draw.axis(x.ndim), opset=draw.pick(11, 13))


@family
def normalization(draw):
    groups = draw.number(1, 4)
    count = groups * draw.number(1, 9)
    x = draw.floats(draw.number(1, 3), count, *draw.numbers(draw.number(1, 3), 2, 9))
    scale, bias, mean = (draw.stored(draw.floats(count)) for _ in range(3))
    variance = draw.stored(np.abs(draw.floats(count)) + 0.5)
    axis = draw.axis(x.ndim)
    across = [draw.stored(draw.floats(*x.shape[axis:])) for _ in range(2)]
    return draw.pick(
        one_op("BatchNormalization", x, scale, bias, mean, variance, opset=draw.pick(7, 9, 15)),
        one_op("InstanceNormalization", x, scale, bias),
        one_op("GroupNormalization", x, scale, bias, num_groups=groups, opset=21),
        one_op("LayerNormalization", x, *across, axis=axis),
        one_op("RMSNormalization", x, across[0], axis=axis, opset=23),
        one_op("LpNormalization", x, axis=axis, p=draw.number(1, 2)),
        one_op("LRN", x.reshape(*x.shape[:3], -1), size=draw.pick(1, 3, 5), alpha=0.3),
    )


@family
def slicing(draw):
    x = draw.data(*draw.shape(1, 5))
    axes = draw.axes(x.ndim)
    steps = [draw.pick(1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [draw.number(-x.shape[axis] - 2, x.shape[axis] + 2) for axis in axes]
    ends = [draw.pick(draw.number(-9, 9), 2**62 * step // abs(step)) for step in steps]
    return one_op("Slice", x, draw.stored(starts), *map(Weight, [ends, axes, steps]))


@family
def padding(draw):
    x = draw.data(*draw.shape(1, 5))
    mode = draw.pick("constant", "edge", "reflect", "wrap")
    lowest = [-((extent - 1) // 2) if mode == "constant" else 0 for extent in x.shape]
    pads = [draw.number(low, min(n - 1, 3)) for low, n in zip(lowest * 2, x.shape * 2, strict=True)]
    fill = draw.maybe(np.asarray(3, x.dtype))
    return one_op("Pad", x, draw.stored(pads), fill, mode=mode)


@family
def rearranging(draw):
    shape = draw.shape(1, 5)
    x, axis = draw.data(*shape), draw.axis(len(shape))
    cut = draw.number(0, shape[axis])
    parts = [*np.split(x, [cut], axis), x]
    block = draw.number(1, 3)
    deep = draw.floats(2, 3 * block**2, 2 * block, 5 * block)
    return draw.pick(
        one_op("Transpose", x, perm=draw.random.permutation(x.ndim).tolist()),
        one_op("Tile", x, draw.stored(draw.numbers(x.ndim, 1, 2))),
        one_op("Expand", draw.data(*draw.broadcast(shape)), draw.stored([2, *shape])),
        one_op("Concat", parts[0], *map(draw.stored, parts[1:]), axis=axis),
        one_op("Split", x, draw.stored([cut, shape[axis] - cut]), axis=axis, outputs=2),
        one_op("Trilu", deep, draw.maybe(draw.number(-4, 4)), upper=draw.flag()),
        one_op("DepthToSpace", deep, blocksize=block, mode=draw.pick("DCR", "CRD")),
        one_op("SpaceToDepth", deep, blocksize=block),
    )


@family
def gathering(draw):
    shape = draw.shape()
    x, axis = draw.data(*shape), draw.axis(len(shape))
    bounds, dtype = (-shape[axis], shape[axis] - 1), draw.pick(np.int32, np.int64)
    indices = draw.integers(*bounds, *draw.shape(0, 2), dtype=dtype)
    picks = [draw.number(1, extent) for extent in shape]
    batch = draw.number(0, len(shape) - 1)
    indexed = shape[batch : draw.number(batch + 1, len(shape))]
    tuples = np.stack([draw.integers(-n, n - 1, *shape[:batch], 3) for n in indexed], -1)
    return draw.pick(
        one_op("Gather", x, draw.stored(indices), axis=axis),
        one_op("Gather", Weight(x), indices, axis=axis),
        one_op("GatherElements", x, draw.stored(draw.integers(*bounds, *picks)), axis=axis),
        one_op("GatherND", x, draw.stored(tuples), batch_dims=batch),
    )


@family
def scattering(draw):
    shape = draw.shape()
    x, axis = draw.floats(*shape), draw.axis(len(shape))
    mode = draw.pick("none", "add", "mul", "min", "max")
    repeats = 1 if mode == "none" else 2
    if draw.flag():
        places = draw.random.random([draw.number(1, extent) for extent in shape]).argsort(axis)
        indices = places // repeats - shape[axis] * draw.flag()
        operands = x, draw.stored(indices), draw.floats(*indices.shape)
        return one_op("ScatterElements", *operands, axis=axis, reduction=mode)
    depth = draw.number(1, len(shape))
    places = draw.random.permutation(np.prod(shape[:depth]))[: draw.number(1, 40)] // repeats
    tuples = np.stack(np.unravel_index(places, shape[:depth]), -1)
    updates = draw.floats(len(tuples), *shape[depth:])
    return one_op("ScatterND", draw.stored(x), draw.stored(tuples), updates, reduction=mode)


@family
def ordering(draw):
    shape = draw.shape(1, 3)
    axis = draw.axis(len(shape))
    shape[axis] = draw.pick(1, 9, 33, 128, 129, 1000)
    x = np.round(draw.floats(*shape) * 16)
    k = draw.stored([draw.pick(1, min(5, shape[axis]), draw.number(1, shape[axis]))])
    sums = {"exclusive": draw.flag(), "reverse": draw.flag()}
    return draw.pick(
        one_op("TopK", x, k, axis=axis, largest=draw.flag(), outputs=2),
        one_op("TopK", x, k, axis=axis, largest=draw.flag(), outputs=2),
        one_op("CumSum", x, draw.stored(axis), **sums),
    )


@family
def data_dependent_shapes(draw):
    shape = draw.shape(1, 3)
    x, axis = np.round(draw.floats(*shape)), draw.axis(len(shape))
    mask = draw.floats(shape[axis]) > draw.pick(-9, 0, 9)
    return draw.pick(
        one_op("NonZero", x),
        one_op("Compress", x, draw.stored(mask), axis=axis),
        one_op("Unique", x, sorted=draw.flag(), outputs=4),
        one_op("Range", *(np.array(n) for n in [*draw.numbers(2, -20, 20), draw.pick(1, 3, -2)])),
    )


@family
def resizing(draw):
    axes = draw.pick(1, 2, 2, 2, 3)
    mode = draw.pick("nearest", "linear", "cubic" if axes == 2 else "linear")
    modes = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {"mode": mode, "coordinate_transformation_mode": draw.pick(*modes)}
    x = draw.floats(draw.number(1, 2), draw.pick(1, 3, 18), *draw.numbers(axes, 4, 13))
    if mode == "nearest":
        roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        attributes["nearest_mode"] = draw.pick(*roundings)
        attributes["coordinate_transformation_mode"] = draw.pick("half_pixel", "asymmetric")
    elif mode == "cubic":
        attributes |= {"cubic_coeff_a": draw.pick(-0.5, -0.75), "exclude_outside": draw.flag()}
    # Where a nearest tie falls is a matter of rounding, unless the scale is a power of two.
    if mode == "nearest" or draw.flag():
        choices = [0.25, 0.5, 2, 4] + ([] if mode == "nearest" else [0.625, 1.5, 3])
        scales = [1, 1, *(draw.pick(*choices) for _ in range(axes))]
        return one_op("Resize", x, None, draw.stored(scales, np.float32), opset=18, **attributes)
    sizes = [*x.shape[:2], *draw.numbers(axes, 1, 30)]
    return one_op("Resize", x, None, None, Weight(sizes), **attributes)


@family
def filtered_resizing(draw):
    # ONNX Runtime does not crop an axis whose size stays, so these are larger than any result.
    x = draw.floats(1, draw.pick(1, 3), *draw.numbers(2, 26, 60))
    attributes = {"mode": draw.pick("linear", "cubic"), "antialias": 1, "exclude_outside": 1}
    attributes["keep_aspect_ratio_policy"] = draw.pick("stretch", "not_larger", "not_smaller")
    sizes = Weight(draw.numbers(2, 4, 25))
    if draw.flag():
        return one_op("Resize", x, None, None, sizes, axes=[2, 3], **attributes)
    region = Weight([draw.pick(0, 0.25), 0.125, 0.75, draw.pick(1, 0.5)], np.float32)
    attributes = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    return one_op("Resize", x, region, None, sizes, axes=[2, 3], **attributes)


@family
def fourier(draw):
    # ONNX Runtime is too inexact at longer odd lengths, which test_device_ops.py gives to NumPy.
    length, is_real = draw.pick(1, 2, 6, 8, 15, 32, 49, 128), draw.flag()
    if draw.flag():
        x = draw.floats(draw.number(1, 3), length + draw.number(0, 70), 1)
        window = draw.stored(draw.floats(length))
        return one_op("STFT", x, Weight(draw.number(1, 9)), window, onesided=draw.flag())
    shape = draw.numbers(3, 1, 12)
    x, inverse = draw.floats(*shape, 2 - is_real), draw.flag()
    attributes = {"inverse": inverse, "onesided": int(is_real and not inverse and draw.flag())}
    return one_op("DFT", x, draw.maybe(length), Weight(draw.number(1, 2)), **attributes)


@family
def suppression(draw):
    images, count = draw.number(1, 2), draw.pick(1, 5, 300)
    boxes = draw.integers(0, 40, images, count, 4).astype(draw.dtype)
    scores = np.round(draw.floats(images, draw.number(1, 3), count) * 8)
    limits = [draw.stored([draw.pick(0, 3, 1000)]), Weight([draw.pick(0, 0.3137)], np.float32)]
    limits.append(draw.maybe(np.array([draw.pick(0, 99)], np.float32)))
    return one_op("NonMaxSuppression", boxes, scores, *limits, center_point_box=draw.flag())


@family
def sampling(draw):
    images = draw.number(1, 2)
    x = draw.floats(images, draw.pick(1, 3, 18), *draw.numbers(2, 2, 13))
    if draw.flag():
        grid = draw.floats(images, *draw.numbers(2, 1, 9), 2)
        attributes = {"mode": draw.pick("linear", "nearest"), "align_corners": draw.flag()}
        attributes["padding_mode"] = draw.pick("zeros", "border", "reflection")
        return one_op("GridSample", x, draw.stored(grid), **attributes)
    corners = np.round(draw.floats(7, 2, scale=8))
    regions = np.concatenate([corners, corners + np.round(np.abs(draw.floats(7, 2) * 9)) + 1], 1)
    attributes = {"mode": draw.pick("avg", "max"), "sampling_ratio": draw.number(0, 2)}
    attributes |= {"output_height": draw.number(1, 4), "output_width": draw.number(1, 4)}
    owners = draw.integers(0, images - 1, 7)
    return one_op("RoiAlign", x, regions, owners, spatial_scale=draw.pick(1.0, 0.5), **attributes)


@family
def recurrent(draw):
    op_type, gates = draw.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = draw.pick("forward", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, size = draw.number(1, 9), draw.number(1, 6), draw.number(1, 20)
    hidden = draw.pick(1, 5, 16, 37, 130, 520)
    w = draw.floats(ways, gates * hidden, size, scale=size**-0.5)
    r = draw.floats(ways, gates * hidden, hidden, scale=hidden**-0.5)
    states = [draw.maybe(draw.floats(ways, batch, hidden)) for _ in range(1 + (gates == 4))]
    operands = [draw.floats(steps, batch, size), draw.stored(w), draw.stored(r)]
    operands.append(draw.maybe(draw.floats(ways, 2 * gates * hidden)))
    operands.append(draw.maybe(draw.integers(1, steps, batch, dtype=np.int32)))
    attributes = {"hidden_size": hidden, "direction": direction, "outputs": 1 + len(states)}
    if op_type == "GRU":
        attributes["linear_before_reset"] = draw.flag()
    return one_op(op_type, *operands, *states, **attributes)


@family
def attention(draw):
    batch, shared, queries, keys = draw.number(1, 2), draw.number(1, 3), *draw.numbers(2, 1, 37)
    heads, depth, past = shared * draw.number(1, 2), draw.pick(8, 20), draw.pick(0, 0, 5)
    query = draw.floats(batch, heads, queries, depth)
    current = [draw.floats(batch, shared, keys, depth) for _ in "kv"]
    earlier = [draw.floats(batch, shared, past, depth) for _ in "kv" if past]
    mask = draw.floats(*draw.broadcast([batch, heads]), queries, past + keys)
    mask[..., 0] = 1
    attributes = {"is_causal": draw.flag(), "softcap": draw.pick(0.0, 0.0, 2.0), "opset": 23}
    operands = query, *current, draw.maybe(draw.pick(mask, mask > 0)), *earlier
    return one_op("Attention", *operands, outputs=1 + len(earlier), **attributes)


@family
def quantizing(draw):
    shape, dtype = draw.shape(2, 3), draw.pick(np.int8, np.uint8)
    axis, limits = draw.axis(len(shape)), (np.iinfo(dtype).min, np.iinfo(dtype).max)
    attributes = {"axis": axis, "opset": 21}
    numbers = draw.pick([], [shape[axis]], shape.copy())
    if len(numbers) > 1:
        attributes["block_size"] = draw.pick(2, 16)
        numbers[axis] = -(-shape[axis] // attributes["block_size"])
    scale = draw.stored(2.0 ** draw.integers(-6, -2, *numbers), draw.dtype)
    zero = draw.stored(draw.integers(*limits, *numbers, dtype=dtype))
    if draw.flag():
        return one_op("QuantizeLinear", draw.floats(*shape), scale, zero, **attributes)
    steps = draw.stored(draw.integers(*limits, *shape, dtype=dtype))
    return one_op("DequantizeLinear", steps, scale, zero, **attributes)


@family
def empty_tensors(draw):
    shape = draw.numbers(3, 1, 4)
    axis = draw.number(0, 2)
    full = draw.floats(*shape)
    x = full.take([], axis)
    pads = [int(place == axis) for place in range(3)] * 2
    return draw.pick(
        one_op("Add", x, draw.floats(1)),
        one_op("Concat", x, full, x, axis=axis),
        one_op("Gather", full, np.zeros([0, 2], np.int64), axis=axis),
        one_op("MatMul", x, draw.floats(x.shape[2], 3)),
        one_op("NonZero", x),
        one_op("Pad", x, Weight(pads)),
        one_op(draw.pick("ReduceSum", "ReduceProd"), x, Weight([axis])),
        one_op("Reshape", x, Weight([3, 0]), allowzero=1),
        one_op("Softmax", x),
        one_op("Shape", x),
        one_op("ScatterND", full, np.zeros([0, 3], np.int64), draw.floats(0)),
        one_op("Conv", draw.floats(0, 3, 5), Weight(draw.floats(2, 3, 2))),
        one_op("Resize", draw.floats(0, 3, 5, 5), None, Weight([1, 1, 2, 2], np.float32)),
    )


def make_dynamic(model):
    for port in model.graph.input:
        for dimension in port.type.tensor_type.shape.dim:
            dimension.ClearField("dim_value")


def give_strides(draw, model, inputs):
    """Feeds the first input through a Transpose, so that the op finds it in another layout."""
    name, value = next(iter(inputs.items()), (None, np.zeros(())))
    if value.ndim < 2:
        return inputs
    order = draw.pick(draw.random.permutation(value.ndim), np.r_[0, 2 : value.ndim, 1])
    port = model.graph.input[0]
    port.name = "shuffled"
    for dimension, axis in zip(port.type.tensor_type.shape.dim, order, strict=True):
        dimension.dim_value = value.shape[axis]
    restore = helper.make_node("Transpose", [port.name], [name], perm=order.argsort().tolist())
    model.graph.node.insert(0, restore)
    return {port.name: value.transpose(order).copy()} | dict(list(inputs.items())[1:])


def draw_case(name, seed, dtype=np.float32):
    """A model of a family, and its inputs."""
    draw = Draw([seed, *name.encode()], dtype)
    model, inputs = FAMILIES[name](draw)
    if draw.flag():
        inputs = give_strides(draw, model, inputs)
    if draw.flag():
        make_dynamic(model)
    return model, inputs
