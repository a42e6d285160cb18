// Gathers whose indices are known, and all the same.

#include "passes/patterns.hpp"

namespace tonnage::plugin {

Value MatchRepeatedLookup(Rewriter& rewriter, const Node& node) {
  constexpr std::int64_t kMostIndices = 1 << 20;
  if (!node.op.As<graph::ops::Gather>() || !rewriter.IsFixed(node.inputs[1])) return {};
  const graph::Constant& indices = *rewriter.Info(node.inputs[1]).constant;
  if (!rewriter.IsFixed(node.inputs[0]) || indices.type().Count() < 2 ||
      indices.type().Count() > kMostIndices) {
    return {};
  }
  const std::vector<std::int64_t> rows = indices.Ints();
  if (std::ranges::count(rows, rows[0]) != std::ssize(rows)) return {};
  const Value first = Slice(Reshape(rewriter[node.inputs[1]], {std::ssize(rows)}), 0, 0, 1);
  const Value one = Reshape(first, Shape(indices.type().Rank(), 1));
  return Expand(Emit(node.op, {rewriter[node.inputs[0]], one}), rewriter.ShapeOf(node.outputs[0]));
}

Value MatchPickedIndex(Rewriter& rewriter, const Node& node) {
  const auto* gather = node.op.As<graph::ops::Gather>();
  if (!gather || !rewriter.IsFixed(node.inputs[1]) || !rewriter.Scalar(node.inputs[1])) return {};
  const graph::TensorType& source = rewriter.Info(node.inputs[0]).type;
  const std::int64_t extent = source.shape[gather->axis];
  const std::int64_t index = rewriter.Info(node.inputs[1]).constant->Ints().front();
  // A table stays a lookup, which may read it compressed.
  if (source.Rank() <= 2 || rewriter.Info(node.inputs[0]).constant || index < -extent ||
      index >= extent)
    return {};
  const std::int64_t start = index < 0 ? index + extent : index;
  return Reshape(Slice(rewriter[node.inputs[0]], gather->axis, start, start + 1),
                 rewriter.ShapeOf(node.outputs[0]));
}

}  // namespace tonnage::plugin
