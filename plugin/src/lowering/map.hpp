#pragma once

#include "lowering/expression.hpp"
#include "lowering/lowering.hpp"

namespace tonnage::plugin {

/// What fits in the 1,024 bytes of arguments that every device takes.
inline constexpr int kMaxMapBuffers = 5;
inline constexpr int kMaxMapScalars = 12;

/// Computes the expression of the operands, which broadcast to `out`. All may have any strides.
/// With `saturate`, finite results beyond the range of f16 are clamped to it.
void LaunchMap(Lowering& lowering, const Expression& expression,
               const std::vector<Tensor>& operands, const Tensor& out, bool saturate = false);

/// Writes `from`, with any strides, into the larger dense `out`, `before` elements in on each axis.
/// `fill` is a scalar for constant padding; without one, it is zero.
void LaunchPad(Lowering& lowering, const Tensor& from, const Tensor& out, const Shape& before,
               graph::ops::PadMode mode, const std::optional<Tensor>& fill);

}  // namespace tonnage::plugin
