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

}  // namespace tonnage::plugin
