"""The exceptions. All are RuntimeErrors, as OpenVINO's are."""


class TonnageError(RuntimeError):
    """The base of them all. The message names the cause and the remedy."""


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


class OverBudget(OutOfMemory):
    """An allocation would have passed a budget, and was not made."""


class DeviceError(TonnageError):
    """The OpenCL driver is missing or reported a failure."""


class InferCancelled(TonnageError):
    """The inference was stopped by `cancel`."""
