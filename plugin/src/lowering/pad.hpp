#pragma once

#include "graph/ops.hpp"
#include "lowering/lowering.hpp"

namespace tonnage::plugin {

/// What a launch of LaunchPad computes.
struct PadWork {
  const Tensor &from, &out;
  const Shape& before;
  graph::ops::PadMode mode;
  const std::optional<Tensor>& fill;
};

/// Writes `from`, with any strides, into the larger dense `out`, `before` elements in on each axis.
/// `fill` is a scalar for constant padding; without one, it is zero.
void LaunchPad(Lowering& lowering, const Tensor& from, const Tensor& out, const Shape& before,
               graph::ops::PadMode mode, const std::optional<Tensor>& fill);

}  // namespace tonnage::plugin
