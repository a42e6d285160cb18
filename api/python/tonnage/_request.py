from __future__ import annotations

import enum
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from tonnage import _native
from tonnage._completion import Completion
from tonnage._ports import Output, OVDict, PortKey
from tonnage._tensor import Tensor, dtype_of, view
from tonnage._tracebacks import errors_hold_no_memory
from tonnage.errors import InvalidArgument, Unsupported

if TYPE_CHECKING:
    from tonnage._compiled_model import CompiledModel

_QUICKER_TO_COPY = 1 << 15  # bytes; wrapping an array has a fixed cost
_QUICKER_ON_THREADS = 1 << 20  # bytes


def _fill(target: np.ndarray, source: np.ndarray) -> None:
    """NumPy copies on one thread, which is several times slower than a GPU's bus."""
    is_plain = source.dtype == target.dtype and source.flags.c_contiguous
    if is_plain and source.nbytes >= _QUICKER_ON_THREADS:
        _native.Blob.wrap("u8", (target.nbytes,), target).copy_from(source)
    else:
        target[...] = source


def _copy(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    copy = np.empty(array.shape, dtype)
    _fill(copy, array)
    return copy


@dataclass(frozen=True)
class ProfilingInfo:
    """The time of one kernel launch or transfer."""

    class Status(enum.Enum):
        NOT_RUN = 0
        OPTIMIZED_OUT = 1
        EXECUTED = 2

    node_name: str
    node_type: str
    exec_type: str
    real_time: timedelta
    cpu_time: timedelta
    status: Status = Status.EXECUTED


@errors_hold_no_memory
class VariableState:
    """A value that a stateful model keeps between the inferences of one request."""

    def __init__(self, state: _native.State) -> None:
        self._state = state
        self.name = state.name

    def reset(self) -> None:
        self._state.reset()

    @property
    def state(self) -> Tensor:
        """A copy."""
        return Tensor._of(self._state.get())

    @state.setter
    def state(self, value: Tensor) -> None:
        self._state.set(value._blob)


class _Input:
    """Passes values to one input of a request."""

    def __init__(self, request: _native.Request, port: Output) -> None:
        self._request = request
        self._index = port.index
        self._type = port.element_type.value
        self._static_shape = tuple(port.shape) if port.partial_shape.is_static else None
        self._own: np.ndarray | None = None
        self._replaced = False

    def set(self, blob: _native.Blob) -> None:
        self._request.set_input(self._index, blob)
        self._replaced = True
        self._own = None  # The request stages uploads in that memory, unless a view holds it.

    def feed(self, value: Any, share: bool) -> None:
        if isinstance(value, Tensor):
            return self.set(value._blob)
        share = share or isinstance(value, np.memmap)  # It may be larger than the memory.
        array = np.asarray(value)
        if self._type == "bf16" and array.dtype != np.uint16:
            raise Unsupported("NumPy has no bf16; pass the bits as uint16")
        if array.dtype.kind not in "biuf":
            raise InvalidArgument(f"an input takes numbers, not {array.dtype}")
        if array.shape != self._static_shape or (share and array.nbytes > _QUICKER_TO_COPY):
            dtype = dtype_of(self._type)
            array = np.require(array, dtype, ["C", "A"]) if share else _copy(array, dtype)
            return self.set(_native.Blob.wrap(self._type, array.shape, array))
        # The request's own memory is pinned where that makes uploads faster.
        if self._replaced:
            self._request.set_input(self._index, None)
            self._replaced = False
        own = self._own
        if own is None:
            own = self._own = view(self._request.get_input(self._index))
        _fill(own, array)

    def drop_view(self) -> None:
        self._own = None


class _Output:
    """Fetches one output of a request."""

    def __init__(self, request: _native.Request, port: Output) -> None:
        self._request = request
        self._index = port.index
        self._stays_in_place = port.partial_shape.is_static
        self._own: np.ndarray | None = None

    def set(self, blob: _native.Blob) -> None:
        self._request.set_output(self._index, blob)
        self._stays_in_place = False
        self._own = None

    def fetch(self, share: bool) -> np.ndarray:
        array = self._own
        if array is None:
            blob = self._request.get_output(self._index)
            if blob.on_device:
                return view(blob.copy())
            array = view(blob)
            self._own = array if self._stays_in_place else None
        return array.view() if share else _copy(array, array.dtype)

    def drop_view(self) -> None:
        self._own = None


@errors_hold_no_memory
class InferRequest:
    """One inference at a time, with its own inputs, outputs and states."""

    def __init__(self, request: _native.Request, model: CompiledModel) -> None:
        self._request = request
        self._model = model
        self._inputs = model._inputs
        self._outputs = model._outputs
        self._feeds = [_Input(request, port) for port in model.inputs]
        self._fetches = [_Output(request, port) for port in model.outputs]
        self._completion = Completion(request)
        self._progress = request.watch_progress()
        self._callback: Callable[[Any], Any] | None = None
        self.userdata: Any = None
        self.latency = 0.0
        """The milliseconds that the last `infer`, or job of a queue, took."""

    def infer(
        self, inputs: Any = None, share_inputs: bool = False, share_outputs: bool = False
    ) -> OVDict:
        """Runs on one array, a list, or a dict by input, name or place.

        Arrays are converted to the model's types. With share_inputs, large ones are read where they
        are; with share_outputs the results are views, which the next inference overwrites.
        """
        self._feed(inputs, share_inputs)
        self._run()
        return self._results(share_outputs)

    def start_async(
        self, inputs: Any = None, userdata: Any = None, share_inputs: bool = False
    ) -> None:
        self._feed(inputs, share_inputs)
        if userdata is not None:
            self.userdata = userdata
        self._completion.start(None if self._callback is None else self._call_back)

    def set_callback(self, callback: Callable[[Any], Any], userdata: Any = None) -> None:
        """Has callback(userdata) called on another thread after each successful start_async."""
        self.userdata = userdata
        self._callback = callback

    def wait(self) -> None:
        """Waits for the inference and its callback, and raises what either raised.

        It also covers the inferences that the callback starts. Ctrl-C cancels them.
        """
        self.wait_for(-1)

    def wait_for(self, timeout: int) -> bool:
        """Waits at most `timeout` milliseconds, and says whether the inference is over."""
        return self._completion.wait(timeout)

    def cancel(self) -> None:
        self._request.cancel()

    @property
    def progress(self) -> tuple[int, int]:
        """The tiles or partitions that are done, and how many there are, for any thread to poll.

        It is of the last inference that had any, and (0, 0) before that.
        """
        return self._progress.done, self._progress.total

    @property
    def results(self) -> OVDict:
        """Copies of the outputs."""
        self._completion.require_idle()
        return self._results(share=False)

    def get_input_tensor(self, index: PortKey = None) -> Tensor:
        return Tensor._of(self._request.get_input(self._inputs.place(index)))

    def get_output_tensor(self, index: PortKey = None) -> Tensor:
        return Tensor._of(self._request.get_output(self._outputs.place(index)))

    def get_tensor(self, key: str | Output) -> Tensor:
        if key in self._outputs.places and key not in self._inputs.places:
            return self.get_output_tensor(key)
        return self.get_input_tensor(key)

    def set_input_tensor(self, index: PortKey | Tensor, tensor: Tensor | None = None) -> None:
        """Takes (tensor) or (index, tensor). The tensor is used in place."""
        key, blob = _key_and_blob(index, tensor)
        self._feeds[self._inputs.place(key)].set(blob)

    def set_output_tensor(self, index: PortKey | Tensor, tensor: Tensor | None = None) -> None:
        """Takes (tensor) or (index, tensor). Each inference fills the tensor."""
        key, blob = _key_and_blob(index, tensor)
        self._fetches[self._outputs.place(key)].set(blob)

    def set_tensor(self, key: str | Output, tensor: Tensor) -> None:
        if key in self._outputs.places and key not in self._inputs.places:
            return self.set_output_tensor(key, tensor)
        self.set_input_tensor(key, tensor)

    def set_tensors(self, tensors: Mapping[Any, Tensor]) -> None:
        for key, tensor in tensors.items():
            self.set_tensor(key, tensor)

    set_input_tensors = set_tensors

    def set_output_tensors(self, tensors: Mapping[Any, Tensor]) -> None:
        for key, tensor in tensors.items():
            self.set_output_tensor(key, tensor)

    def get_compiled_model(self) -> CompiledModel:
        return self._model

    @property
    def model_inputs(self) -> list[Output]:
        return list(self._inputs.all)

    @property
    def model_outputs(self) -> list[Output]:
        return list(self._outputs.all)

    @property
    def input_tensors(self) -> list[Tensor]:
        return [self.get_input_tensor(port) for port in self._inputs.all]

    @property
    def output_tensors(self) -> list[Tensor]:
        return [self.get_output_tensor(port) for port in self._outputs.all]

    def get_profiling_info(self) -> list[ProfilingInfo]:
        """Needs PERF_COUNT."""
        return [
            ProfilingInfo(
                entry.name,
                entry.layer_type,
                entry.exec_type,
                timedelta(microseconds=entry.nanoseconds / 1000),
                timedelta(microseconds=entry.cpu_microseconds),
            )
            for entry in self._request.profile()
        ]

    profiling_info = property(get_profiling_info)

    def query_state(self) -> list[VariableState]:
        return [VariableState(state) for state in self._request.states()]

    def reset_state(self) -> None:
        for state in self._request.states():
            state.reset()

    def trim_state(self, tokens: int) -> None:
        """Keeps the first so many tokens of the key-value cache. Needs MAX_CONTEXT."""
        self._request.trim_state(tokens)

    def _drop_views(self) -> None:
        """They would keep the memory of a closed model's tensors."""
        for feed in self._feeds:
            feed.drop_view()
        for fetch in self._fetches:
            fetch.drop_view()

    def _feed(self, inputs: Any, share: bool) -> None:
        self._completion.require_idle()
        if inputs is None:
            return
        for key, value in self._by_input(inputs):
            self._feeds[self._inputs.place(key)].feed(value, share)

    def _by_input(self, inputs: Any) -> Iterable[tuple[PortKey, Any]]:
        if isinstance(inputs, np.ndarray | Tensor):
            return [(None, inputs)]
        if isinstance(inputs, Mapping):
            return inputs.items()
        if isinstance(inputs, list | tuple):
            lists_arrays = len(inputs) == 1 and hasattr(inputs[0], "shape") and inputs[0].shape
            if len(self._feeds) != 1 or lists_arrays or isinstance(inputs, tuple):
                return enumerate(inputs)
        return [(None, inputs)]

    def _run(self) -> None:
        start = time.perf_counter()
        self._request.infer()
        self.latency = 1000 * (time.perf_counter() - start)

    def _results(self, share: bool) -> OVDict:
        return OVDict(self._outputs, [output.fetch(share) for output in self._fetches])

    def _call_back(self) -> None:
        if self._callback is not None:
            self._callback(self.userdata)


def _key_and_blob(first: PortKey | Tensor, second: Tensor | None) -> tuple[PortKey, _native.Blob]:
    if isinstance(first, Tensor):
        return None, first._blob
    if not isinstance(second, Tensor):
        raise TypeError("expected a Tensor; wrap an array as Tensor(array)")
    return first, second._blob
