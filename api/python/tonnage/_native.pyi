import enum
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_Bounds = list[tuple[int, int]]
_Config = Mapping[str, str]

def get_version() -> str: ...
def refuse_forked_child() -> None: ...
def format_bytes(count: int, /) -> str: ...
def parse_bytes(text: str, total: int, /) -> int: ...
def parse_shape(text: str, /) -> _Bounds: ...

class ArenaTensor:
    name: str
    purpose: str
    offset: int
    size: int
    first_layer: int
    last_layer: int

class LayerMemory:
    name: str
    type: str
    kernel: str
    live_bytes: int

class TiledAxis:
    axis: int
    tiles: int
    step: int
    halo: int

class TiledRegion:
    first_layer: str
    last_layer: str
    shape: list[int]
    axes: list[TiledAxis]
    tiles: int
    ending: str

class MemoryPlan:
    precision: str
    streams: int
    requests: int
    partitions: int
    partition_rows: int
    tiles: int
    regions: list[TiledRegion]
    between_regions_bytes: int
    streamed_weight_bytes: int
    adaptations: list[str]
    warnings: list[str]
    arena_bytes: int
    arena_lower_bound: int
    layers: list[LayerMemory]
    tensors: list[ArenaTensor]
    launches: int

class MemoryEvent:
    seconds: float
    kind: str
    owner: str
    type: str
    purpose: str
    change: int
    total_bytes: int

class ResidencyFigures:
    resident: bool
    evictions: int
    restores: int

class MemoryFigures:
    name: str
    file: str
    statistics: dict[str, int]
    peak_statistics: dict[str, int]
    breakdown: dict[str, int]
    by_purpose: dict[str, dict[str, int]]
    current_bytes: int
    peak_bytes: int
    device_bytes: int
    host_bytes: int
    committed_bytes: int
    budget: int | None
    residency: ResidencyFigures | None

class MemorySnapshot:
    device: MemoryFigures
    owners: list[MemoryFigures]

class ProcessMemory(MemorySnapshot):
    pid: int
    command: str
    claimed_bytes: int
    all_processes_budget: int | None

class AllProcessesSnapshot:
    device: str
    budget: int | None
    claimed_bytes: int
    processes: list[ProcessMemory]

class MemoryEstimate(MemoryFigures):
    exact: bool
    unbounded_tensors: list[str]
    fits: bool
    available_bytes: int
    limit: str
    needed_bytes: int
    headroom_bytes: int
    already_shared_bytes: int
    notes: list[str]
    advice: list[str]
    plan: MemoryPlan

class DeviceEstimate:
    device: MemoryEstimate
    networks: list[MemoryEstimate]

class ProfileInfo:
    name: str
    layer_type: str
    exec_type: str
    nanoseconds: int
    cpu_microseconds: int

class Version:
    build_number: str
    description: str

class TensorInfo:
    layout: str
    name: str
    names: list[str]
    type: str
    bounds: _Bounds | None

class Blob:
    shape: list[int]
    type: str
    byte_size: int
    on_device: bool
    @staticmethod
    def create(type: str, shape: Sequence[int], /) -> Blob: ...
    @staticmethod
    def wrap(type: str, shape: Sequence[int], array: np.ndarray, /) -> Blob: ...
    def bytes(self) -> np.ndarray: ...
    def copy(self) -> Blob: ...
    def copy_from(self, source: np.ndarray, /) -> None: ...

class ResizeAlgorithm(enum.Enum):
    RESIZE_LINEAR = 0
    RESIZE_CUBIC = 1
    RESIZE_NEAREST = 2
    RESIZE_BILINEAR_PILLOW = 3
    RESIZE_BICUBIC_PILLOW = 4

class Convert:
    def __init__(self, type: str, /) -> None: ...

class Transpose:
    def __init__(self, order: Sequence[int], /) -> None: ...

class Subtract:
    def __init__(self, values: Sequence[float], axis: int, /) -> None: ...

class Divide:
    def __init__(self, values: Sequence[float], axis: int, /) -> None: ...

class Reverse:
    def __init__(self, axis: int, /) -> None: ...

class Crop:
    def __init__(self, axis: int, begin: int, end: int, /) -> None: ...

class Resize:
    def __init__(
        self, axes: Sequence[int], sizes: Sequence[int], method: ResizeAlgorithm, /
    ) -> None: ...

_Step = Convert | Transpose | Subtract | Divide | Reverse | Crop | Resize

class Network:
    name: str
    def clone(self) -> Network: ...
    def inputs(self) -> list[TensorInfo]: ...
    def outputs(self) -> list[TensorInfo]: ...
    def is_dynamic(self) -> bool: ...
    def reshape(self, bounds: Mapping[str, _Bounds], /) -> None: ...
    def add_output(self, name: str, port: int, /) -> None: ...
    def add_preprocessing(
        self, input: str, type: str, bounds: _Bounds, steps: Sequence[_Step], /
    ) -> None: ...
    def add_postprocessing(self, output: str, steps: Sequence[_Step], /) -> None: ...

class State:
    name: str
    def reset(self) -> None: ...
    def get(self) -> Blob: ...
    def set(self, value: Blob, /) -> None: ...

class Progress:
    done: int
    total: int

class Request:
    def set_input(self, index: int, blob: Blob | None, /) -> None: ...
    def set_output(self, index: int, blob: Blob | None, /) -> None: ...
    def get_input(self, index: int, /) -> Blob: ...
    def get_output(self, index: int, /) -> Blob: ...
    def infer(self) -> None: ...
    def start_async(self) -> None: ...
    def wait(self, milliseconds: int, /) -> bool: ...
    def cancel(self) -> None: ...
    def watch_progress(self) -> Progress: ...
    def profile(self) -> list[ProfileInfo]: ...
    def states(self) -> list[State]: ...
    def trim_state(self, tokens: int) -> None: ...

class LoadedNetwork:
    def create_request(self) -> Request: ...
    def inputs(self) -> list[TensorInfo]: ...
    def outputs(self) -> list[TensorInfo]: ...
    def metric(self, key: str, /) -> Any: ...
    def config(self, key: str, /) -> Any: ...
    def memory(self) -> MemoryFigures: ...
    def memory_plan(self) -> MemoryPlan: ...
    def reset_peak_memory(self) -> None: ...
    def release_memory(self) -> None: ...
    def evict(self) -> None: ...
    def prefetch(self) -> None: ...
    def close(self) -> None: ...
    def export_to_file(self, path: str, /) -> None: ...
    def export_to_bytes(self) -> bytes: ...

class Core:
    def __init__(self, plugins_xml: str, /) -> None: ...
    def read_file(self, path: str, weights_path: str, /) -> Network: ...
    def read_bytes(self, model: bytes, weights: Blob | None, /) -> Network: ...
    def load(self, network: Network, device: str, config: _Config, /) -> LoadedNetwork: ...
    def import_file(self, path: str, device: str, config: _Config, /) -> LoadedNetwork: ...
    def import_bytes(self, data: bytes, device: str, config: _Config, /) -> LoadedNetwork: ...
    def query(self, network: Network, device: str, config: _Config, /) -> dict[str, str]: ...
    def estimate(
        self, networks: Sequence[Network], device: str, config: _Config, /
    ) -> DeviceEstimate: ...
    def devices(self) -> list[str]: ...
    def device_profiles(self) -> str: ...
    def versions(self, device: str, /) -> dict[str, Version]: ...
    def register_plugin(self, library: str, device: str, /) -> None: ...
    def set_config(self, config: _Config, device: str, /) -> None: ...
    def config(self, device: str, key: str, /) -> Any: ...
    def metric(self, device: str, key: str, options: Mapping[str, Any], /) -> Any: ...
    def total_metric(self, key: str, /) -> Any: ...
    def snapshot(self, device: str, /) -> MemorySnapshot: ...
    def timeline(self, device: str, /) -> list[MemoryEvent]: ...
    def all_processes_snapshot(self, device: str, /) -> AllProcessesSnapshot: ...
    def prometheus_text(self) -> str: ...
    def reset_peak_memory(self, device: str, /) -> None: ...
    def create_device_blob(self, device: str, type: str, shape: Sequence[int], /) -> Blob: ...
