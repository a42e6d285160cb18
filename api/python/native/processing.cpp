#include "binding.hpp"

namespace tonnage::python {

void BindSteps(nb::module_& module) {
  using Axes = std::vector<int>;
  using Values = std::vector<double>;
  using Method = steps::Resize::Method;
  nb::enum_<Method>(module, "ResizeAlgorithm")
      .value("RESIZE_LINEAR", Method::kLinear)
      .value("RESIZE_CUBIC", Method::kCubic)
      .value("RESIZE_NEAREST", Method::kNearest)
      .value("RESIZE_BILINEAR_PILLOW", Method::kPillowLinear)
      .value("RESIZE_BICUBIC_PILLOW", Method::kPillowCubic);
  nb::class_<steps::Convert>(module, "Convert")
      .def("__init__", [](steps::Convert* self, std::string_view type) {
        new (self) steps::Convert{ToElementType(type)};
      });
  nb::class_<steps::Transpose>(module, "Transpose").def(nb::init<Axes>());
  nb::class_<steps::Subtract>(module, "Subtract").def(nb::init<Values, int>());
  nb::class_<steps::Divide>(module, "Divide").def(nb::init<Values, int>());
  nb::class_<steps::Reverse>(module, "Reverse").def(nb::init<int>());
  nb::class_<steps::Crop>(module, "Crop").def(nb::init<int, std::int64_t, std::int64_t>());
  nb::class_<steps::Resize>(module, "Resize").def(nb::init<Axes, Shape, Method>());
}

}  // namespace tonnage::python
