#pragma once

#include "lowering/lowering.hpp"

namespace tonnage::plugin {

/// graph::ops::Gather on dense tensors.
void LaunchGather(Lowering& lowering, const Tensor& data, const Tensor& indices, int axis,
                  const Tensor& out);

}  // namespace tonnage::plugin
