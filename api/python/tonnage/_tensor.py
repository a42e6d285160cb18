from __future__ import annotations

import enum
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tonnage import _native
from tonnage._shapes import Shape
from tonnage._tracebacks import errors_hold_no_memory
from tonnage.errors import InvalidArgument, Unsupported

_NUMPY_NAMES = {
    "boolean": "bool",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "u16": "uint16",
    "i32": "int32",
    "u32": "uint32",
    "i64": "int64",
    "u64": "uint64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
_DTYPES = {name: np.dtype(numpy_name) for name, numpy_name in _NUMPY_NAMES.items()}
_TYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_DTYPES["bf16"] = np.dtype("uint16")  # NumPy has no such type, so these are the raw bits


class Type(enum.Enum):
    """An element type. Type(np.float32) and Type("f32") both give Type.f32."""

    boolean = "boolean"
    i4 = "i4"
    u4 = "u4"
    i8 = "i8"
    u8 = "u8"
    i16 = "i16"
    u16 = "u16"
    i32 = "i32"
    u32 = "u32"
    i64 = "i64"
    u64 = "u64"
    f16 = "f16"
    bf16 = "bf16"
    f32 = "f32"
    f64 = "f64"

    @classmethod
    def _missing_(cls, value: Any) -> Type:
        if np.dtype(value) not in _TYPE_NAMES:
            raise Unsupported(f"a tensor cannot hold {np.dtype(value)}; convert the array")
        return cls(_TYPE_NAMES[np.dtype(value)])

    def to_dtype(self) -> np.dtype:
        return dtype_of(self.value)

    def get_type_name(self) -> str:
        return self.value

    to_string = get_type_name

    @property
    def bitwidth(self) -> int:
        return 4 if self in (Type.i4, Type.u4) else 8 * self.to_dtype().itemsize

    @property
    def size(self) -> int:
        return math.ceil(self.bitwidth / 8)

    def is_real(self) -> bool:
        return "f" in self.value


def dtype_of(type_name: str) -> np.dtype:
    if type_name not in _DTYPES:
        raise Unsupported(f"NumPy has no type for {type_name}")
    return _DTYPES[type_name]


def view(blob: _native.Blob) -> np.ndarray:
    """An array on the blob's own memory, which it keeps alive."""
    return np.ndarray(blob.shape, dtype_of(blob.type), blob.bytes())


@errors_hold_no_memory
class Tensor:
    """Tensor(array), Tensor(array, shared_memory=True), or Tensor(type, shape) for zeros."""

    _blob: _native.Blob

    def __init__(
        self,
        array: Any = None,
        shape: Iterable[int] | bool | None = None,
        *,
        shared_memory: bool = False,
        type: Any = None,
    ) -> None:
        if isinstance(shape, bool):  # OpenVINO's second argument is either
            shared_memory = shape
            shape = None
        if shape is not None:
            element_type = Type(array if type is None else type)
            self._blob = _native.Blob.create(element_type.value, [int(n) for n in shape])
            return
        if not shared_memory:
            array = np.array(array.data if isinstance(array, Tensor) else array, order="C")
        elif not (isinstance(array, np.ndarray) and array.flags.carray):
            raise InvalidArgument("shared_memory needs a writable NumPy array in C order")
        self._blob = _native.Blob.wrap(Type(array.dtype).value, array.shape, array)

    @classmethod
    def _of(cls, blob: _native.Blob) -> Tensor:
        tensor = cls.__new__(cls)
        tensor._blob = blob
        return tensor

    @property
    def data(self) -> np.ndarray:
        """A view, not a copy. A tensor on the device has none: use copy_from and copy_to."""
        return view(self._blob)

    def get_shape(self) -> Shape:
        return Shape(self._blob.shape)

    def get_element_type(self) -> Type:
        return Type(self._blob.type)

    def get_size(self) -> int:
        return math.prod(self._blob.shape)

    def get_byte_size(self) -> int:
        return self._blob.byte_size

    shape = property(get_shape)
    element_type = property(get_element_type)
    size = property(get_size)
    byte_size = property(get_byte_size)

    def copy_from(self, source: Tensor | np.ndarray) -> None:
        if isinstance(source, Tensor):
            source = view(source._blob.copy()) if source._blob.on_device else source.data
        if self.shape != source.shape or self.element_type.to_dtype() != source.dtype:
            raise InvalidArgument(f"cannot copy {source.dtype} {list(source.shape)} into {self}")
        self._blob.copy_from(np.ascontiguousarray(source))

    def copy_to(self, target: Tensor) -> None:
        target.copy_from(self)

    def __repr__(self) -> str:
        return f"<Tensor: shape{self.shape} type: {self._blob.type}>"
