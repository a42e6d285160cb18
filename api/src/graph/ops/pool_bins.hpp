#pragma once

#include "graph/op.hpp"

namespace tonnage::graph::ops {

/// Pools rectangles of whole pixels. Inputs: floats [n, c, h, w], and as integers the image [r] of
/// each region, and the first and the end of its bins' rows [r, height, 2] and columns
/// [r, width, 2]. Gives [r, c, height, width]. Bins are cut to the image, and an empty one is zero.
struct PoolBins {
  static constexpr std::string_view kName = "PoolBins";
  TensorTypes Infer(const TensorTypes& inputs) const;

  bool average = false;  ///< else the maximum
  /// Each bin reads channels of its own, so the output has c / (height * width).
  bool position_sensitive = false;
};

}  // namespace tonnage::graph::ops
