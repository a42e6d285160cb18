"""The asynchronous inferences of one request, with their callbacks."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from tonnage import _native, _workers
from tonnage.errors import InferCancelled, RequestBusy, TonnageError


@dataclass(eq=False)
class _Inference:
    is_over: bool = False
    is_abandoned: bool = False  # by Ctrl-C
    error: TonnageError | None = None


class _Progress:
    """What the waiting threads watch. It holds no memory, so that a worker may outlive a wait."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.errors: deque[BaseException] = deque(maxlen=1)
        self.line: deque[_Inference] = deque()  # those whose callbacks have not returned
        self.caller: int | None = None  # the thread that is in a callback

    def finish(self, error: BaseException | None) -> None:
        with self.changed:
            is_expected = self.line.popleft().is_abandoned and isinstance(error, InferCancelled)
            self.caller = None
            if error is not None and not is_expected:
                self.errors.append(error)
            self.changed.notify_all()


class Completion:
    """Callbacks run one at a time, in order. Every method is thread-safe."""

    def __init__(self, request: _native.Request) -> None:
        self._request = request
        self._progress = _Progress()
        self._last = _Inference(is_over=True)

    def start(self, callback: Callable[[], object] | None) -> None:
        progress = self._progress
        _native.refuse_forked_child()
        _workers.refuse_at_exit()
        with progress.changed:
            if progress.caller == threading.get_ident() and progress.line[0].is_abandoned:
                raise InferCancelled("Ctrl-C has ended the wait for this request")
            self.require_idle()
            self._request.start_async()
            self._last = _Inference()
            if callback is not None:
                _workers.submit(
                    functools.partial(self._call, self._last, callback), progress.finish
                )
                progress.line.append(self._last)

    def require_idle(self) -> None:
        """A running inference may be using the memory that inputs and results are copied in."""
        _native.refuse_forked_child()
        if not self._last.is_over and not self._settle(self._last, 0):
            raise RequestBusy("the request is running; call wait() first")

    def wait(self, timeout: int) -> bool:
        """Ctrl-C cancels the inference."""
        _native.refuse_forked_child()
        try:
            return self._wait(timeout)
        except KeyboardInterrupt:
            with self._progress.changed:
                for inference in self._progress.line:
                    inference.is_abandoned = True
                self._request.cancel()
            self._settle(self._last, -1)
            raise

    def _wait(self, timeout: int) -> bool:
        progress = self._progress
        seconds = min(timeout / 1000, threading.TIMEOUT_MAX)
        deadline = time.monotonic() + seconds
        with progress.changed:
            # A callback can wait only for the inference that it has started.
            if progress.line and progress.caller != threading.get_ident():
                limit = None if timeout < 0 else seconds
                if not progress.changed.wait_for(lambda: not progress.line, limit):
                    return False
                if timeout > 0:
                    timeout = max(0, round(1000 * (deadline - time.monotonic())))
            if progress.errors and not progress.line:
                raise progress.errors.pop()
        return self._request.wait(timeout)

    def _settle(self, inference: _Inference, timeout: int) -> bool:
        """Notes how the inference ended, which the runtime forgets when the next one starts."""
        if timeout and not inference.is_over:
            with contextlib.suppress(TonnageError):
                self._request.wait(timeout)
        with self._progress.changed:
            if not inference.is_over:
                try:
                    inference.is_over = self._request.wait(0)
                except TonnageError as error:
                    inference.is_over = True
                    if inference in self._progress.line:
                        inference.error = error.with_traceback(None)
            return inference.is_over

    def _call(self, inference: _Inference, callback: Callable[[], object]) -> None:
        progress = self._progress
        while not self._settle(inference, -1):
            pass  # A call of `infer` on another thread came between.
        with progress.changed:
            while progress.line[0] is not inference:
                progress.changed.wait()
            progress.caller = threading.get_ident()
        error, inference.error = inference.error, None
        if error is not None:
            raise error
        callback()
