#pragma once

#include <map>

#include "passes/graph_index.hpp"

namespace tonnage::plugin::tiles {

/// The graph that is to be cut, with what every way of cutting it asks.
class WholeGraph {
 public:
  /// The ports are by input and by output of the graph. Each output gets a node of its own.
  WholeGraph(graph::Graph whole, std::vector<int> input_ports, std::vector<int> output_ports);
  WholeGraph(const WholeGraph&) = delete;
  WholeGraph& operator=(const WholeGraph&) = delete;

  const graph::Graph& graph() const { return graph_; }
  const GraphIndex& index() const { return index_; }
  const Node& NodeAt(int position) const { return graph_.nodes[position]; }
  int NodeCount() const { return static_cast<int>(graph_.nodes.size()); }
  const graph::TensorType& TypeOf(ValueId value) const { return graph_.values[value].type; }
  std::optional<int> InputPort(ValueId value) const;
  std::optional<int> OutputPort(ValueId value) const;

  /// Whether a value is the same whatever the inputs hold. Each tile makes what it needs of these.
  bool IsTable(ValueId value) const { return is_table_[value]; }
  /// Whether a table is the same all along an axis, as a class token is for every row.
  bool IsUniform(ValueId table, int axis) const;
  /// A reshape is done anew by each region that reads it, so that what waits between regions has
  /// the shape that it was computed in. This gives the node if `value` is such a reshape.
  const Node* ReshapeOf(ValueId value) const;
  /// The position of the last node that needs a value, itself or reshaped. -1 if none does.
  int LastUse(ValueId value) const { return last_uses_[value]; }

  std::optional<graph::AxisRule> RuleOf(const Node& node, int axis) const;

 private:
  bool FindUniform(ValueId table, int axis) const;

  std::vector<bool> is_table_;
  const graph::Graph graph_;
  const GraphIndex index_;
  const std::vector<int> input_ports_, output_ports_;
  std::vector<int> last_uses_;
  mutable std::map<std::pair<ValueId, int>, bool> uniform_;
};

/// "the Softmax layer 'scores'".
std::string NameOf(const Node& node);

}  // namespace tonnage::plugin::tiles
