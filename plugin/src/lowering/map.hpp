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

/// An expression's operands, as a kernel takes them.
struct MapInputs {
  /// Passes the single constants by value, and defines SCALAR_PARAMETERS and FOR_INPUTS. The caller
  /// then adds the `tensors`, as the buffers in0, in1 and so on.
  MapInputs(KernelCall& call, const std::vector<Tensor>& operands, const Shape& shape);

  std::vector<Tensor> tensors;     ///< broadcast to the shape
  std::vector<std::string> names;  ///< of each operand's value, for Expression::Code
};

/// Computes the expression of the operands, which broadcast to `out`. All may have any strides.
/// With `saturate`, finite results beyond the range of a 16-bit `out` are clamped to it, and count
/// as an overflow.
void LaunchMap(Lowering& lowering, const Expression& expression,
               const std::vector<Tensor>& operands, const Tensor& out, bool saturate = false);

}  // namespace tonnage::plugin
