from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tonnage._compiled_model import CompiledModel
from tonnage._request import InferRequest
from tonnage.errors import InvalidArgument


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
        self._idle = deque(range(jobs))
        self._errors: deque[BaseException] = deque()
        self._changed = threading.Condition()
        self._callback: Callable[[InferRequest, Any], Any] | None = None
        self._workers = ThreadPoolExecutor(jobs, "tonnage-queue")

    def set_callback(self, callback: Callable[[InferRequest, Any], Any]) -> None:
        """Has callback(request, userdata) called on another thread after each inference."""
        self._callback = callback

    def start_async(
        self, inputs: Any = None, userdata: Any = None, share_inputs: bool = False
    ) -> None:
        with self._changed:
            self.get_idle_request_id()
            index = self._idle.popleft()
        try:
            self._requests[index]._feed(inputs, share_inputs)
            self._requests[index].userdata = userdata
            self._workers.submit(self._work, index)
        except BaseException:
            self._release(index)
            raise

    def get_idle_request_id(self) -> int:
        """Waits for an idle request, and returns the one that start_async will take."""
        with self._changed:
            self._changed.wait_for(lambda: self._idle)
            self._raise_first_error()
            return self._idle[0]

    def wait_all(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._idle) == len(self._requests))
            self._raise_first_error()

    def is_ready(self) -> bool:
        """Whether start_async would not have to wait."""
        return bool(self._idle)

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
        try:
            request._run()
            if self._callback is not None:
                self._callback(request, request.userdata)
        except BaseException as error:
            self._errors.append(error)
        finally:
            self._release(index)

    def _release(self, index: int) -> None:
        with self._changed:
            self._idle.append(index)
            self._changed.notify_all()

    def _raise_first_error(self) -> None:
        if self._errors:
            raise self._errors.popleft()
