#pragma once

#include "graph/functions.hpp"
#include "graph/ops/sampling.hpp"

namespace tonnage::graph {

enum class CoordinateMode : std::uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixelForNearest,
  kCropAndResize,
};

enum class NearestMode : std::uint8_t {
  kRoundPreferFloor,
  kRoundPreferCeil,
  kFloor,
  kCeil,
  kSimple,  ///< the ceiling when shrinking, else the floor
};

/// Both read the names that ONNX and IR share.
CoordinateMode ParseCoordinateMode(std::string_view name);
NearestMode ParseNearestMode(std::string_view name);

struct ResizeTarget {
  std::int64_t axis = 0;
  std::int64_t size = 0;
  double scale = 0;  ///< as the model gives it; 0 if it follows from the size
  double crop_start = 0, crop_end = 1;
};

/// Pillow's filters are `antialias` with `exclude_outside`.
struct ResizeSpec {
  std::vector<ResizeTarget> targets;
  ops::Filter filter = ops::Filter::kNearest;
  CoordinateMode coordinates = CoordinateMode::kHalfPixel;
  NearestMode nearest = NearestMode::kRoundPreferFloor;
  double cubic_coefficient = -0.75;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation = 0;  ///< what kCropAndResize gives outside the input
  /// Corners are aligned to extent * scale, and not to the whole number that it is rounded to.
  bool fractional_sizes = false;
};

/// floor(extent * scale), checked.
std::int64_t ScaledExtent(std::int64_t extent, double scale);

/// Any number of axes, of any element type.
Value Resize(Value x, const ResizeSpec& spec);

}  // namespace tonnage::graph
