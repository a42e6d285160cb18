"""Drives a decoder, in any exporter's spelling, on Tonnage, OpenVINO or ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
_EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


def present_of(past: str) -> str:
    return past.replace("past_key_values", "present")


def _open_head_size(model: Any) -> int:
    """onnxruntime-genai's ports leave it open, but its rotary table tells. Otherwise 0."""
    weights = model.graph.initializer
    return next((2 * table.dims[1] for table in weights if table.name == "cos_cache"), 0)


class Decoder:
    """One conversation. `others` are the inputs that no token changes, such as an encoder's."""

    def __init__(self, names: Sequence[str], others: Mapping[str, np.ndarray] | None) -> None:
        self.names = list(names)
        self.others = {name: array for name, array in (others or {}).items() if name in names}
        self.length = 0

    def step(self, tokens: Any) -> np.ndarray:
        """The logits for more tokens, given as [count] or [batch, count]."""
        ids = np.array(tokens, np.int64, ndmin=2)
        batch, count = ids.shape
        start, end = self.length, self.length + count
        makers: dict[str, Callable[[], np.ndarray]] = {
            "input_ids": lambda: ids,
            "attention_mask": lambda: np.ones((batch, end), np.int64),
            "position_ids": lambda: np.arange(start, end)[None].repeat(batch, 0),
            "cache_position": lambda: np.arange(start, end),
            "beam_idx": lambda: np.arange(batch, dtype=np.int32),
        }
        inputs = {name: makers[name]() for name in self.names if name in makers}
        logits = self._infer(inputs | self.others, batch)
        self.length += count
        return logits

    def greedy(self, prompt: Any, count: int) -> list[int]:
        """The `count` likeliest tokens that follow, one after another. The last is not fed."""
        tokens: list[int] = []
        for _ in range(count):
            tokens.append(int(self.step(tokens[-1:] or prompt)[0, -1].argmax()))
        return tokens

    def reset(self) -> None:
        self.length = 0

    def _infer(self, inputs: Arrays, batch: int) -> np.ndarray:
        raise NotImplementedError


class RequestDecoder(Decoder):
    """On a compiled model of Tonnage's or OpenVINO's. Past inputs, if it has any, get the last
    step's outputs."""

    def __init__(
        self,
        compiled: Any,
        others: Mapping[str, np.ndarray] | None = None,
        share: bool = False,
        head_size: int = 0,
    ) -> None:
        """With `share`, each step overwrites the logits of the one before."""
        super().__init__([port.any_name for port in compiled.inputs], others)
        self.request = compiled.create_infer_request()
        self._ports = {p.any_name: p for p in compiled.inputs if "past_key_values" in p.any_name}
        self._share = share and not self._ports
        self._head_size = head_size
        self._past: Arrays = {}

    def reset(self) -> None:
        super().reset()
        self.request.reset_state()

    def trim(self, length: int) -> None:
        self.request.trim_state(length)
        self.length = length

    def _infer(self, inputs: Arrays, batch: int) -> np.ndarray:
        for name, port in self._ports.items() if not self.length else ():
            heads = port.partial_shape[1].get_length()
            size = self._head_size or port.partial_shape[3].get_length()
            self._past[name] = np.zeros((batch, heads, 0, size), port.element_type.to_dtype())
        outputs = self.request.infer(inputs | self._past, share_outputs=self._share)
        self._past = {name: outputs[present_of(name)] for name in self._ports}
        return outputs["logits"]


class SessionDecoder(Decoder):
    """On ONNX Runtime's CPU provider."""

    def __init__(
        self, model: Path | bytes, capacity: int = 0, options: Any = None, head_size: int = 0
    ) -> None:
        """With a `capacity` in tokens, past and present are one buffer, as onnxruntime-genai has
        them. Only GroupQueryAttention allows that."""
        import onnxruntime

        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        super().__init__([port.name for port in self._session.get_inputs()], None)
        self._ports = [p for p in self._session.get_inputs() if "past_key_values" in p.name]
        self._capacity = capacity
        self._head_size = head_size
        self._past: dict[str, Any] = {}

    def _infer(self, inputs: Arrays, batch: int) -> np.ndarray:
        for port in self._ports if not self.length else ():
            dtype = np.float16 if "16" in port.type else np.float32
            shape = (batch, port.shape[1], self._capacity, self._head_size or port.shape[3])
            self._past[port.name] = self._wrap(np.zeros(shape, dtype))
        binding = self._session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        for name, value in self._past.items():
            binding.bind_ortvalue_input(name, value)
            if self._capacity:
                binding.bind_ortvalue_output(present_of(name), value)
            else:
                binding.bind_output(present_of(name))
        self._session.run_with_iobinding(binding)
        logits, *presents = binding.get_outputs()
        if not self._capacity:
            self._past = dict(zip(self._past, presents, strict=True))
        return np.array(logits.numpy())


def open_peer(
    path: Path,
    others: Mapping[str, np.ndarray] | None = None,
    capacity: int = 0,
    threads: int = 0,
) -> Decoder:
    """The model on its own runtime, with f32 activations and cache. By default, 4-bit products
    would round theirs to int8. With a `capacity` in tokens, a cache that can stays in place."""
    if path.suffix == ".xml":
        import openvino

        config = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
        config |= {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0", "INFERENCE_NUM_THREADS": str(threads)}
        compiled = openvino.Core().compile_model(path, "CPU", config)
        return RequestDecoder(compiled, others, share=capacity > 0)

    import onnx
    import onnxruntime

    model = onnx.load(path, load_external_data=False)
    for attribute in (each for node in model.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry(_EXTERNAL_DATA_FOLDER, str(path.parent))
    stays_in_place = any(node.op_type == "GroupQueryAttention" for node in model.graph.node)
    capacity = capacity if stays_in_place else 0
    return SessionDecoder(model.SerializeToString(), capacity, options, _open_head_size(model))
