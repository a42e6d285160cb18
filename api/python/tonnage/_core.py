from __future__ import annotations

import io
import os
from collections.abc import Iterable, Sequence
from typing import IO, Any, overload

import numpy as np

from tonnage import _config, _native
from tonnage._compiled_model import CompiledModel
from tonnage._config import Config, device_and_config, to_strings
from tonnage._model import Model
from tonnage._tensor import Tensor, Type
from tonnage._tracebacks import errors_hold_no_memory

PathLike = str | os.PathLike
ModelSource = Model | PathLike | bytes | io.BytesIO
Device = str | Config | None  # or the config, for AUTO


@errors_hold_no_memory
class Core:
    """Finds devices, and reads, estimates and compiles models. Safe to share between threads."""

    def __init__(self, xml_config_file: PathLike = "") -> None:
        self._core = _native.Core(os.fspath(xml_config_file))

    def get_available_devices(self) -> list[str]:
        return self._core.devices()

    available_devices = property(get_available_devices)

    def read_model(
        self,
        model: PathLike | bytes | io.BytesIO,
        weights: PathLike | bytes | Tensor | None = None,
    ) -> Model:
        """Reads OpenVINO IR or ONNX, from a path or from bytes."""
        if isinstance(model, io.BytesIO):
            model = model.getvalue()
        elif isinstance(model, str) and isinstance(weights, Tensor):
            model = model.encode()
        if isinstance(model, bytes):
            if isinstance(weights, bytes) and weights:
                weights = Tensor(np.frombuffer(weights, np.uint8))
            if not weights or isinstance(weights, Tensor):
                blob = weights._blob if isinstance(weights, Tensor) else None
                return Model(self._core.read_bytes(model, blob))
        elif weights is None or isinstance(weights, PathLike):
            return Model(self._core.read_file(os.fspath(model), os.fspath(weights or "")))
        raise TypeError("give the model and its weights both as paths, or both as bytes")

    def compile_model(
        self,
        model: ModelSource,
        device_name: Device = None,
        config: Config | None = None,
    ) -> CompiledModel:
        target = device_and_config(device_name, config)
        return CompiledModel(self._core.load(self._network_of(model), *target))

    def import_model(
        self,
        model_stream: bytes | IO[bytes] | PathLike,
        device_name: Device = "AUTO",
        config: Config | None = None,
    ) -> CompiledModel:
        """Loads what CompiledModel.export_model wrote, on any device."""
        target = device_and_config(device_name, config)
        if isinstance(model_stream, PathLike):
            return CompiledModel(self._core.import_file(os.fspath(model_stream), *target))
        if isinstance(model_stream, io.BytesIO):
            model_stream = model_stream.getvalue()
        data = model_stream if isinstance(model_stream, bytes) else model_stream.read()
        return CompiledModel(self._core.import_bytes(data, *target))

    def query_model(
        self, model: ModelSource, device_name: Device = "AUTO", config: Config | None = None
    ) -> dict[str, str]:
        """The supported layers, each with its device."""
        return self._core.query(self._network_of(model), *device_and_config(device_name, config))

    @overload
    def estimate_memory(
        self, model: ModelSource, device_name: Device = ..., config: Config | None = ...
    ) -> _native.MemoryEstimate: ...

    @overload
    def estimate_memory(
        self, model: list[Any], device_name: Device = ..., config: Config | None = ...
    ) -> _native.DeviceEstimate: ...

    def estimate_memory(
        self, model: Any, device_name: Device = "AUTO", config: Config | None = None
    ) -> Any:
        """What compiling a model, or a list of them, would take. It allocates nothing."""
        several = isinstance(model, list | tuple)
        networks = [self._network_of(each) for each in (model if several else [model])]
        estimate = self._core.estimate(networks, *device_and_config(device_name, config))
        return estimate if several else estimate.networks[0]

    def set_property(self, device_name: Any = "", properties: Any = None) -> None:
        """Takes (properties) for all devices or (device, properties); a dict or one pair."""
        if properties is None:
            device_name, properties = "", device_name
        if isinstance(properties, Sequence):
            properties = dict([properties])  # type: ignore[list-item]
        self._core.set_config(to_strings(properties), device_name)

    def get_property(
        self, device_name: str, property: str | None = None, arguments: Config | None = None
    ) -> Any:
        """Takes (device, key), or (key) for a memory metric summed over all devices."""
        if property is None:
            return self._core.total_metric(device_name)
        given = dict(arguments or {})
        models = {key: value._network for key, value in given.items() if isinstance(value, Model)}
        options = to_strings({key: given[key] for key in given if key not in models}) | models
        return _config.get_property(
            property,
            lambda key: self._core.metric(device_name, key, options if key == property else {}),
            lambda key: self._core.config(device_name, key),
        )

    def get_versions(self, device_name: str) -> dict[str, _native.Version]:
        return self._core.versions(device_name)

    def register_plugin(self, plugin_name: PathLike, device_name: str) -> None:
        self._core.register_plugin(os.fspath(plugin_name), device_name)

    def get_memory_snapshot(self, device_name: str = "AUTO") -> _native.MemorySnapshot:
        """The device and all its owners at one instant."""
        return self._core.snapshot(device_name)

    def get_memory_timeline(self, device_name: str = "AUTO") -> list[_native.MemoryEvent]:
        """The latest 4,096 allocations, releases, evictions and restores."""
        return self._core.timeline(device_name)

    def get_all_processes_snapshot(self, device_name: str = "AUTO") -> _native.AllProcessesSnapshot:
        """What each of this user's Tonnage processes holds on the device."""
        return self._core.all_processes_snapshot(device_name)

    def reset_peak_memory(self, device_name: str = "") -> None:
        self._core.reset_peak_memory(device_name)

    def get_device_profiles(self) -> str:
        """JSON. Saved to a file and named by DEVICE_PROFILE, it lets another machine estimate."""
        return self._core.device_profiles()

    def get_prometheus_text(self) -> str:
        return self._core.prometheus_text()

    def create_device_tensor(self, device_name: str, type: Any, shape: Iterable[int]) -> Tensor:
        """Zeros in device memory, which requests use in place. It counts as the application's."""
        return Tensor._of(self._core.create_device_blob(device_name, Type(type).value, [*shape]))

    def _network_of(self, model: ModelSource) -> _native.Network:
        return (model if isinstance(model, Model) else self.read_model(model))._network


def compile_model(
    model: ModelSource, device_name: Device = "AUTO", config: Config | None = None
) -> CompiledModel:
    return Core().compile_model(model, device_name, config)
