#include "plan/decoding/alike.hpp"

#include "graph/ops/indexing.hpp"
#include "plan/decoding/cache_uses.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

bool IsSameOp(const graph::Op& a, const graph::Op& b) {
  if (a.Name() != b.Name()) return false;
  const auto* slice = a.As<ops::Slice>();
  return slice ? slice->steps == b.As<ops::Slice>()->steps : a.Attributes() == b.Attributes();
}

bool AttentionKeepsApart(const ops::Attention& op, int input, int axis) {
  const bool is_by_query = input == ops::Attention::kQueries || input == ops::Attention::kMask;
  return op.cache == ops::Attention::Cache::kNone && !op.causal && op.keys_before < 0 &&
         is_by_query && axis == 2;
}

}  // namespace

const Node* FirstDifference(const graph::Graph& a, const graph::Graph& b,
                            std::vector<ValueId>& counterparts) {
  counterparts.assign(a.values.size(), -1);
  const auto pair = [&](ValueId mine, ValueId theirs) {
    const graph::ValueInfo &x = a.values[mine], &y = b.values[theirs];
    if (counterparts[mine] < 0) counterparts[mine] = theirs;
    return counterparts[mine] == theirs && x.constant.has_value() == y.constant.has_value() &&
           x.type.type == y.type.type && x.type.Rank() == y.type.Rank();
  };
  if (!std::ranges::equal(a.inputs, b.inputs, pair)) return &a.nodes.front();
  for (std::size_t i = 0; i < a.nodes.size(); ++i) {
    const Node& node = a.nodes[i];
    if (i == b.nodes.size() || !IsSameOp(node.op, b.nodes[i].op) ||
        !std::ranges::equal(node.inputs, b.nodes[i].inputs, pair) ||
        !std::ranges::equal(node.outputs, b.nodes[i].outputs, pair))
      return &node;
  }
  return std::ranges::equal(a.outputs, b.outputs, pair) ? nullptr : &a.nodes.back();
}

bool KeepsApart(const graph::Graph& graph, const Node& node, int input, int axis) {
  const graph::Op& op = node.op;
  const Shape& shape = graph.values[node.inputs[input]].type.shape;
  const int last = static_cast<int>(shape.size()) - 1;
  if (op.As<ops::Elementwise>() || op.As<ops::Reshape>() || op.As<ops::Transpose>() ||
      op.As<ops::Expand>())
    return true;
  if (const auto* slice = op.As<ops::Slice>())
    return slice->starts[axis] == 0 && slice->shape[axis] == shape[axis];
  if (const auto* pad = op.As<ops::Pad>()) return pad->before[axis] == 0 && pad->after[axis] == 0;
  if (const auto* concat = op.As<ops::Concat>()) return axis != concat->axis;
  if (const auto* gather = op.As<ops::Gather>()) return input == 1 || axis != gather->axis;
  if (const auto* gather = op.As<ops::GatherElements>()) return axis != gather->axis;
  if (const auto* reduce = op.As<ops::Reduce>()) return !std::ranges::count(reduce->axes, axis);
  if (const auto* softmax = op.As<ops::Softmax>()) return axis != softmax->axis;
  if (const auto* norm = op.As<ops::Normalize>()) return axis < norm->first_axis;
  if (const auto* sums = op.As<ops::Accumulate>()) return axis != sums->axis;
  if (const auto* attention = op.As<ops::Attention>())
    return AttentionKeepsApart(*attention, input, axis);
  if (op.As<ops::MatMul>()) return axis != last - input;
  if (op.As<ops::TopK>()) return axis != last;
  if (op.As<ops::Scatter>()) return axis != 1;
  return false;
}

}  // namespace tonnage::plugin
