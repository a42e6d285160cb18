#include <nanobind/ndarray.h>

#include "binding.hpp"

namespace tonnage::python {
namespace {

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Bytes = nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>;
using Strided = nb::ndarray<nb::ro, nb::device::cpu>;

void RequireSize(std::size_t array_bytes, std::size_t tensor_bytes) {
  if (array_bytes != tensor_bytes) throw InvalidArgument("the array is not the size of the tensor");
}

/// The Blob keeps the array alive.
Blob::Ptr WrapArray(std::string_view type, const Shape& shape, const Array& array) {
  RequireSize(array.nbytes(), ByteSize(ToElementType(type), ElementCount(shape)));
  return Blob::Wrap(ToElementType(type), shape, const_cast<void*>(array.data()),
                    DroppedUnderGil(std::make_shared<Array>(array)));
}

/// Of a small array in row-major order. The buffer protocol takes a tenth of nb::ndarray's time.
Blob::Ptr CopyArray(std::string_view type, nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_ND) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&buffer, PyBuffer_Release);
  Blob::Ptr blob =
      Blob::Create(ToElementType(type), Shape(buffer.shape, buffer.shape + buffer.ndim));
  RequireSize(buffer.len, blob->byteSize());
  if (buffer.len) blob->CopyFrom(buffer.buf);
  return blob;
}

/// The array keeps the Blob alive.
Bytes ViewBytes(nb::pointer_and_handle<Blob> blob) {
  static std::uint8_t nothing = 0;
  const std::size_t size = blob.p->byteSize();
  return Bytes(size == 0 ? &nothing : blob.p->data(), {size}, blob.h);
}

void BindBlob(nb::module_& module) {
  nb::class_<Blob>(module, "Blob")
      .def_static("create",
                  [](std::string_view type, const Shape& shape) {
                    return Blob::Create(ToElementType(type), shape);
                  })
      .def_static("wrap", WrapArray, nb::arg(), nb::arg(), nb::arg().noconvert())
      .def_static("copy_of", CopyArray)
      .def_prop_ro("shape", &Blob::shape)
      .def_prop_ro("type", [](const Blob& blob) { return ToString(blob.element_type()); })
      .def_prop_ro("byte_size", &Blob::byteSize)
      .def_prop_ro("on_device", &Blob::on_device)
      .def("bytes", ViewBytes)
      .def("copy_from",
           [](Blob& blob, const Array& source) {
             RequireSize(source.nbytes(), blob.byteSize());
             const Unlocked unlocked;
             blob.CopyFrom(source.data());
           })
      .def("copy", [](const Blob& blob) {
        const Unlocked unlocked;
        Blob::Ptr copy = Blob::Create(blob.element_type(), blob.shape());
        blob.CopyTo(copy->data());
        return copy;
      });
}

/// The same memory as another type of 16 bits. The result keeps `array` alive.
template <class Result>
Result Retyped(const Strided& array, nb::dlpack::dtype_code from, nb::dlpack::dtype_code to) {
  if (array.dtype() != nb::dlpack::dtype{static_cast<std::uint8_t>(from), 16, 1}) {
    throw Unsupported("a tensor cannot hold the array's element type; convert the array");
  }
  const std::vector<std::size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const nb::capsule owner(new Strided(array),
                          [](void* held) noexcept { delete static_cast<Strided*>(held); });
  return Result(const_cast<void*>(array.data()), shape.size(), shape.data(), owner,
                array.stride_ptr(), {static_cast<std::uint8_t>(to), 16, 1});
}

/// NumPy speaks DLPack for every other type.
void BindBfloat16(nb::module_& module) {
  using enum nb::dlpack::dtype_code;
  module.def(
      "bits_of_bfloat16",
      [](const Strided& array) { return Retyped<nb::ndarray<nb::numpy>>(array, Bfloat, UInt); },
      nb::arg().noconvert());
  module.def(
      "bfloat16_capsule",
      [](const Strided& bits) { return Retyped<nb::ndarray<>>(bits, UInt, Bfloat); },
      nb::arg().noconvert());
}

}  // namespace

ElementType ToElementType(std::string_view name) {
  if (const auto type = ParseElementType(name)) return *type;
  throw InvalidArgument("there is no element type " + std::string(name));
}

Bounds ToBounds(const PartialShape& shape) {
  Bounds bounds;
  for (const Dimension& extent : shape) {
    bounds.emplace_back(extent.min, extent.IsBounded() ? extent.max : -1);
  }
  return bounds;
}

PartialShape FromBounds(const Bounds& bounds) {
  PartialShape shape;
  for (const auto& [least, most] : bounds) shape.emplace_back(least, most);
  return shape;
}

void BindTensors(nb::module_& module) {
  BindBlob(module);
  BindBfloat16(module);
  module.def("parse_shape",
             [](std::string_view text) { return ToBounds(ParsePartialShape(text)); });
}

}  // namespace tonnage::python
