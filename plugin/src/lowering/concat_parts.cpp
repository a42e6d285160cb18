#include "lowering/concat_parts.hpp"

#include <algorithm>

#include "passes/fused_ops.hpp"
#include "passes/graph_index.hpp"
#include "passes/int8/int8_ops.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

/// Keeps the stores wide.
constexpr std::int64_t kChannelMultiple = 8;

/// A residual is read at the positions of the output, and so needs a dense one.
bool CanWriteRowsApart(const Node& node) {
  if (const auto* levels = node.op.As<Int8Product>()) {
    return levels->product.As<ops::Convolution>() && levels->result.type == ElementType::u8 &&
           levels->result.shape[1] % kLevelRowMultiple == 0;
  }
  if (ReadsResidual(node.op)) return false;
  const auto* convolution = HeadOf(node.op).As<ops::Convolution>();
  return convolution && convolution->groups == 1 && convolution->window.strides.size() <= 2;
}

}  // namespace

std::unordered_map<ValueId, ConcatPart> FindConcatParts(const graph::Graph& graph,
                                                        const Holdings& holdings) {
  const GraphIndex index(graph);
  std::unordered_map<ValueId, ConcatPart> parts;
  std::vector<bool> is_built_in_place(graph.values.size());
  for (const Node& node : graph.nodes) {
    const auto* concat = node.op.As<ops::Concat>();
    if (!concat || concat->axis != 1) continue;
    const ValueId whole = node.outputs[0];
    const graph::TensorType& type = index.Info(whole).type;
    const bool is_levels = type.type == ElementType::u8;
    const std::int64_t multiple = is_levels ? kLevelRowMultiple : kChannelMultiple;
    if (index.IsOutput(whole) || (!is_levels && !IsF32OrF16(type.type)) || type.Count() == 0 ||
        type.shape[1] % multiple != 0) {
      continue;
    }
    std::int64_t first = 0;
    for (const ValueId part : node.inputs) {
      const Node* producer = index.Producer(part);
      const std::int64_t channels = index.ShapeOf(part)[1];
      const bool can_lie_there = is_built_in_place[part] || (producer && index.IsReadOnce(part) &&
                                                             CanWriteRowsApart(*producer));
      if (can_lie_there && holdings[part].type == holdings[whole].type && channels > 1 &&
          first % multiple == 0 && parts.try_emplace(part, ConcatPart{whole, first}).second) {
        is_built_in_place[whole] = true;
      }
      first += channels;
    }
  }
  return parts;
}

}  // namespace tonnage::plugin
