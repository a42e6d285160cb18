#pragma once

#include "graph/functions.hpp"
#include "passes/graph_index.hpp"

namespace tonnage::plugin {

using graph::Emit;
using graph::Value;

/// Builds a graph anew, node by node, letting a rule replace some. A rule matches backwards from
/// its node in the old graph; what it leaves unread is dropped.
class Rewriter : public GraphIndex {
 public:
  /// Gives the node's output in the new graph, or an absent value to keep the node.
  using Rule = std::function<Value(Rewriter&, const Node&)>;

  static graph::Graph Run(const graph::Graph& graph, const Rule& rule);

  /// An old value, in the new graph.
  Value operator[](ValueId value);

 private:
  explicit Rewriter(const graph::Graph& graph) : GraphIndex(graph), values_(graph.values.size()) {}

  graph::Builder builder_;
  std::vector<Value> values_;
};

}  // namespace tonnage::plugin
