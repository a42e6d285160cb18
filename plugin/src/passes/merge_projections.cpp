#include <algorithm>
#include <unordered_map>

#include "graph/ops/attention.hpp"
#include "passes/fused_ops.hpp"
#include "passes/passes.hpp"
#include "passes/projection.hpp"
#include "passes/rewriter.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using ops::Attention;

struct Group {
  std::vector<Projection> projections;
  Value merged;
};

/// Looks back from an input of attention, through views, for a product with a bias or without.
std::optional<Projection> FindProjection(const GraphIndex& index, ValueId value) {
  while (index.MadeBy<ops::Reshape>(value) || index.MadeBy<ops::Transpose>(value)) {
    value = index.Producer(value)->inputs[0];
  }
  return MatchProjection(index, value);
}

/// Only the projections of one attention are merged: others would be computed long before use.
std::vector<Group> FindGroups(const GraphIndex& index) {
  std::vector<Group> groups;
  for (const Node& node : index.graph().nodes) {
    if (!node.op.As<Attention>()) continue;
    Group group;

    const auto values = FindProjection(index, node.inputs[2]);
    for (int i = 0; values && i < 3; ++i) {
      const auto projection = FindProjection(index, node.inputs[i]);
      if (!projection || projection->product->inputs[0] != values->product->inputs[0] ||
          std::ranges::count(group.projections, projection->result, &Projection::result)) {
        continue;
      }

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

graph::Graph MergeProjections(graph::Graph graph) {
  if (!HasAny<Attention>(graph)) return graph;
  std::vector<Group> groups = FindGroups(GraphIndex(graph));
  if (groups.empty()) return graph;
  std::unordered_map<ValueId, std::pair<Group*, std::int64_t>> members;
  for (Group& group : groups) {
    std::int64_t first_column = 0;
    for (const Projection& part : group.projections) {
      members[part.result] = {&group, first_column};
      first_column += graph.values[part.result].type.shape.back();
    }
  }
  return Rewriter::Run(std::move(graph), [&](Rewriter& rewriter, const Node& node) {
    const auto member = members.find(node.outputs[0]);
    if (member == members.end()) return Value();
    const auto [group, first_column] = member->second;
    if (!group->merged) group->merged = Merge(rewriter, group->projections);
    return Slice(group->merged, -1, first_column,
                 first_column + rewriter.ShapeOf(node.outputs[0]).back());
  });
}

}  // namespace tonnage::plugin
