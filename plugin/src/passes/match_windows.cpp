#include <algorithm>

#include "passes/patterns.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

bool AllEqual(const Shape& values, std::int64_t expected) {
  return std::ranges::count(values, expected) == values.size();
}

}  // namespace

Value MatchPaddedConvolution(Rewriter& rewriter, const Node& node) {
  const auto* convolution = node.op.As<ops::Convolution>();
  const Node* padding = convolution ? rewriter.MadeBy<ops::Pad>(node.inputs[0]) : nullptr;
  if (!padding || rewriter.Info(padding->inputs[0]).type.Count() == 0) return {};
  const auto& pad = *padding->op.As<ops::Pad>();
  if (pad.mode != ops::PadMode::kConstant || rewriter.Scalar(padding->inputs[1]) != 0.0 ||
      !AllEqual({pad.before[0], pad.before[1], pad.after[0], pad.after[1]}, 0)) {
    return {};
  }
  ops::Convolution merged = *convolution;
  for (int i = 0; i < merged.window.strides.size(); ++i) {
    merged.window.pads_before[i] += pad.before[i + 2];
    merged.window.pads_after[i] += pad.after[i + 2];
  }
  return Emit(merged, {rewriter[padding->inputs[0]], rewriter[node.inputs[1]]});
}

Value MatchGlobalPool(Rewriter& rewriter, const Node& node) {
  const auto* pool = node.op.As<ops::Pool>();
  if (!pool || pool->pooling == ops::Pooling::kMaxWithIndices) return {};
  const Shape& shape = rewriter.ShapeOf(node.inputs[0]);
  if (pool->kernel != Shape(shape.begin() + 2, shape.end()) || !AllEqual(pool->output, 1) ||
      !AllEqual(pool->window.pads_before, 0) || !AllEqual(pool->window.dilations, 1)) {
    return {};
  }
  const Axes all = IdentityOrder(static_cast<int>(shape.size()));
  const bool is_max = pool->pooling == ops::Pooling::kMax;
  return Reduce(is_max ? ops::Reduction::kMax : ops::Reduction::kMean, rewriter[node.inputs[0]],
                {all.begin() + 2, all.end()}, true);
}

}  // namespace tonnage::plugin
