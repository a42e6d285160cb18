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
  if (values_.empty()) Start();
  if (!values_[value]) {
    values_[value] = builder_.Const(Info(value).constant.value(), Info(value).varying);
  }
  return values_[value];
}

void Rewriter::Start() {
  values_.resize(graph().values.size());
  for (const ValueId input : graph().inputs) values_[input] = builder_.Input(Info(input).type);
  for (const Node* node = graph().nodes.data(); node != present_; ++node) Keep(*node);
  builder_.SetLayer(present_->layer);
}

std::vector<Value> Rewriter::Rewritten(const std::vector<ValueId>& values) {
  std::vector<Value> rewritten;
  rewritten.reserve(values.size());
  for (const ValueId value : values) rewritten.push_back((*this)[value]);
  return rewritten;
}

void Rewriter::Keep(const Node& node) {
  builder_.SetLayer(node.layer);
  // A node of constants that the trace did not fold may follow a dynamic shape. Folding it now
  // would make a new weight for every shape.
  const bool stays = std::ranges::all_of(
      node.inputs, [&](ValueId input) { return Info(input).constant.has_value(); });
  const std::vector<Value> outputs =
      stays ? builder_.Replay(Alone(graph(), node)) : builder_.Add(node.op, Rewritten(node.inputs));
  for (int i = 0; i < outputs.size(); ++i) values_[node.outputs[i]] = outputs[i];
}

graph::Graph Rewriter::Run(graph::Graph graph, const Rule& rule) {
  Rewriter self(graph);
  for (const Node& node : graph.nodes) {
    self.present_ = &node;
    self.builder_.SetLayer(node.layer);
    const bool is_empty = self.Info(node.outputs[0]).type.Count() == 0;
    if (const Value replacement = is_empty ? Value() : rule(self, node)) {
      self.values_[node.outputs[0]] = replacement;
      for (int i = 1; i < node.outputs.size(); ++i) {
        const ValueId other = self.builder_.Producer(replacement)->outputs.at(i);
        self.values_[node.outputs[i]] = Value(&self.builder_, other);
      }
    } else if (!self.values_.empty()) {
      self.Keep(node);
    }
  }
  if (self.values_.empty()) return graph;
  return self.builder_.Finish(self.Rewritten(graph.outputs));
}

}  // namespace tonnage::plugin
