#include <algorithm>

#include "lowering/map.hpp"
#include "passes/fused_ops.hpp"

namespace tonnage::plugin {
namespace {

/// The result takes the layout of the largest operand that is computed.
Axes ResultOrder(const Lowering& lowering, const std::vector<Tensor>& operands) {
  const Shape& shape = lowering.OutputType().shape;
  const auto leader = std::ranges::max_element(
      operands, {}, [](const Tensor& operand) { return operand.constant ? 0 : operand.Count(); });
  if (lowering.IsGraphOutput() || leader->constant) return {};
  return leader->BroadcastTo(shape).MemoryOrder();
}

void LowerExpression(Lowering& lowering, const Expression& expression) {
  std::vector<Tensor> operands;
  operands.reserve(lowering.InputCount());
  for (int i = 0; i < lowering.InputCount(); ++i) operands.push_back(lowering.View(i));
  const graph::TensorType& declared = lowering.OutputType();
  const Tensor out =
      lowering.Allocate(lowering.StorageType(), declared.shape, ResultOrder(lowering, operands));
  LaunchMap(lowering, expression, operands, out, lowering.IsNarrowed());
  for (const Tensor& operand : operands) lowering.AllowInPlace(out, operand);
  lowering.SetOutput(0, out);
}

void LowerMap(Lowering& lowering, const Map& op) { LowerExpression(lowering, op.expression); }

void LowerElementwise(Lowering& lowering, const graph::ops::Elementwise& op) {
  Expression expression;
  for (int i = 0; i < lowering.InputCount(); ++i) {
    expression.terms.push_back({.type = lowering.InputType(i).type, .operand = i});
  }
  expression.terms.push_back({.type = lowering.OutputType().type,
                              .function = op.function,
                              .arguments = IdentityOrder(lowering.InputCount())});
  LowerExpression(lowering, expression);
}

const Lowers<Map> kMap(LowerMap);
const Lowers<graph::ops::Elementwise> kElementwise(LowerElementwise);

}  // namespace
}  // namespace tonnage::plugin
