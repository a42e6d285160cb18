#include <algorithm>

#include "passes/fused_ops.hpp"
#include "passes/passes.hpp"
#include "passes/projection.hpp"
#include "passes/rewriter.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

/// Whether the node takes the first or the second half of each row.
bool TakesHalf(const graph::Graph& graph, const Node& node) {
  const auto* slice = node.op.As<ops::Slice>();
  if (!slice || slice->shape.empty()) return false;
  Shape doubled = slice->shape;
  doubled.back() *= 2;
  return doubled == graph.values[node.inputs[0]].type.shape && ElementCount(doubled) > 0 &&
         slice->starts.back() % slice->shape.back() == 0 &&
         std::ranges::count(slice->steps, 1) == std::ssize(doubled);
}

/// Whether a value is read only as two halves, by elementwise ops, and one half only as a factor.
bool IsGated(const GraphIndex& index, ValueId value) {
  if (index.IsOutput(value) || index.Readers(value).size() != 2) return false;
  bool has_factor = false;
  for (const Node* half : index.Readers(value)) {
    const ValueId part = half->outputs[0];
    const auto is_elementwise = [](const Node* reader) { return FunctionOf(*reader).has_value(); };
    if (!TakesHalf(index.graph(), *half) || index.IsOutput(part) ||
        !std::ranges::all_of(index.Readers(part), is_elementwise)) {
      return false;
    }
    has_factor |= index.IsReadOnce(part) && FunctionOf(*index.Readers(part)[0]) == Function::kMul;
  }
  return has_factor;
}

Value Split(Rewriter& rewriter, const Node& half) {
  if (!TakesHalf(rewriter.graph(), half) || !IsGated(rewriter, half.inputs[0])) return {};
  const auto projection = MatchProjection(rewriter, half.inputs[0]);
  if (!projection) return {};
  const Node& product = *projection->product;
  const ops::Slice& slice = *half.op.As<ops::Slice>();
  const auto columns_of = [&](ValueId value, int axis) {
    const Value whole = rewriter[value];
    if (whole.count() == 1) return whole;
    return Slice(whole, axis, slice.starts.back(), slice.starts.back() + slice.shape.back());
  };
  std::vector<Value> inputs = {rewriter[product.inputs[0]], columns_of(product.inputs[1], -1)};
  graph::Op op = product.op;
  if (const auto* compressed = op.As<Compressed>()) {
    inputs.push_back(columns_of(product.inputs[2], 1));
    op = Compressed{compressed->product, rewriter.Info(half.outputs[0]).type, compressed->zero};
  }
  inputs[0].builder().SetLayer(product.layer);
  const Value result = Emit(op, inputs);
  return projection->bias ? result + columns_of(*projection->bias, -1) : result;
}

}  // namespace

graph::Graph SplitGates(graph::Graph graph) {
  const auto halves_rows = [&](const Node& node) { return TakesHalf(graph, node); };
  if (std::ranges::none_of(graph.nodes, halves_rows)) return graph;
  return Rewriter::Run(std::move(graph), Split);
}

}  // namespace tonnage::plugin
