"""The threads that run callbacks and the jobs of queues.

Python's exit waits for the work that ordinary threads have started, unless Ctrl-C caused it. It
does not wait for a daemon thread's, and callbacks can then start no more.
"""

import atexit
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import NamedTuple

from tonnage._tracebacks import release_frames
from tonnage.errors import InferCancelled

_IDLE_SECONDS = 2


class _Job(NamedTuple):
    work: Callable[[], None]
    finish: Callable[[BaseException | None], None]
    is_awaited: bool


class _Worker(threading.Thread):
    is_awaited = False


class _Pool:
    """A thread comes whenever there is work and none is idle, so a blocked job starves nobody."""

    def __init__(self) -> None:
        self.is_exiting = False
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._changed = threading.Condition(threading.Lock())
        self._idle = 0
        self._awaited = 0

    def submit(self, job: _Job) -> None:
        with self._changed:
            if not self._idle:
                _Worker(target=self._serve, name="tonnage-worker", daemon=True).start()
                self._idle += 1
            self._idle -= 1
            self._awaited += job.is_awaited
            self._jobs.put(job)

    def wait(self) -> None:
        self.is_exiting = True
        if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            with self._changed:
                self._changed.wait_for(lambda: not self._awaited)

    def _serve(self) -> None:
        while True:
            if not self._run_one():
                with self._changed:
                    if self._idle:  # or else a job is on its way
                        self._idle -= 1
                        return

    def _run_one(self) -> bool:
        try:
            work, finish, is_awaited = self._jobs.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            return False
        threading.current_thread().is_awaited = is_awaited  # type: ignore[attr-defined]
        outcome = None
        try:
            work()
        except BaseException as error:
            release_frames(error)
            outcome = error
        del work
        finish(outcome)
        del finish, outcome  # The error has this frame.
        with self._changed:
            self._idle += 1
            self._awaited -= is_awaited
            if self.is_exiting:
                self._changed.notify_all()
        return True


_pool = _Pool()
atexit.register(_pool.wait)
os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


def refuse_at_exit() -> None:
    """Ends a callback that would go on starting inferences."""
    if _pool.is_exiting and isinstance(threading.current_thread(), _Worker):
        raise InferCancelled("Python is exiting")


def submit(work: Callable[[], None], finish: Callable[[BaseException | None], None]) -> None:
    """Runs `work` on another thread, lets go of it, and calls `finish` with what it raised.

    So whoever `finish` wakes may find the memory of `work` freed already.
    """
    thread = threading.current_thread()
    is_awaited = thread.is_awaited if isinstance(thread, _Worker) else not thread.daemon
    _pool.submit(_Job(work, finish, is_awaited))
