#include "graph/decompose/resize.hpp"

#include <algorithm>
#include <cmath>

#include "graph/check.hpp"
#include "graph/decompose/indexing.hpp"

namespace tonnage::graph {
namespace {

using ops::Filter;
using ops::ResizedAxis;

double ScaleOf(const ResizeTarget& target, double extent) {
  return target.scale != 0 ? target.scale : target.size / extent;
}

ResizedAxis Place(const ResizeTarget& target, int axis, double extent, const ResizeSpec& spec) {
  const double scale = ScaleOf(target, extent);
  const double exact_size = target.scale != 0 ? extent * scale : target.size;
  const double last = (spec.fractional_sizes ? exact_size : target.size) - 1;
  const double half_pixel = 0.5 / scale - 0.5;
  const auto line = [&](double origin, double step) {
    return ResizedAxis{axis, target.size, origin, step};
  };
  switch (spec.coordinates) {
    case CoordinateMode::kHalfPixel:
      return line(half_pixel, 1 / scale);
    case CoordinateMode::kHalfPixelSymmetric:
      return line(extent / 2 * (1 - target.size / exact_size) + half_pixel, 1 / scale);
    case CoordinateMode::kPytorchHalfPixel:
      return line(target.size > 1 ? half_pixel : 0, 1 / scale);
    case CoordinateMode::kAlignCorners:
      return line(0, target.size > 1 ? (extent - 1) / last : 0);
    case CoordinateMode::kAsymmetric:
      return line(0, 1 / scale);
    case CoordinateMode::kTfHalfPixelForNearest:
      return line(0.5 / scale, 1 / scale);
    case CoordinateMode::kCropAndResize:
      break;
  }
  const double start = target.crop_start * (extent - 1);
  const double length = (target.crop_end - target.crop_start) * (extent - 1);
  return target.size > 1 ? line(start, length / last) : line(start + length / 2, 0);
}

// What to add to a coordinate so that its floor is the nearest element. A coordinate that should
// be a tie comes out a rounding error to either side, so ties are moved by less than the distance
// between any two coordinates.
double NearestOffset(NearestMode mode, const ResizedAxis& axis) {
  const double nudge = std::min(0x1p-13, 0.125 / std::max<double>(axis.size, 1));
  if (mode == NearestMode::kSimple) mode = axis.step > 1 ? NearestMode::kCeil : NearestMode::kFloor;
  if (mode == NearestMode::kRoundPreferFloor) return 0.5 - nudge;
  if (mode == NearestMode::kRoundPreferCeil) return 0.5 + nudge;
  return mode == NearestMode::kCeil ? 1 - nudge : nudge;
}

Value FillOutside(Value x, const ResizedAxis& axis, double extent, double fill) {
  constexpr double kRoundingSlack = 1e-6;
  const Value index = IotaAlong(x.builder(), axis.size, axis.axis, x.rank());
  const Value position = Convert(index, ElementType::f32) * axis.step + axis.origin;
  const Value inside =
      Apply(Function::kAnd, Apply(Function::kLessEqual, -kRoundingSlack, position),
            Apply(Function::kLessEqual, position, (extent - 1) * (1 + kRoundingSlack)));
  return Select(inside, x, fill);
}

Value Resample(Value x, const std::vector<ResizedAxis>& axes, const ResizeSpec& spec) {
  const ElementType type = x.type();
  const bool through_floats = !IsFloat(type) && spec.filter != Filter::kNearest;
  if (through_floats) x = Convert(x, ElementType::f32);
  // Two axes at once save a pass, but square the taps of a wide filter.
  const std::size_t at_once = spec.antialias ? 1 : 2;
  for (std::size_t first = 0; first < axes.size(); first += at_once) {
    const auto last = axes.begin() + std::min(first + at_once, axes.size());
    x = Emit(ops::Resize{{axes.begin() + first, last},
                         spec.filter,
                         static_cast<float>(spec.cubic_coefficient),
                         spec.exclude_outside},
             {x});
  }
  if (!through_floats) return x;
  const double range = std::ldexp(1, BitWidth(type));
  const double lowest = IsSigned(type) ? -range / 2 : 0;
  return Convert(Clamp(Apply(Function::kRoundEven, x), lowest, lowest + range - 1), type);
}

}  // namespace

CoordinateMode ParseCoordinateMode(std::string_view name) {
  if (name == "half_pixel") return CoordinateMode::kHalfPixel;
  if (name == "half_pixel_symmetric") return CoordinateMode::kHalfPixelSymmetric;
  if (name == "pytorch_half_pixel") return CoordinateMode::kPytorchHalfPixel;
  if (name == "align_corners") return CoordinateMode::kAlignCorners;
  if (name == "asymmetric") return CoordinateMode::kAsymmetric;
  if (name == "tf_half_pixel_for_nn") return CoordinateMode::kTfHalfPixelForNearest;
  if (name == "tf_crop_and_resize") return CoordinateMode::kCropAndResize;
  Reject("'{}' is not a coordinate transformation mode", name);
}

NearestMode ParseNearestMode(std::string_view name) {
  if (name == "round_prefer_floor") return NearestMode::kRoundPreferFloor;
  if (name == "round_prefer_ceil") return NearestMode::kRoundPreferCeil;
  if (name == "floor") return NearestMode::kFloor;
  if (name == "ceil") return NearestMode::kCeil;
  if (name == "simple") return NearestMode::kSimple;
  Reject("'{}' is not a nearest mode", name);
}

std::int64_t ScaledExtent(std::int64_t extent, double scale) {
  // In single precision, as the scale is: 10 * 0.7f is 7 there, and just below it in double.
  const float scaled = static_cast<float>(extent) * static_cast<float>(scale);
  Require(scale > 0 && scaled < 0x1p40F, "{} is not a valid scale", scale);
  return scale == 1 ? extent : static_cast<std::int64_t>(scaled);
}

Value Resize(Value x, const ResizeSpec& spec) {
  Shape shape = x.shape();
  for (const ResizeTarget& target : spec.targets) shape[x.Axis(target.axis)] = target.size;
  if (ElementCount(shape) == 0) return Fill(x.builder(), {x.type(), shape}, 0);

  std::vector<ResizedAxis> placed;
  std::vector<ResizedAxis> sampled;
  for (const ResizeTarget& target : spec.targets) {
    const std::int64_t extent = x.dim(target.axis);
    const double scale = ScaleOf(target, extent);
    const bool cropped = target.crop_start != 0 || target.crop_end != 1;
    if (target.size == extent && scale == 1 && !cropped) continue;
    ResizedAxis axis = Place(target, x.Axis(target.axis), extent, spec);
    placed.push_back(axis);
    if (spec.filter == Filter::kNearest) {
      axis.origin += NearestOffset(spec.nearest, axis);
    } else if (spec.antialias) {
      axis.stretch = std::max(1.0, 1 / scale);
    }
    sampled.push_back(axis);
  }
  std::ranges::sort(sampled, {}, &ResizedAxis::axis);
  Value result = Resample(x, sampled, spec);
  if (spec.coordinates != CoordinateMode::kCropAndResize) return result;
  for (const ResizedAxis& axis : placed) {
    result = FillOutside(result, axis, x.dim(axis.axis), spec.extrapolation);
  }
  return result;
}

}  // namespace tonnage::graph
