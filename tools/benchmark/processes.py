"""Runs jobs in fresh processes, which prepare side by side but are timed one at a time."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# Workers fork from a server that has imported PyTorch but never touched a device.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([f"{__package__}.peers"])


def _start(threads: int | None) -> None:
    import torch

    if threads:
        torch.set_num_threads(threads)


def run_each(
    function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], width: int
) -> list[Any]:
    """`function(*job)` for each job, `width` at a time."""
    threads = max(1, multiprocessing.cpu_count() // width) if width > 1 else None
    with _CONTEXT.Pool(width, _start, (threads,), maxtasksperchild=1) as pool:
        return pool.starmap(function, jobs, chunksize=1)


class Companion:
    """`function(*job, connection)`, started now in a process of its own."""

    def __init__(self, function: Callable[..., None], *job: Any) -> None:
        self.connection, theirs = _CONTEXT.Pipe()
        # PyTorch's compiler starts processes, which a daemon may not.
        self._process = _CONTEXT.Process(target=function, args=(*job, theirs))
        self._process.start()
        theirs.close()

    def close(self) -> None:
        self._process.terminate()
        self._process.join()


def _take_turn(function: Callable[..., Any], job: tuple[Any, ...], barrier: Any, lock: Any) -> Any:
    @contextmanager
    def turn() -> Iterator[None]:
        barrier.wait()
        with lock:
            yield
        barrier.wait()

    try:
        return function(*job, turn())
    except Exception:
        barrier.abort()  # The others would wait for this one for ever.
        raise


def run_in_turns(
    function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], width: int
) -> list[Any]:
    """`function(*job, turn)` for each job. While one is inside `with turn:`, all others wait."""
    results = []
    with _CONTEXT.Manager() as manager:
        for first in range(0, len(jobs), width):
            group = jobs[first : first + width]
            barrier, lock = manager.Barrier(len(group)), manager.Lock()
            turns = [(function, job, barrier, lock) for job in group]
            results += run_each(_take_turn, turns, len(group))
    return results
