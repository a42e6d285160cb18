#pragma once

#include <algorithm>

#include "graph/graph.hpp"
#include "graph/ops.hpp"

namespace tonnage::plugin {

using graph::Node;
using graph::ValueId;
using graph::ops::Function;

/// Who makes and who reads each value of a graph, which must outlive it.
class GraphIndex {
 public:
  explicit GraphIndex(const graph::Graph& graph);

  const graph::Graph& graph() const { return graph_; }
  const graph::ValueInfo& Info(ValueId value) const { return graph_.values[value]; }
  const Shape& ShapeOf(ValueId value) const { return Info(value).type.shape; }
  int PositionOf(const Node* node) const { return static_cast<int>(node - graph_.nodes.data()); }

  const Node* Producer(ValueId value) const { return producers_[value]; }
  /// A node is listed once for each time that it reads the value.
  std::span<const Node* const> Readers(ValueId value) const {
    return {readers_.data() + first_readers_[value], readers_.data() + first_readers_[value + 1]};
  }
  bool IsOutput(ValueId value) const { return is_output_[value]; }
  bool IsReadOnce(ValueId value) const { return Readers(value).size() == 1 && !IsOutput(value); }

  /// The producer, if it is an op of this kind.
  template <class T>
  const Node* MadeBy(ValueId value) const {
    const Node* node = Producer(value);
    return node && node->op.As<T>() ? node : nullptr;
  }
  const Node* MadeBy(Function function, ValueId value) const;

  /// A constant that is the same at every shape.
  bool IsFixed(ValueId value) const { return Info(value).constant && !Info(value).varying; }
  /// The number, if the value is a constant of one element.
  std::optional<double> Scalar(ValueId value) const;
  /// Whether the value is a fixed constant that broadcasts to `shape` and varies along `axis` only.
  bool IsPerColumn(ValueId value, const Shape& shape, int axis) const;

 private:
  const graph::Graph& graph_;
  std::vector<const Node*> producers_;
  std::vector<const Node*> readers_;  ///< of all values in turn
  std::vector<int> first_readers_;
  std::vector<bool> is_output_;
};

std::optional<Function> FunctionOf(const Node& node);

/// Whether a convolution with weights of this shape is 2-D, and only mixes each pixel's channels.
bool IsPointwise(const graph::ops::Convolution& op, const Shape& weights);

/// Whether any node is one of these ops. Much cheaper than an index, so passes ask it first.
template <class... Ops>
bool HasAny(const graph::Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return (node.op.As<Ops>() || ...); });
}

}  // namespace tonnage::plugin
