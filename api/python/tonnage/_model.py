from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tonnage import _native
from tonnage._ports import HasPorts, Output
from tonnage._shapes import Dimension, PartialShape
from tonnage.errors import InvalidArgument

OutputName = str | tuple[str, int]


class Model(HasPorts):
    """A model that has been read. Its weights stay in the file, which must not be overwritten."""

    def __init__(self, network: _native.Network) -> None:
        self._network = network
        self._read_ports(network)

    def get_friendly_name(self) -> str:
        return self._network.name

    def set_friendly_name(self, name: str) -> None:
        """Also names the model in memory reports."""
        self._change(lambda network: setattr(network, "name", name))

    get_name = get_friendly_name
    name = friendly_name = property(get_friendly_name, set_friendly_name)

    def is_dynamic(self) -> bool:
        return self._network.is_dynamic()

    dynamic = property(is_dynamic)

    def clone(self) -> Model:
        return Model(self._network)

    def reshape(self, shapes: Any) -> None:
        """Takes one shape for a model with one input, or a dict by input, name or place."""
        bounds = {}
        for key, given in (shapes if isinstance(shapes, Mapping) else {None: shapes}).items():
            shape = PartialShape(given)
            if shape.rank.is_dynamic:
                raise InvalidArgument("reshape needs a rank; use -1 for each dynamic extent")
            bounds[self.input(key).any_name] = shape.bounds()
        self._change(lambda network: network.reshape(bounds))

    def add_outputs(self, outputs: OutputName | list[OutputName]) -> list[Output]:
        """Makes outputs of tensors, given by name or as (layer, port), and returns the new ones."""

        def add_all(network: _native.Network) -> None:
            for output in outputs if isinstance(outputs, list) else [outputs]:
                name, port = (output, 0) if isinstance(output, str) else output
                network.add_output(name, port)

        before = len(self.outputs)
        self._change(add_all)
        return self.outputs[before:]

    def _change(self, change: Callable[[_native.Network], None]) -> None:
        """Works on a copy, so that neither a failure nor a load in another thread is affected."""
        network = self._network.clone()
        change(network)
        self._network = network
        self._read_ports(network)


def get_batch(model: Model) -> Dimension:
    """The first extent of the first input."""
    return model.input(0).get_partial_shape().get_dimension(0)


def set_batch(model: Model, batch_size: int | Dimension) -> None:
    """Sets the first extent of the first input, and of every input that shares it."""
    batch = get_batch(model)
    shapes = {port: port.partial_shape for port in model.inputs}
    model.reshape(
        {port: [batch_size, *shape[1:]] for port, shape in shapes.items() if shape[:1] == [batch]}
    )
