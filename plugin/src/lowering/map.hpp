#pragma once

#include "lowering/walk.hpp"
#include "passes/expression.hpp"

namespace tonnage::plugin {

/// What a launch of LaunchMap computes.
struct MapWork {
  const Expression& expression;
  const std::vector<Tensor>& operands;
  bool saturate;
  const Walk& walk;
  const std::vector<Tensor>& tensors;  ///< the operands that are no single constant, and the output
  const std::vector<Shape>& strides;   ///< theirs along the walk
};

/// Computes the expression of the operands, which broadcast to `out`. All may have any strides.
/// With `saturate`, finite results beyond the range of f16 are clamped to it.
void LaunchMap(Lowering& lowering, const Expression& expression,
               const std::vector<Tensor>& operands, const Tensor& out, bool saturate = false);

}  // namespace tonnage::plugin
