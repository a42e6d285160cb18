"""Builds conversions of inputs and outputs into a model, so that they run on the device."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tonnage import _native
from tonnage._layout import Layout, order_between, permuted
from tonnage._model import Model
from tonnage._ports import Output, PortKey
from tonnage._shapes import UNBOUNDED, PartialShape
from tonnage._steps import ColorFormat, Form, Pipeline, ResizeAlgorithm, Steps
from tonnage._tensor import Tensor, Type
from tonnage.errors import InvalidArgument

__all__ = ["ColorFormat", "PrePostProcessor", "ResizeAlgorithm"]


class ModelInfo:
    """The model's own input or output."""

    def __init__(self, port: Output) -> None:
        self.form = Form(port.element_type, port.partial_shape, port.layout)

    def set_layout(self, layout: Layout | str) -> ModelInfo:
        self.form.layout = Layout(layout)
        return self


class TensorInfo:
    """The tensor that the application gives or gets. What is not set is as the model has it."""

    def __init__(self) -> None:
        self.form = Form()
        self.extents: dict[str, int] = {}

    def set_element_type(self, type: object) -> TensorInfo:
        self.form.type = Type(type)
        return self

    def set_layout(self, layout: Layout | str) -> TensorInfo:
        self.form.layout = Layout(layout)
        return self

    def set_shape(self, shape: Any) -> TensorInfo:
        self.form.shape = PartialShape(shape)
        return self

    def set_spatial_static_shape(self, height: int, width: int) -> TensorInfo:
        self.extents |= {"H": height, "W": width}
        return self

    def set_spatial_dynamic_shape(self) -> TensorInfo:
        return self.set_spatial_static_shape(UNBOUNDED, UNBOUNDED)

    def set_color_format(self, format: ColorFormat) -> TensorInfo:
        self.form.color = format
        return self

    def set_from(self, runtime_tensor: Any) -> TensorInfo:
        """Takes the type and the shape of a Tensor or an array."""
        tensor = runtime_tensor if isinstance(runtime_tensor, Tensor) else Tensor(runtime_tensor)
        return self.set_element_type(tensor.element_type).set_shape(tensor.shape)


class PortInfo:
    """An input or an output: the tensor, the model's side, and the steps between them."""

    def __init__(self, port: Output) -> None:
        self._port = port
        self._tensor = TensorInfo()
        self._model = ModelInfo(port)
        self._steps = Steps()

    def tensor(self) -> TensorInfo:
        return self._tensor

    def model(self) -> ModelInfo:
        return self._model


class InputInfo(PortInfo):
    def preprocess(self) -> Steps:
        return self._steps

    def add_to(self, network: _native.Network) -> None:
        source, target = replace(self._tensor.form), replace(self._model.form)
        own = self._port.partial_shape
        shape = own if source.shape is None else source.shape
        if shape.rank.is_dynamic:
            raise InvalidArgument(f"'{self._port.any_name}' has no rank; call set_shape")
        self._infer_layouts(source, target)
        for form in source, target:
            form.layout.names(len(shape))  # raises unless it suits the rank
        if source.shape is None:
            shape = self._infer_shape(source, target)
        for name, extent in self._tensor.extents.items():
            shape[source.layout.get_index_by_name(name)] = extent
        network.add_preprocessing(
            self._port.any_name,
            (source.type or self._port.element_type).value,
            shape.bounds(),
            self._steps.run(Pipeline(source, target, len(shape))),
        )

    def _infer_layouts(self, source: Form, target: Form) -> None:
        """Each end, if it has none, takes the other's through the steps."""
        if source.layout.empty and source.color.value.endswith("X"):
            source.layout = Layout("NHWC")
        if source.layout.empty:
            source.layout = target.layout
            for to in reversed(self._steps.transpositions):
                if isinstance(to, list):
                    source.layout = permuted(source.layout, _inverse(to))
        elif target.layout.empty:
            target.layout = source.layout
            for to in self._steps.transpositions:
                target.layout = (
                    permuted(target.layout, to) if isinstance(to, list) else to or target.layout
                )

    def _infer_shape(self, source: Form, target: Form) -> PartialShape:
        extents = list(self._port.partial_shape)
        orders = [to for to in self._steps.transpositions if isinstance(to, list)]
        if not source.layout.empty:
            orders = [order_between(source.layout, target.layout, len(extents))]
        for order in reversed(orders):
            if len(order) == len(extents):
                extents = [extents[axis] for axis in _inverse(order)]
        shape = PartialShape(extents)
        if source.color.value.endswith("X"):
            shape[source.layout.get_index_by_name("C")] = 4
        return shape


class OutputInfo(PortInfo):
    def postprocess(self) -> Steps:
        return self._steps

    def add_to(self, network: _native.Network) -> None:
        wanted = self._tensor.form
        if wanted.shape is not None or self._tensor.extents or wanted.color.value:
            raise InvalidArgument("an output tensor takes only an element type and a layout")
        pipeline = Pipeline(self._model.form, wanted, len(self._port.partial_shape))
        network.add_postprocessing(self._port.any_name, self._steps.run(pipeline))


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


class PrePostProcessor:
    """Describe each input and output that differs from the model's, then call `build`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._inputs: dict[Output, InputInfo] = {}
        self._outputs: dict[Output, OutputInfo] = {}

    def input(self, key: PortKey = None) -> InputInfo:
        port = self._model.input(key)
        return self._inputs.setdefault(port, InputInfo(port))

    def output(self, key: PortKey = None) -> OutputInfo:
        port = self._model.output(key)
        return self._outputs.setdefault(port, OutputInfo(port))

    def build(self) -> Model:
        """Changes the model, as OpenVINO does, and returns it. On failure, nothing changes."""

        def add_all(network: _native.Network) -> None:
            for source in self._inputs.values():
                source.add_to(network)
            for sink in self._outputs.values():
                sink.add_to(network)

        self._model._change(add_all)
        self._inputs.clear()
        self._outputs.clear()
        return self._model
