from __future__ import annotations

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from tonnage import _native, _workers
from tonnage._compiled_model import CompiledModel
from tonnage._request import InferRequest
from tonnage._tracebacks import errors_hold_no_memory
from tonnage.errors import InferCancelled, InvalidArgument

_SECONDS_BETWEEN_CANCELS = 0.01


class _Slots:
    """Which requests are idle. It holds no memory, so that a worker may outlive a wait."""

    def __init__(self, count: int) -> None:
        self.changed = threading.Condition()
        self.idle = deque(range(count))
        self.inferring: set[int] = set()
        self.abandoned: set[int] = set()
        self.errors: deque[BaseException] = deque()

    def release(self, index: int, error: BaseException | None = None) -> None:
        with self.changed:
            is_expected = index in self.abandoned and isinstance(error, InferCancelled)
            if error is not None and not is_expected:
                self.errors.append(error)
            self.inferring.discard(index)
            self.abandoned.discard(index)
            if index not in self.idle:  # Ctrl-C may come just after a job has gone out.
                self.idle.append(index)
            self.changed.notify_all()

    def wait_for_idle(self, count: int) -> None:
        """Call it with the lock."""
        while len(self.idle) < count:
            self.changed.wait()
        if self.errors:
            raise self.errors.popleft()


@errors_hold_no_memory
class AsyncInferQueue:
    """A pool of requests. start_async takes an idle one, waiting if all are busy.

    An error in an inference or in the callback is raised by the next start_async or wait_all.
    """

    def __init__(self, model: CompiledModel, jobs: int = 0) -> None:
        """With jobs at 0, there are as many requests as keep the model's streams busy."""
        if jobs < 0:
            raise InvalidArgument(f"jobs is {jobs}; give a number of requests, or 0 for the best")
        jobs = jobs or model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._requests = [model.create_infer_request() for _ in range(jobs)]
        self._slots = _Slots(jobs)
        self._callback: Callable[[InferRequest, Any], Any] | None = None

    def set_callback(self, callback: Callable[[InferRequest, Any], Any]) -> None:
        """Has callback(request, userdata) called on another thread after each inference."""
        self._callback = callback

    def start_async(
        self, inputs: Any = None, userdata: Any = None, share_inputs: bool = False
    ) -> None:
        slots = self._slots
        _native.refuse_forked_child()
        _workers.refuse_at_exit()
        with slots.changed:
            slots.wait_for_idle(1)
            index = slots.idle.popleft()
        try:
            self._requests[index]._feed(inputs, share_inputs)
            self._requests[index].userdata = userdata
            slots.inferring.add(index)
            _workers.submit(
                functools.partial(self._work, index), functools.partial(slots.release, index)
            )
        except BaseException:
            slots.release(index)
            raise

    def get_idle_request_id(self) -> int:
        """Waits for an idle request, and returns the one that start_async will take."""
        _native.refuse_forked_child()
        with self._slots.changed:
            self._slots.wait_for_idle(1)
            return self._slots.idle[0]

    def wait_all(self) -> None:
        """Ctrl-C cancels the inferences."""
        _native.refuse_forked_child()
        try:
            with self._slots.changed:
                self._slots.wait_for_idle(len(self._requests))
        except KeyboardInterrupt:
            self._abandon()
            raise

    def is_ready(self) -> bool:
        """Whether start_async would not have to wait."""
        return bool(self._slots.idle)

    @property
    def userdata(self) -> list[Any]:
        return [request.userdata for request in self._requests]

    def __len__(self) -> int:
        return len(self._requests)

    def __getitem__(self, index: int) -> InferRequest:
        return self._requests[index]

    def __iter__(self) -> Iterator[InferRequest]:
        return iter(self._requests)

    def _work(self, index: int) -> None:
        request = self._requests[index]
        request._run()
        self._slots.inferring.discard(index)
        if self._callback is not None:
            self._callback(request, request.userdata)

    def _abandon(self) -> None:
        slots = self._slots
        with slots.changed:
            # A cancel is lost on a job that its thread has not begun yet.
            while inferring := set(slots.inferring):
                slots.abandoned |= inferring
                for index in inferring:
                    self._requests[index].cancel()
                slots.changed.wait(_SECONDS_BETWEEN_CANCELS)
