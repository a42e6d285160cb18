#include <algorithm>

#include "lowering/tensor.hpp"
#include "passes/patterns.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

bool AllEqual(const Shape& values, std::int64_t expected) {
  return std::ranges::count(values, expected) == values.size();
}

/// Weights [c, out, kernel...] as those of an ordinary convolution, [phases * out, c, taps...]. An
/// output whose position is `phase` modulo the stride meets only every stride-th tap, backwards.
Value PhaseWeights(Value weights, const Shape& strides, const Shape& taps) {
  const int axes = static_cast<int>(strides.size());
  Shape after(axes + 2);
  Shape split = {weights.dim(0), weights.dim(1)};
  graph::Ints order;
  for (int i = 0; i < axes; ++i) {
    after[i + 2] = taps[i] * strides[i] - weights.dim(i + 2);
    split.insert(split.end(), {taps[i], strides[i]});
    order.push_back(3 + 2 * i);
  }
  order.insert(order.end(), {1, 0});
  Value result = Reshape(Pad(weights, Shape(axes + 2), after, ops::PadMode::kConstant), split);
  for (int i = 0; i < axes; ++i) {
    result = Slice(result, 2 + 2 * i, taps[i] - 1, INT64_MIN, -1);
    order.push_back(2 + 2 * i);
  }
  Shape shape = {ElementCount(strides) * weights.dim(1), weights.dim(0)};
  shape.insert(shape.end(), taps.begin(), taps.end());
  return Reshape(Transpose(result, order), shape);
}

/// [n, phases * out, spatial...] to [n, out, spatial * strides...], channels-last in memory.
Value InterleavePhases(Value x, const Shape& strides) {
  const int axes = static_cast<int>(strides.size());
  const std::int64_t channels = x.dim(1) / ElementCount(strides);
  Shape split = {x.dim(0)};
  Shape merged = {x.dim(0)};
  graph::Ints order = {0};
  for (int i = 0; i < axes; ++i) {
    split.push_back(x.dim(i + 2));
    merged.push_back(x.dim(i + 2) * strides[i]);
    order.insert(order.end(), {1 + i, 1 + axes + i});
  }
  split.insert(split.end(), strides.begin(), strides.end());
  split.push_back(channels);
  merged.push_back(channels);
  order.push_back(1 + 2 * axes);
  return MoveAxis(Reshape(Transpose(Reshape(MoveAxis(x, 1, -1), split), order), merged), -1, 1);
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

Value MatchTransposedConvolution(Rewriter& rewriter, const Node& node) {
  const auto* op = node.op.As<ops::TransposedConvolution>();
  if (!op || op->groups != 1 || !AllEqual(op->window.dilations, 1)) return {};
  const Value x = rewriter[node.inputs[0]];
  const Value weights = rewriter[node.inputs[1]];
  const Shape& strides = op->window.strides;
  const int axes = static_cast<int>(strides.size());
  if (axes > 2 || x.count() == 0) return {};

  Shape taps, reach;
  for (int i = 0; i < axes; ++i) {
    // Wider strides than the kernel would fill the weights with zeros.
    if (strides[i] > weights.dim(i + 2)) return {};
    taps.push_back(CeilDiv(weights.dim(i + 2), strides[i]));
    reach.push_back(taps[i] - 1);
  }
  const ops::Convolution convolution = {{Shape(axes, 1), Shape(axes, 1), reach, reach}};
  const Value whole =
      InterleavePhases(Emit(convolution, {x, PhaseWeights(weights, strides, taps)}), strides);

  const Shape& shape = rewriter.ShapeOf(node.outputs[0]);
  Shape before(axes + 2), after(axes + 2);
  for (int i = 2; i < axes + 2; ++i) {
    before[i] = -op->window.pads_before[i - 2];
    after[i] = shape[i] - whole.dim(i) - before[i];
  }
  return Pad(whole, before, after, ops::PadMode::kConstant);
}

Value MatchGlobalPool(Rewriter& rewriter, const Node& node) {
  const auto* pool = node.op.As<ops::Pool>();
  if (!pool) return {};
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
