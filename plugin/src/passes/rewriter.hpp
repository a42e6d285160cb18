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
  /// Gives the node's output in the new graph, or an absent value to keep the node. For a node
  /// of several outputs, it gives the first of a new node that has them all.
  using Rule = std::function<Value(Rewriter&, const Node&)>;

  /// Copies nothing until a rule first asks for a value, so a pass that finds nothing costs little.
  static graph::Graph Run(graph::Graph graph, const Rule& rule);

  /// An old value, in the new graph.
  Value operator[](ValueId value);
  std::vector<Value> Rewritten(const std::vector<ValueId>& values);

 private:
  explicit Rewriter(const graph::Graph& graph) : GraphIndex(graph) {}

  /// Copies what precedes the present node.
  void Start();
  void Keep(const Node& node);

  graph::Builder builder_;
  std::vector<Value> values_;  ///< empty until Start
  const Node* present_ = nullptr;
};

}  // namespace tonnage::plugin
