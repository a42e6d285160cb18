"""Keeps an error from holding memory.

An error holds the frames of its traceback, and they hold their models, requests and tensors. A
handler that unloads one model to make room for another would then free nothing.
"""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar

from tonnage.errors import TonnageError

_Class = TypeVar("_Class", bound=type)
_PACKAGE = os.path.dirname(__file__) + os.sep
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def release_frames(error: BaseException) -> None:
    """Empties the frames below the one that caught the error."""
    # An emptied frame still has its closure. Where the package's frames explain nothing, they go.
    is_expected = isinstance(error, TonnageError | KeyboardInterrupt)
    last = error.__traceback__
    while last is not None and (entry := last.tb_next) is not None:
        code = entry.tb_frame.f_code
        if not code.co_flags & _RESUMABLE:  # Clearing a generator's frame would close it.
            with contextlib.suppress(RuntimeError):  # It is still running.
                entry.tb_frame.clear()
        if is_expected and code.co_filename.startswith(_PACKAGE):
            last.tb_next = entry.tb_next
        else:
            last = entry


def _releasing(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except BaseException as error:
            del args, kwargs
            release_frames(error)
            raise

    return call


def errors_hold_no_memory(cls: _Class) -> _Class:
    """For the public methods and properties of a class whose objects hold a device's memory."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and not name.endswith("__"):
            continue
        if inspect.isfunction(member):
            setattr(cls, name, _releasing(member))
        elif isinstance(member, property) and member.fget is not None:
            setter = _releasing(member.fset) if member.fset else None
            setattr(cls, name, property(_releasing(member.fget), setter))
    return cls
