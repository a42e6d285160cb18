#include <algorithm>
#include <unordered_map>

#include "passes/fused_ops.hpp"
#include "passes/passes.hpp"
#include "passes/rewriter.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

struct Projection {
  const Node* product = nullptr;
  std::optional<ValueId> bias;
  ValueId result = -1;
  std::int64_t first_column = 0;
};

struct Group {
  std::vector<Projection> projections;
  Value merged;
};

/// Looks back from an input of attention, through views, for a product with a bias or without.
std::optional<Projection> FindProjection(const GraphIndex& index, ValueId value) {
  while (index.MadeBy<ops::Reshape>(value) || index.MadeBy<ops::Transpose>(value)) {
    value = index.Producer(value)->inputs[0];
  }
  Projection projection = {.result = value};
  const Shape& shape = index.ShapeOf(value);
  if (const Node* sum = index.MadeBy(Function::kAdd, value)) {
    const int side = index.IsFixed(sum->inputs[0]) ? 0 : 1;
    projection.bias = sum->inputs[side];
    value = sum->inputs[1 - side];
    if (shape.empty() || index.ShapeOf(value) != shape || !index.IsReadOnce(value) ||
        !index.IsPerColumn(*projection.bias, shape, static_cast<int>(shape.size()) - 1)) {
      return std::nullopt;
    }
  }
  projection.product = index.MadeBy<ops::MatMul>(value);
  if (!projection.product || !index.IsFixed(projection.product->inputs[1])) return std::nullopt;
  const Shape& weights = index.ShapeOf(projection.product->inputs[1]);
  if (ElementCount({weights.begin(), weights.end() - 2}) != 1) return std::nullopt;
  return projection;
}

/// Only the projections of one attention are merged: others would be computed long before use.
std::vector<Group> FindGroups(const GraphIndex& index) {
  std::vector<Group> groups;
  for (const Node& node : index.graph().nodes) {
    if (!node.op.As<Attention>()) continue;
    Group group;
    std::int64_t columns = 0;
    const auto values = FindProjection(index, node.inputs[2]);
    for (int i = 0; values && i < 3; ++i) {
      auto projection = FindProjection(index, node.inputs[i]);
      if (!projection || projection->product->inputs[0] != values->product->inputs[0] ||
          std::ranges::count(group.projections, projection->result, &Projection::result)) {
        continue;
      }
      projection->first_column = columns;
      columns += index.ShapeOf(projection->result).back();
      group.projections.push_back(*projection);
    }
    if (group.projections.size() > 1) groups.push_back(std::move(group));
  }
  return groups;
}

Value Merge(Rewriter& rewriter, const std::vector<Projection>& projections) {
  std::vector<Value> weights, biases;
  for (const Projection& projection : projections) {
    const Value& part = weights.emplace_back(rewriter[projection.product->inputs[1]]);
    std::vector<double> bias = {0};
    if (projection.bias) bias = rewriter[*projection.bias].Floats();
    bias.resize(part.dim(-1), bias.front());
    biases.push_back(
        part.builder().Const(graph::Constant::FromFloats({part.type(), {part.dim(-1)}}, bias)));
  }
  // As recipes directly: a Builder leaves results that outgrow their inputs to the device.
  const auto concat = [](const std::vector<Value>& parts) {
    std::vector<graph::Constant> constants;
    constants.reserve(parts.size());
    for (const Value& part : parts) constants.push_back(part.info().constant.value());
    const auto whole = graph::Constant::Apply(ops::Concat{parts[0].rank() - 1}, constants);
    return parts[0].builder().Const(whole.value());
  };
  const Node& first = *projections.front().product;
  weights[0].builder().SetLayer(first.layer);
  return Emit(ops::MatMul{}, {rewriter[first.inputs[0]], concat(weights)}) + concat(biases);
}

}  // namespace

graph::Graph MergeProjections(const graph::Graph& graph) {
  std::vector<Group> groups = FindGroups(GraphIndex(graph));
  if (groups.empty()) return graph;
  std::unordered_map<ValueId, std::pair<Group*, const Projection*>> members;
  for (Group& group : groups) {
    for (const Projection& part : group.projections) members[part.result] = {&group, &part};
  }
  return Rewriter::Run(graph, [&](Rewriter& rewriter, const Node& node) {
    const auto member = members.find(node.outputs[0]);
    if (member == members.end()) return Value();
    const auto [group, part] = member->second;
    if (!group->merged) group->merged = Merge(rewriter, group->projections);
    return Slice(group->merged, -1, part->first_column,
                 part->first_column + rewriter.ShapeOf(part->result).back());
  });
}

}  // namespace tonnage::plugin
