#include "passes/rewriter.hpp"

#include <algorithm>

namespace tonnage::plugin {
namespace {

/// A node of constants, as a graph of its own.
graph::Graph Alone(const graph::Graph& graph, const Node& node) {
  graph::Graph alone{.nodes = {node}};
  for (auto* values : {&alone.nodes[0].inputs, &alone.nodes[0].outputs}) {
    for (ValueId& value : *values) {
      alone.values.push_back(graph.values[value]);
      value = static_cast<ValueId>(alone.values.size()) - 1;
    }
  }
  alone.outputs = alone.nodes[0].outputs;
  return alone;
}

}  // namespace

Value Rewriter::operator[](ValueId value) {
  if (!values_[value]) {
    values_[value] = builder_.Const(Info(value).constant.value(), Info(value).varying);
  }
  return values_[value];
}

graph::Graph Rewriter::Run(const graph::Graph& graph, const Rule& rule) {
  Rewriter self(graph);
  const auto rewritten = [&](const std::vector<ValueId>& old) {
    std::vector<Value> values;
    values.reserve(old.size());
    for (const ValueId value : old) values.push_back(self[value]);
    return values;
  };

  for (const ValueId input : graph.inputs) {
    self.values_[input] = self.builder_.Input(graph.values[input].type);
  }
  for (const Node& node : graph.nodes) {
    self.builder_.SetLayer(node.layer);
    const bool is_plain = node.outputs.size() == 1 && self.Info(node.outputs[0]).type.Count() > 0;
    const Value replacement = is_plain ? rule(self, node) : Value();
    // A node of constants that the trace did not fold may follow a dynamic shape. Folding it now
    // would make a new weight for every shape.
    const bool stays = std::ranges::all_of(
        node.inputs, [&](ValueId input) { return self.Info(input).constant.has_value(); });
    const std::vector<Value> outputs = replacement ? std::vector{replacement}
                                       : stays     ? self.builder_.Replay(Alone(graph, node))
                                               : self.builder_.Add(node.op, rewritten(node.inputs));
    for (int i = 0; i < outputs.size(); ++i) self.values_[node.outputs[i]] = outputs[i];
  }
  return self.builder_.Finish(rewritten(graph.outputs));
}

}  // namespace tonnage::plugin
