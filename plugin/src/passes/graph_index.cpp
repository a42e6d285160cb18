#include "passes/graph_index.hpp"

#include <numeric>

#include "tonnage/interruption.hpp"

namespace tonnage::plugin {

GraphIndex::GraphIndex(const graph::Graph& graph)
    : graph_(graph),
      producers_(graph.values.size()),
      first_readers_(graph.values.size() + 1),
      is_output_(graph.values.size()) {
  InterruptionScope::Poll();  // Every pass begins here.
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++first_readers_[input];
    for (const ValueId output : node.outputs) producers_[output] = &node;
  }
  std::partial_sum(first_readers_.begin(), first_readers_.end(), first_readers_.begin());
  readers_.resize(first_readers_.back());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const ValueId input : node->inputs) readers_[--first_readers_[input]] = &*node;
  }
  for (const ValueId output : graph.outputs) is_output_[output] = true;
}

const Node* GraphIndex::MadeBy(Function function, ValueId value) const {
  const Node* node = Producer(value);
  return node && FunctionOf(*node) == function ? node : nullptr;
}

std::optional<double> GraphIndex::Scalar(ValueId value) const {
  const graph::ValueInfo& info = Info(value);
  if (!info.constant || info.type.Count() != 1) return std::nullopt;
  return info.constant->Floats().front();
}

bool GraphIndex::IsPerColumn(ValueId value, const Shape& shape, int axis) const {
  const Shape& own = ShapeOf(value);
  if (!IsFixed(value) || own.size() > shape.size()) return false;
  const int own_axis = axis - static_cast<int>(shape.size() - own.size());
  const std::int64_t count = ElementCount(own);
  return count == 1 || (own_axis >= 0 && own[own_axis] == count && count == shape[axis]);
}

std::optional<Function> FunctionOf(const Node& node) {
  const auto* op = node.op.As<graph::ops::Elementwise>();
  return op ? std::optional(op->function) : std::nullopt;
}

bool IsPointwise(const graph::ops::Convolution& op, const Shape& weights) {
  return op.groups == 1 && op.window.strides == Shape{1, 1} && weights[2] * weights[3] == 1 &&
         op.window.pads_before == Shape{0, 0} && op.window.pads_after == Shape{0, 0};
}

}  // namespace tonnage::plugin
