from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tonnage import _native
from tonnage._layout import Layout
from tonnage._shapes import PartialShape, Shape
from tonnage._tensor import Type
from tonnage._tracebacks import errors_hold_no_memory
from tonnage.errors import InvalidArgument


class Output:
    """An input or an output of a model, as it was when asked for."""

    def __init__(self, info: _native.TensorInfo, index: int) -> None:
        self._info = info
        self._index = index
        self._name = info.name

    def get_any_name(self) -> str:
        return self._name

    def get_names(self) -> set[str]:
        return set(self._info.names)

    def get_index(self) -> int:
        """Its place among the model's inputs, or outputs."""
        return self._index

    def get_element_type(self) -> Type:
        return Type(self._info.type)

    def get_partial_shape(self) -> PartialShape:
        return PartialShape(self._info.bounds)

    def get_shape(self) -> Shape:
        return self.get_partial_shape().to_shape()

    def get_layout(self) -> Layout:
        """Empty unless an IR file names the input's axes."""
        return Layout(self._info.layout)

    any_name = property(get_any_name)
    names = property(get_names)
    index = property(get_index)
    element_type = property(get_element_type)
    partial_shape = property(get_partial_shape)
    shape = property(get_shape)
    layout = property(get_layout)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Output) and (self._name, self._index) == (
            other._name,
            other._index,
        )

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        names = ", ".join(self._info.names)
        return f"<Output: names[{names}] shape{self.partial_shape} type: {self._info.type}>"


ConstOutput = Output
PortKey = int | str | Output | None


class Ports:
    """The inputs, or the outputs, of a model. Each is found by place, by name or by itself."""

    def __init__(self, kind: str, infos: Sequence[_native.TensorInfo]) -> None:
        self.kind = kind
        self.all = [Output(info, index) for index, info in enumerate(infos)]
        self.places: dict[PortKey, int] = {None: 0} if len(infos) == 1 else {}
        for index, info in enumerate(infos):
            self.places |= dict.fromkeys(info.names, index)
        for index, port in enumerate(self.all):
            self.places |= {index: index, port: index, port.any_name: index}

    def place(self, key: PortKey) -> int:
        """None finds the only one."""
        try:
            return self.places[key]
        except KeyError:
            problem = f"say which {self.kind}" if key is None else f"no {self.kind} is {key!r}"
            names = [port.any_name for port in self.all]
            raise InvalidArgument(f"{problem}; the model's {self.kind}s are {names}") from None


@errors_hold_no_memory
class HasPorts:
    """What a model and a compiled model have in common."""

    _inputs: Ports
    _outputs: Ports

    def _read_ports(self, network: _native.Network | _native.LoadedNetwork) -> None:
        self._inputs = Ports("input", network.inputs())
        self._outputs = Ports("output", network.outputs())

    @property
    def inputs(self) -> list[Output]:
        return list(self._inputs.all)

    @property
    def outputs(self) -> list[Output]:
        return list(self._outputs.all)

    def input(self, key: PortKey = None) -> Output:
        return self._inputs.all[self._inputs.place(key)]

    def output(self, key: PortKey = None) -> Output:
        return self._outputs.all[self._outputs.place(key)]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: inputs{self.inputs} outputs{self.outputs}>"


class OVDict(Mapping[Any, np.ndarray]):
    """The results of an inference, by output, name or place."""

    def __init__(self, ports: Ports, arrays: list[np.ndarray]) -> None:
        self._ports = ports
        self._arrays = arrays

    def __getitem__(self, key: Any) -> np.ndarray:
        if isinstance(key, int) and -len(self) <= key < 0:
            return self._arrays[key]
        return self._arrays[self._ports.places[key]]

    def __iter__(self) -> Iterator[Output]:
        return iter(self._ports.all)

    def __len__(self) -> int:
        return len(self._arrays)

    def names(self) -> tuple[set[str], ...]:
        return tuple(port.names for port in self)

    def to_dict(self) -> dict[Output, np.ndarray]:
        return dict(self)

    def to_tuple(self) -> tuple[np.ndarray, ...]:
        return tuple(self._arrays)

    def __repr__(self) -> str:
        return repr(self.to_dict())
