from __future__ import annotations

import enum
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from tonnage import _dlpack, _native
from tonnage._completion import Completion
from tonnage._ports import Output, OVDict, PortKey, key_of
from tonnage._tensor import Tensor, view
from tonnage._tracebacks import errors_hold_no_memory
from tonnage._types import Type, dtype_of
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

    NOT_RUN, OPTIMIZED_OUT, EXECUTED = Status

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
        self._port = port
        self._index = port.index
        self._type = port.element_type.value
        self._static_shape = tuple(port.shape) if port.partial_shape.is_static else None
        self._own: np.ndarray | None = None
        self._replaced = False
        # What the program has set, and may change before the next inference.
        self.tensors: Sequence[Tensor] = ()
        self._passed: _native.Blob | None = None

    def get(self) -> Tensor:
        if len(self.tensors) > 1:
            raise InvalidArgument("the input is a list of tensors; keep those that were set")
        if self.tensors:
            return self.tensors[0]
        if self._static_shape is not None:
            return Tensor._of(self._request.get_input(self._index))
        is_set = self._replaced
        tensor = Tensor._of(self._request.get_input(self._index)) if is_set else Tensor(self._port)
        self.tensors, self._passed = [tensor], tensor._blob
        return tensor

    def set(self, tensors: Sequence[Tensor]) -> None:
        blob = self._joined(tensors)
        self._pass(blob)
        self.tensors, self._passed = tensors, blob

    def refresh(self) -> None:
        """A tensor may have a new shape. A region with gaps, or a list, is copied each time."""
        if (blob := self._joined(self.tensors)) is not self._passed:
            self._pass(blob)
            self._passed = blob

    def _joined(self, tensors: Sequence[Tensor]) -> _native.Blob:
        if len(tensors) == 1:
            return tensors[0]._blob
        if len({(tensor.element_type, *tensor.shape) for tensor in tensors}) != 1:
            raise InvalidArgument("the tensors of a batch need one type and one shape")
        layout = self._port.layout
        axis = layout.get_index_by_name("N") if layout.has_name("N") else 0
        batch = np.concatenate([tensor.data for tensor in tensors], axis)
        return _native.Blob.wrap(tensors[0].element_type.value, batch.shape, batch)

    def _pass(self, blob: _native.Blob) -> None:
        self._request.set_input(self._index, blob)
        self._replaced = True
        self._own = None  # The request stages uploads in that memory, unless a view holds it.

    def feed(self, value: Any, share: bool) -> None:
        if isinstance(value, Tensor):
            return self.set([value])
        self.tensors, self._passed = (), None
        dtype = dtype_of(self._type)
        array = value
        if type(value) is not np.ndarray or value.dtype != dtype:
            share = share or isinstance(value, np.memmap)  # It may be larger than the memory.
            array = self._numbers(value)
        is_small = array.nbytes <= _QUICKER_TO_COPY
        if array.shape != self._static_shape and is_small:
            return self._pass(_native.Blob.copy_of(self._type, np.asarray(array, dtype, "C")))
        if array.shape != self._static_shape or (share and not is_small):
            array = np.require(array, dtype, ["C", "A"]) if share else _copy(array, dtype)
            return self._pass(_native.Blob.wrap(self._type, array.shape, array))
        # The request's own memory is pinned where that makes uploads faster.
        if self._replaced:
            self._request.set_input(self._index, None)
            self._replaced = False
        own = self._own
        if own is None:
            own = self._own = view(self._request.get_input(self._index))
        _fill(own, array)

    def _numbers(self, value: Any) -> np.ndarray:
        if _dlpack.is_lent(value):
            value, lent_type = _dlpack.borrow(value)
            if lent_type is Type.bf16 and self._type != "bf16":
                value = _dlpack.widened(value)
        array = np.asarray(value)
        if self._type == "bf16" and array.dtype != np.uint16:
            raise Unsupported("NumPy has no bf16; pass the bits as uint16")
        if array.dtype.kind not in "biuf":
            raise InvalidArgument(f"an input takes numbers, not {array.dtype}")
        return array

    def drop_view(self) -> None:
        self._own = self._passed = None
        self.tensors = ()


class _Output:
    """Fetches one output of a request."""

    def __init__(self, request: _native.Request, port: Output) -> None:
        self._request = request
        self._index = port.index
        self._last: tuple[_native.Blob, np.ndarray] | None = None  # A view is slow to make.

    def set(self, blob: _native.Blob) -> None:
        self._request.set_output(self._index, blob)
        self._last = None

    def fetch(self, share: bool) -> np.ndarray:
        blob = self._request.get_output(self._index)
        if self._last is None or self._last[0] is not blob:
            self._last = None
            if blob.on_device:
                return view(blob.copy())
            self._last = blob, view(blob)
        array = self._last[1]
        return array.view() if share else _copy(array, array.dtype)

    def drop_view(self) -> None:
        self._last = None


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
        self._started = self._ended = 0.0

    @property
    def latency(self) -> float:
        """The milliseconds that the last inference took, or 0 until it has ended."""
        return 1000 * max(0.0, max(self._ended, self._progress.ended) - self._started)

    def infer(
        self,
        inputs: Any = None,
        share_inputs: bool = False,
        share_outputs: bool = False,
        *,
        decode_strings: bool = True,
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
        self._started = time.monotonic()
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
        return self._feeds[self._inputs.place(index)].get()

    def get_output_tensor(self, index: PortKey = None) -> Tensor:
        return Tensor._of(self._request.get_output(self._outputs.place(index)))

    def get_tensor(self, key: PortKey = None, **named: str | Output) -> Tensor:
        """OpenVINO's keywords for the key, `name` and `port`, work too, here and in set_tensor."""
        key = key_of(key, named)
        if key in self._outputs.places and key not in self._inputs.places:
            return self.get_output_tensor(key)
        return self.get_input_tensor(key)

    def set_input_tensor(
        self, index: PortKey | Tensor = None, tensor: Tensor | None = None
    ) -> None:
        """Takes (tensor) or (index, tensor). The tensor is used in place."""
        key, given = _key_and_tensor(index, tensor)
        self._feeds[self._inputs.place(key)].set([given])

    def set_output_tensor(
        self, index: PortKey | Tensor = None, tensor: Tensor | None = None
    ) -> None:
        """Takes (tensor) or (index, tensor). Each inference fills the tensor."""
        key, given = _key_and_tensor(index, tensor)
        self._fetches[self._outputs.place(key)].set(given._writable_blob)

    def set_tensor(
        self, key: PortKey = None, tensor: Tensor | None = None, **named: str | Output
    ) -> None:
        key = key_of(key, named)
        if key in self._outputs.places and key not in self._inputs.places:
            return self.set_output_tensor(key, tensor)
        self.set_input_tensor(key, tensor)

    def set_tensors(self, key: Any = None, tensors: Any = None, *, inputs: Any = None) -> None:
        """Takes a dict of tensors. Or takes (list) or (input, list), which make up one batch."""
        if tensors is None:
            key, tensors = None, key if inputs is None else inputs
        if isinstance(tensors, Mapping):
            for name, tensor in tensors.items():
                self.set_tensor(name, tensor)
        else:
            batch = [_key_and_tensor(None, tensor)[1] for tensor in tensors]
            self._feeds[self._inputs.place(key)].set(batch)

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
        stale = [feed for feed in self._feeds if feed.tensors]
        for key, value in () if inputs is None else self._by_input(inputs):
            feed = self._feeds[self._inputs.place(key)]
            feed.feed(value, share)
            if feed in stale:
                stale.remove(feed)
        for feed in stale:
            feed.refresh()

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
        self._started = time.monotonic()
        self._request.infer()
        self._ended = time.monotonic()

    def _results(self, share: bool) -> OVDict:
        return OVDict(self._outputs, [output.fetch(share) for output in self._fetches])

    def _call_back(self) -> None:
        if self._callback is not None:
            self._callback(self.userdata)


def _key_and_tensor(first: PortKey | Tensor, second: Tensor | None) -> tuple[PortKey, Tensor]:
    if isinstance(first, Tensor):
        return None, first
    if not isinstance(second, Tensor):
        raise TypeError("expected a Tensor; wrap an array as Tensor(array)")
    return first, second
