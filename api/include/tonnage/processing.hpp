#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "tonnage/element_type.hpp"

namespace tonnage {

/// What CNNNetwork::addPreprocessing and addPostprocessing build into a network. A negative axis
/// counts from the end.
namespace steps {

struct Convert {
  ElementType type = ElementType::f32;
};

/// Axis i of the result is axis `order[i]` of the tensor.
struct Transpose {
  std::vector<int> order;
};

/// For floats. One value for all elements, or one for each place along the axis.
struct Subtract {
  std::vector<double> values;
  int axis = 0;
};

/// As Subtract.
struct Divide {
  std::vector<double> values;
  int axis = 0;
};

/// Turns BGR into RGB, for instance.
struct Reverse {
  int axis = 0;
};

/// Keeps `begin` to before `end`. Negative ones count from the end, and both stop at the edges.
struct Crop {
  int axis = 0;
  std::int64_t begin = 0;
  std::int64_t end = INT64_MAX;
};

/// Samples at pixel centres. The Pillow methods also smooth when they shrink.
struct Resize {
  enum class Method : std::uint8_t { kLinear, kCubic, kNearest, kPillowLinear, kPillowCubic };

  std::vector<int> axes;
  std::vector<std::int64_t> sizes;
  Method method = Method::kLinear;
};

}  // namespace steps

using ProcessingStep = std::variant<steps::Convert, steps::Transpose, steps::Subtract,
                                    steps::Divide, steps::Reverse, steps::Crop, steps::Resize>;

}  // namespace tonnage
