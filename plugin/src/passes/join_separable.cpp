#include <algorithm>

#include "passes/fused_ops.hpp"
#include "passes/graph_index.hpp"
#include "passes/passes.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

constexpr std::int64_t kFewestChannels = 16;
constexpr std::int64_t kWidestFilter = 7;
/// Every work-item reads all the pointwise weights, so they must stay in the second-level cache.
constexpr std::int64_t kMostWeights = 1 << 16;
constexpr std::int64_t kFewestPixelsPerCore = 48;

/// A 2-D convolution in f32 with plain constant weights and no dilation.
const ops::Convolution* PlainConvolution(const GraphIndex& index, const Node& node) {
  const auto* fused = node.op.As<Fused>();
  const auto* op = (fused ? fused->head : node.op).As<ops::Convolution>();
  const bool is_plain = op && op->window.dilations == Shape{1, 1} &&
                        index.IsFixed(node.inputs[1]) &&
                        index.Info(node.outputs[0]).type.type == ElementType::f32 &&
                        index.Info(node.inputs[0]).type.Count() > 0;
  return is_plain ? op : nullptr;
}

bool IsSmallPointwise(const GraphIndex& index, const Node& node) {
  const auto* op = PlainConvolution(index, node);
  if (!op) return false;
  const Shape& weights = index.ShapeOf(node.inputs[1]);
  return IsPointwise(*op, weights) && ElementCount(weights) <= kMostWeights;
}

/// The batch plays no part, since all partitions of one share the weights.
bool IsDepthwise(const GraphIndex& index, const Node& node, int cores) {
  const auto* op = PlainConvolution(index, node);
  if (!op || ReadsResidual(node.op)) return false;
  const Shape& weights = index.ShapeOf(node.inputs[1]);
  const Shape& result = index.ShapeOf(node.outputs[0]);
  return weights[0] == op->groups && weights[1] == 1 && op->groups >= kFewestChannels &&
         op->groups <= Separable::kMostChannels && weights[3] <= kWidestFilter &&
         op->window.strides[1] <= 2 && result[3] >= kWidestFilter &&
         result[2] * result[3] >= kFewestPixelsPerCore * cores;
}

}  // namespace

graph::Graph JoinSeparable(graph::Graph graph, int cores) {
  const GraphIndex index(graph);
  std::vector<bool> is_joined(graph.nodes.size());
  for (Node& pointwise : graph.nodes) {
    if (!IsSmallPointwise(index, pointwise) || !index.IsReadOnce(pointwise.inputs[0])) continue;
    const Node* depthwise = index.Producer(pointwise.inputs[0]);
    if (!depthwise || !IsDepthwise(index, *depthwise, cores)) continue;

    Node joined = {Separable{depthwise->op, index.Info(pointwise.outputs[0]).type},
                   depthwise->inputs, pointwise.outputs, pointwise.layer};
    if (const auto* fused = pointwise.op.As<Fused>()) {
      joined.op = Fused{joined.op, fused->epilogue, fused->roles, fused->result};
    }

    joined.inputs.insert(joined.inputs.begin() + 2, pointwise.inputs[1]);
    joined.inputs.insert(joined.inputs.end(), pointwise.inputs.begin() + 2, pointwise.inputs.end());
    is_joined[index.PositionOf(depthwise)] = true;
    pointwise = std::move(joined);
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return is_joined[index.PositionOf(&node)]; });
  return graph;
}

}  // namespace tonnage::plugin
