"""Runs neural networks on OpenCL devices, with OpenVINO's Python API: `import tonnage as ov`."""

from typing import TYPE_CHECKING

from tonnage import preprocess, properties
from tonnage._async_queue import AsyncInferQueue
from tonnage._compiled_model import CompiledModel
from tonnage._core import Core, compile_model
from tonnage._layout import Layout
from tonnage._model import Model, get_batch, set_batch
from tonnage._native import (
    AllProcessesSnapshot,
    DeviceEstimate,
    MemoryEstimate,
    MemoryFigures,
    MemoryPlan,
    MemorySnapshot,
    ProcessMemory,
    format_bytes,
    get_version,
)
from tonnage._ports import ConstOutput, Output, OVDict
from tonnage._request import InferRequest, ProfilingInfo, VariableState
from tonnage._shapes import Dimension, PartialShape, Shape
from tonnage._tensor import Tensor, Type
from tonnage.errors import (
    DeviceError,
    InferCancelled,
    InvalidArgument,
    InvalidModel,
    OutOfMemory,
    OverBudget,
    PrecisionOverflow,
    RequestBusy,
    TonnageError,
    Unsupported,
)

__version__ = get_version()

_OPENVINO_ONLY = {
    "convert_model": "export the model to ONNX, or convert it with OpenVINO",
    "save_model": "use CompiledModel.export_model",
    "serialize": "use CompiledModel.export_model",
}

if not TYPE_CHECKING:  # or else type checkers would accept any name

    def __getattr__(name: str) -> object:
        advice = f"; {_OPENVINO_ONLY[name]}" if name in _OPENVINO_ONLY else ""
        raise AttributeError(f"module 'tonnage' has no attribute '{name}'{advice}")


__all__ = [
    "AllProcessesSnapshot",
    "AsyncInferQueue",
    "CompiledModel",
    "ConstOutput",
    "Core",
    "DeviceError",
    "DeviceEstimate",
    "Dimension",
    "InferCancelled",
    "InferRequest",
    "InvalidArgument",
    "InvalidModel",
    "Layout",
    "MemoryEstimate",
    "MemoryFigures",
    "MemoryPlan",
    "MemorySnapshot",
    "Model",
    "OVDict",
    "OutOfMemory",
    "Output",
    "OverBudget",
    "PartialShape",
    "PrecisionOverflow",
    "ProcessMemory",
    "ProfilingInfo",
    "RequestBusy",
    "Shape",
    "Tensor",
    "TonnageError",
    "Type",
    "Unsupported",
    "VariableState",
    "compile_model",
    "format_bytes",
    "get_batch",
    "get_version",
    "preprocess",
    "properties",
    "set_batch",
]
