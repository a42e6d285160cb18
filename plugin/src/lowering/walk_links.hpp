#pragma once

#include "lowering/expression.hpp"
#include "lowering/walk.hpp"

/// The links of chain_walk.cl. Each gives nothing where the device, the config or the tensors rule
/// it out.
namespace tonnage::plugin {

/// `tensors` are the operands that are not single constants, and then the output, and
/// `strides` theirs along the walk.
std::optional<LinkCall> MapLink(const Lowering& lowering, const Expression& expression,
                                const std::vector<Tensor>& operands, bool saturate,
                                const Walk& walk, const std::vector<Tensor>& tensors,
                                const std::vector<Shape>& strides);

/// For a fill of zero, which is the default.
std::optional<LinkCall> PadLink(const Lowering& lowering, const Tensor& from, const Tensor& out,
                                const Shape& before, const std::optional<Tensor>& fill);

inline bool IsScalarConstant(const Tensor& tensor) {
  return tensor.constant && tensor.constant->type().Count() == 1;
}

}  // namespace tonnage::plugin
