#pragma once

#include "graph/op.hpp"

/// Ops that interpolate between the elements of a tensor.
namespace tonnage::graph::ops {

enum class Filter : std::uint8_t { kNearest, kLinear, kCubic };

/// Output element i of the axis lies at input coordinate `origin + i * step`. The nearest filter
/// takes the floor of that.
struct ResizedAxis {
  int axis = 0;
  std::int64_t size = 0;
  double origin = 0;
  double step = 1;
  double stretch = 1;  ///< widens the filter, to antialias; at least 1
  /// If not negative, the origin is this element of the op's second input, in fixed point.
  int origin_index = -1;
};

/// Resamples one or two axes, which are sorted. Beyond the edges, the edge repeats.
struct Resize {
  static constexpr std::string_view kName = "Resize";
  /// Coordinates are fixed-point numbers with this many bits of fraction.
  static constexpr int kFractionBits = 36;
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  Resize Permuted(const Axes& order) const;

  std::vector<ResizedAxis> axes;
  Filter filter = Filter::kNearest;
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;  ///< taps beyond the edges weigh nothing instead
};

enum class Border : std::uint8_t { kZeros, kEdge, kReflect };

/// Inputs: [n, c, spatial...] with two or three spatial axes, and a grid [n, output..., 2 or 3] of
/// coordinates from -1 to 1, the innermost axis first. The cubic filter is for two axes only.
struct GridSample {
  static constexpr std::string_view kName = "GridSample";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;

  Filter filter = Filter::kLinear;
  Border border = Border::kZeros;
  bool align_corners = false;
  bool in_pixels = false;  ///< the grid counts pixels instead
};

enum class RoiPooling : std::uint8_t {
  kAverage,
  kMaxOfSamples,
  kMaxOfTerms,  ///< ONNX's: of the four weighted terms of each sample, not of their sum
};

/// Inputs: [n, c, h, w], regions [r, 4] as (x1, y1, x2, y2) in the input's pixels, and the integer
/// image [r] of each. Gives [r, c, height, width].
struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";
  TensorTypes Infer(const TensorTypes& inputs) const;

  std::int64_t height = 1, width = 1;
  std::int64_t samples = 0;  ///< per bin and axis; 0 for about one a pixel
  RoiPooling pooling = RoiPooling::kAverage;
  bool at_least_one_pixel = false;  ///< smaller regions are widened
};

}  // namespace tonnage::graph::ops
