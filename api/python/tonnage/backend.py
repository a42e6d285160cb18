"""Tonnage as an `onnx.backend`. ONNX's device "CPU" is the OpenCL CPU, and "CUDA" any GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from tonnage import CompiledModel, Core, Unsupported


def _device_name(device: str) -> str:
    return device.replace("CUDA", "GPU").replace(":", ".").removesuffix(".0")


class TonnageRep(BackendRep):
    def __init__(self, compiled: CompiledModel) -> None:
        self.compiled = compiled
        self._outputs = namedtupledict("Outputs", [port.any_name for port in compiled.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list in the model's order, or a dict by name."""
        by_place = tuple(inputs) if isinstance(inputs, list) else inputs
        return self._outputs(*self.compiled(by_place).to_tuple())


class TonnageBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        devices = Core().available_devices
        return _device_name(device) in devices or (device == "AUTO" and bool(devices))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            Core().estimate_memory(model.SerializeToString(), _device_name(device))
        except Unsupported:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> TonnageRep:
        """Upper-case keyword arguments are config keys. The precision is f32 unless one says."""
        config = {"INFERENCE_PRECISION_HINT": "f32"}
        config |= {key: value for key, value in kwargs.items() if key.isupper()}
        source = model.SerializeToString()
        return TonnageRep(Core().compile_model(source, _device_name(device), config))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        helper = onnx.helper
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=[opset]))
        return cls.prepare(model, device, **kwargs).run(feeds)


is_compatible = TonnageBackend.is_compatible
prepare = TonnageBackend.prepare
run_model = TonnageBackend.run_model
run_node = TonnageBackend.run_node
supports_device = TonnageBackend.supports_device
