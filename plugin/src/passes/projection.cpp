#include "passes/projection.hpp"

#include "passes/fused_ops.hpp"

namespace tonnage::plugin {

std::optional<Projection> MatchProjection(const GraphIndex& index, ValueId result) {
  Projection projection = {.result = result};
  const Shape& shape = index.ShapeOf(result);
  ValueId value = result;
  if (const Node* sum = index.MadeBy(Function::kAdd, value)) {
    const int side = index.IsFixed(sum->inputs[0]) ? 0 : 1;
    projection.bias = sum->inputs[side];
    value = sum->inputs[1 - side];
    if (shape.empty() || index.ShapeOf(value) != shape || !index.IsReadOnce(value) ||
        !index.IsPerColumn(*projection.bias, shape, static_cast<int>(shape.size()) - 1)) {
      return std::nullopt;
    }
  }
  projection.product = index.Producer(value);
  if (!projection.product || !HeadOf(projection.product->op).As<graph::ops::MatMul>() ||
      !index.IsFixed(projection.product->inputs[1])) {
    return std::nullopt;
  }
  const Shape& weights = index.ShapeOf(projection.product->inputs[1]);
  if (ElementCount({weights.begin(), weights.end() - 2}) != 1) return std::nullopt;
  return projection;
}

}  // namespace tonnage::plugin
