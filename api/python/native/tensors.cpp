#include <nanobind/ndarray.h>
#include <nanobind/stl/variant.h>

#include "binding.hpp"

namespace tonnage::python {
namespace {

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Bytes = nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>;
/// The least and the most of each extent; -1 is no bound.
using Bounds = std::vector<std::pair<std::int64_t, std::int64_t>>;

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

void RequireSize(const Array& array, std::size_t bytes) {
  if (array.nbytes() != bytes) throw InvalidArgument("the array is not the size of the tensor");
}

/// The Blob keeps the array alive.
Blob::Ptr WrapArray(std::string_view type, const Shape& shape, const Array& array) {
  RequireSize(array, ByteSize(ToElementType(type), ElementCount(shape)));
  return Blob::Wrap(ToElementType(type), shape, const_cast<void*>(array.data()),
                    DroppedUnderGil(std::make_shared<Array>(array)));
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
      .def_prop_ro("shape", &Blob::shape)
      .def_prop_ro("type", [](const Blob& blob) { return ToString(blob.element_type()); })
      .def_prop_ro("byte_size", &Blob::byteSize)
      .def_prop_ro("on_device", &Blob::on_device)
      .def("bytes", ViewBytes)
      .def("copy_from",
           [](Blob& blob, const Array& source) {
             RequireSize(source, blob.byteSize());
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

/// The name in the model, of which Python may have seen only an escaped form.
std::string TrueName(const std::vector<TensorInfo>& ports, const std::string& seen) {
  for (const TensorInfo& port : ports) {
    if (nb::cast<std::string>(nb::cast(port.name)) == seen) return port.name;
  }
  return seen;
}

void Reshape(CNNNetwork& network, const std::map<std::string, Bounds>& bounds_by_name) {
  CNNNetwork::PartialShapes shapes;
  const std::vector<TensorInfo> inputs = network.inputs();
  for (const auto& [name, bounds] : bounds_by_name)
    shapes[TrueName(inputs, name)] = FromBounds(bounds);
  const Interruptible call;
  network.reshapePartial(shapes);
}

void AddPreprocessing(CNNNetwork& network, const std::string& input, std::string_view type,
                      const Bounds& bounds, const std::vector<ProcessingStep>& steps) {
  const std::string name = TrueName(network.inputs(), input);
  const Interruptible call;
  network.addPreprocessing(name, ToElementType(type), FromBounds(bounds), steps);
}

void AddPostprocessing(CNNNetwork& network, const std::string& output,
                       const std::vector<ProcessingStep>& steps) {
  const std::string name = TrueName(network.outputs(), output);
  const Interruptible call;
  network.addPostprocessing(name, steps);
}

}  // namespace

ElementType ToElementType(std::string_view name) {
  if (const auto type = ParseElementType(name)) return *type;
  throw InvalidArgument("there is no element type " + std::string(name));
}

void BindTensors(nb::module_& module) {
  BindBlob(module);
  module.def("parse_shape",
             [](std::string_view text) { return ToBounds(ParsePartialShape(text)); });
  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_ro("name", &TensorInfo::name)
      .def_ro("names", &TensorInfo::names)
      .def_ro("layout", &TensorInfo::layout)
      .def_prop_ro("type", [](const TensorInfo& info) { return ToString(info.element_type); })
      .def_prop_ro("bounds", [](const TensorInfo& info) {
        return info.rank_known ? std::optional(ToBounds(info.shape)) : std::nullopt;
      });
  nb::class_<CNNNetwork>(module, "Network")
      .def_prop_rw("name", &CNNNetwork::getName, &CNNNetwork::setName)
      .def("clone", [](const CNNNetwork& network) { return network; })
      .def("inputs", &CNNNetwork::inputs)
      .def("outputs", &CNNNetwork::outputs)
      .def("is_dynamic", &CNNNetwork::isDynamic)
      .def("reshape", Reshape)
      .def("add_output", &CNNNetwork::addOutput, WithoutGil())
      .def("add_preprocessing", AddPreprocessing)
      .def("add_postprocessing", AddPostprocessing);
}

}  // namespace tonnage::python
