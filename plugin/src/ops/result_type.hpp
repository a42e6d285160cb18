#pragma once

#include "ops/gemm.hpp"
#include "passes/product_ops.hpp"

namespace tonnage::plugin {

/// Of the product being lowered.
inline bool HasResidual(const Lowering& lowering) {
  const auto* joined = lowering.node().op.As<JoinedProduct>();
  return ReadsResidual(joined ? joined->product.op : lowering.node().op);
}

/// The type that it stores. On a GPU, an output of the graph gets its own at once, unless that
/// would have to widen a residual too.
inline ElementType ResultType(const Lowering& lowering) {
  const bool widens = lowering.GpuShaped() && lowering.StorageType() == ElementType::f32;
  return widens && !HasResidual(lowering) ? ElementType::f32 : lowering.ProductType();
}

/// Keeps the overflow check of a product whose result ResultType widened, since its weights or rows
/// may have overflowed. It must follow the epilogue's arguments.
inline KernelCall& WatchWidened(const Lowering& lowering, KernelCall& call) {
  return call.MayOverflow({.type = lowering.ProductType()});
}

}  // namespace tonnage::plugin
