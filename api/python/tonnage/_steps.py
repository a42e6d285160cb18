"""Turns steps that speak of layouts and colours into the native ones, which speak of axes."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tonnage import _native
from tonnage._layout import Layout, order_between, permuted
from tonnage._shapes import PartialShape
from tonnage._tensor import Type
from tonnage.errors import InvalidArgument, Unsupported

ResizeAlgorithm = _native.ResizeAlgorithm


class ColorFormat(enum.Enum):
    """The X is a fourth channel that is dropped."""

    UNDEFINED = ""
    RGB = "RGB"
    BGR = "BGR"
    RGBX = "RGBX"
    BGRX = "BGRX"


@dataclass
class Form:
    """What is known of a tensor. `build` infers the fields that were not set."""

    type: Type | None = None
    shape: PartialShape | None = None
    layout: Layout = field(default_factory=Layout)
    color: ColorFormat = ColorFormat.UNDEFINED


class Pipeline:
    """Collects native steps, following a tensor from one form to another."""

    def __init__(self, source: Form, target: Form, rank: int) -> None:
        self.steps: list[_native._Step] = []
        self.layout = source.layout
        self.color = source.color
        self.target = target
        self.rank = rank

    def convert(self, element_type: Type | None) -> None:
        if element_type := element_type or self.target.type:
            self.steps.append(_native.Convert(element_type.value))

    def transpose(self, to: Layout | list[int] | None) -> None:
        if isinstance(to, list):
            order, self.layout = to, permuted(self.layout, to)
        else:
            to = to or self.target.layout
            if to.empty or self.layout.empty:
                raise InvalidArgument("convert_layout needs both layouts; call set_layout")
            order, self.layout = order_between(self.layout, to, self.rank), to
        if order != list(range(self.rank)):
            self.steps.append(_native.Transpose(order))

    def channel_axis(self) -> int:
        return self.layout.get_index_by_name("C")

    def per_channel(
        self, step: Callable[[list[float], int], _native._Step], values: list[float]
    ) -> None:
        self.steps.append(step(values, self.channel_axis() if len(values) > 1 else 0))

    def recolor(self, to: ColorFormat) -> None:
        source, self.color = self.color, to
        if source == to:
            return
        if source == ColorFormat.UNDEFINED:
            raise InvalidArgument("convert_color needs the tensor's; call set_color_format")
        if to not in (ColorFormat.RGB, ColorFormat.BGR):
            raise Unsupported(f"colours convert to RGB or BGR, not to {to.name}")
        if source.value.endswith("X"):
            self.steps.append(_native.Crop(self.channel_axis(), 0, 3))
        if not source.value.startswith(to.value):
            self.steps.append(_native.Reverse(self.channel_axis()))

    def resize(self, algorithm: ResizeAlgorithm, sizes: list[int]) -> None:
        if not sizes:
            shape = self.target.shape or PartialShape.dynamic(self.rank)
            extents = [shape[self.target.layout.get_index_by_name(name)] for name in "HW"]
            if any(extent.is_dynamic for extent in extents):
                raise InvalidArgument("the height or the width to reach is open; give resize both")
            sizes = [extent.get_length() for extent in extents]
        axes = [self.layout.get_index_by_name(name) for name in "HW"]
        self.steps.append(_native.Resize(axes, sizes, algorithm))

    def crop(self, begin: list[int], end: list[int]) -> None:
        if len(begin) != len(end):
            raise InvalidArgument(f"crop has {len(begin)} beginnings and {len(end)} ends")
        self.steps += map(_native.Crop, range(len(begin)), begin, end)

    def finish(self) -> list[_native._Step]:
        """Adds the conversions that were left unsaid."""
        self.convert(None)
        if not (self.layout.empty or self.target.layout.empty):
            self.transpose(None)
        return self.steps


class Steps:
    """Run in the order of the calls, each of which returns the same object."""

    def __init__(self) -> None:
        self._calls: list[Callable[[Pipeline], None]] = []
        self.transpositions: list[Layout | list[int] | None] = []

    def _then(self, call: Callable[[Pipeline], None]) -> Steps:
        self._calls.append(call)
        return self

    def run(self, pipeline: Pipeline) -> list[_native._Step]:
        for call in self._calls:
            call(pipeline)
        return pipeline.finish()

    def convert_element_type(self, type: object = None) -> Steps:
        """By default, to the type at the far end: the model's input, or the output tensor."""
        element_type = None if type is None else Type(type)
        return self._then(lambda pipeline: pipeline.convert(element_type))

    def convert_layout(self, dst_layout: Layout | str | Sequence[int] | None = None) -> Steps:
        """To a layout, by default the one at the far end; or by an order of axes."""
        to: Layout | list[int] | None = None
        if dst_layout is not None:
            to = Layout(dst_layout) if isinstance(dst_layout, Layout | str) else list(dst_layout)
        self.transpositions.append(to)
        return self._then(lambda pipeline: pipeline.transpose(to))

    def convert_color(self, dst_format: ColorFormat) -> Steps:
        return self._then(lambda pipeline: pipeline.recolor(dst_format))

    def reverse_channels(self) -> Steps:
        return self._then(lambda p: p.steps.append(_native.Reverse(p.channel_axis())))

    def mean(self, values: float | Sequence[float]) -> Steps:
        """Subtracts one value, or one for each channel."""
        numbers = np.ravel(values).tolist()
        return self._then(lambda pipeline: pipeline.per_channel(_native.Subtract, numbers))

    def scale(self, values: float | Sequence[float]) -> Steps:
        """Divides by one value, or one for each channel."""
        numbers = np.ravel(values).tolist()
        return self._then(lambda pipeline: pipeline.per_channel(_native.Divide, numbers))

    def resize(
        self, alg: ResizeAlgorithm, dst_height: int | None = None, dst_width: int | None = None
    ) -> Steps:
        """By default, to the model's height and width."""
        sizes = [size for size in (dst_height, dst_width) if size is not None]
        return self._then(lambda pipeline: pipeline.resize(alg, sizes))

    def crop(self, begin: Sequence[int], end: Sequence[int]) -> Steps:
        """From `begin` to before `end` along each axis. Negative ones count from the end."""
        return self._then(lambda pipeline: pipeline.crop(list(begin), list(end)))
