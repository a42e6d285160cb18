"""The exceptions. All are RuntimeErrors, as OpenVINO's are.

Messages are for people. Programs read the attributes, which are empty or 0 where they do not apply.
"""

from collections.abc import Mapping
from types import MappingProxyType


class TonnageError(RuntimeError):
    """The base of them all. The message names the cause and the remedy."""

    layer: str = ""  # the name of the model's node that is at fault
    layer_type: str = ""
    path: str = ""  # the file that is at fault


class InvalidArgument(TonnageError, ValueError):
    """A wrong name, shape, type, key, value or device."""


class InvalidModel(InvalidArgument):
    """A model file that is missing, damaged or contradicts itself."""


class Unsupported(InvalidArgument):
    """A valid model that uses an op, a type or a format that Tonnage lacks."""


class RequestBusy(InvalidArgument):
    """The request is running, so it cannot be changed or started again."""


class OutOfMemory(TonnageError, MemoryError):
    """The driver or the host refused an allocation."""

    needed_bytes: int = 0
    available_bytes: int = 0


class OverBudget(OutOfMemory):
    """An allocation would have passed a budget, and was not made."""

    budget_key: str = ""  # such as "MEMORY_BUDGET"
    holders: Mapping[str, int] = MappingProxyType({})  # the other owners' bytes within that budget


class DeviceError(TonnageError):
    """The OpenCL driver is missing or reported a failure."""

    status: int = 0  # OpenCL's error code


class PrecisionOverflow(TonnageError):
    """A value of `layer` passed the range of f16, and an output depends on it."""

    output: str = ""  # the first output or state that is spoiled, where that is known
    precision: str = ""  # the INFERENCE_PRECISION_HINT to load the network with instead


class InferCancelled(TonnageError):
    """The inference was stopped by `cancel`."""
