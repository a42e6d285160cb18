#pragma once

#include "graph/ops.hpp"
#include "lowering/epilogue.hpp"

namespace tonnage::plugin {

/// Any product or convolution, of any type and strides, for the reference kernel.
struct DirectProduct {
  Tensor in;   ///< [groups, images, spatial..., channels], with up to three spatial axes
  Tensor w;    ///< [groups or 1, n, kernel..., channels]
  Tensor out;  ///< [groups, images, spatial..., n]
  graph::ops::Window window;
  bool transposed = false;
  Epilogue epilogue;
  std::int64_t column_group_stride = 0;
};

void LaunchDirectProduct(Lowering& lowering, const DirectProduct& product);

}  // namespace tonnage::plugin
