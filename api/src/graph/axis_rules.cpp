// For each op, which part of its inputs a part of its outputs needs. Reshape has no rule, since it
// only renames positions.

#include <algorithm>
#include <cmath>

#include "graph/ops.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/bit_cast.hpp"
#include "graph/ops/fft.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/sampling.hpp"

namespace tonnage::graph::ops {
namespace {

using Rule = std::optional<AxisRule>;

std::int64_t DivideDown(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
std::int64_t DivideUp(std::int64_t a, std::int64_t b) { return -DivideDown(-a, b); }

/// The part of `wanted` that an axis has, or else its nearest element.
Interval Within(Interval wanted, std::int64_t extent) {
  const std::int64_t begin = std::clamp<std::int64_t>(wanted.begin, 0, extent - 1);
  return {begin, std::clamp(wanted.end, begin + 1, extent)};
}

/// For operands that line up from the last axis, and broadcast.
AxisRule Aligned(int along, const TensorTypes& inputs) {
  int rank = 0;
  for (const TensorType& input : inputs) rank = std::max(rank, input.Rank());
  AxisRule rule;
  for (const TensorType& input : inputs) {
    const int axis = along - rank + input.Rank();
    rule.axes.push_back(axis >= 0 && input.shape[axis] != 1 ? axis : -1);
  }
  return rule;
}

/// For an op whose other inputs are tables or weights.
AxisRule OfFirst(int axis, const TensorTypes& inputs) {
  AxisRule rule;
  rule.axes.assign(inputs.size(), -1);
  rule.axes[0] = axis;
  return rule;
}

Rule AlignedUnless(bool is_combined, int along, const TensorTypes& inputs) {
  return is_combined ? Rule() : Rule(Aligned(along, inputs));
}

/// An AxisRule::cut that edits a copy of the op.
template <class T, class Edit>
std::function<Op(const Op&, const Footprint&)> Editing(Edit edit) {
  return [edit](const Op& op, const Footprint& footprint) {
    T cut = *op.As<T>();
    edit(cut, footprint);
    return Op(std::move(cut));
  };
}

/// Output i reads `length` positions from i * stride - before on, in an input that is padded.
struct Sliding {
  Footprint operator()(Interval output) const {
    // At least one window must meet the input.
    const std::int64_t first = DivideUp(before - length + 1, stride);
    const std::int64_t last = DivideDown(extent - 1 + before, stride);
    output = Within({std::min(output.begin, last), std::max(output.end, first + 1)}, outputs);
    const Interval read = {output.begin * stride - before,
                           (output.end - 1) * stride - before + length};
    const Interval input = Within(read, extent);
    return {output, input, input.begin - read.begin,
            std::min(read.end, extent + after) - input.end};
  }

  AxisRule RuleAlong(int along, const TensorTypes& inputs) const {
    AxisRule rule = OfFirst(along, inputs);
    rule.stride = static_cast<double>(stride);
    if (stride != 1 || length != 1 || before != 0 || outputs != extent) rule.footprint = *this;
    return rule;
  }

  std::int64_t extent, outputs, stride, length, before, after;
};

std::int64_t LengthOf(const Window& window, int i, std::int64_t taps) {
  return (taps - 1) * window.dilations[i] + 1;
}

AxisRule WindowRule(const Window& window, std::int64_t taps, std::int64_t outputs, int along,
                    const TensorTypes& inputs) {
  const int i = along - 2;
  const Sliding sliding = {inputs[0].shape[along], outputs,
                           window.strides[i],      LengthOf(window, i, taps),
                           window.pads_before[i],  window.pads_after[i]};
  return sliding.RuleAlong(along, inputs);
}

void SetPads(Window& window, int along, const Footprint& footprint) {
  window.pads_before[along - 2] = footprint.before;
  window.pads_after[along - 2] = footprint.after;
}

/// Widens an interval of a padded axis until it holds what its padding mirrors.
Interval WithMirrored(Interval output, const Sliding& pad) {
  const std::int64_t end = pad.before + pad.extent;
  for (Interval last; last != output;) {
    last = output;
    if (last.begin < pad.before) output.end = std::max(last.end, 2 * pad.before - last.begin + 1);
    if (last.end > end) output.begin = std::min(last.begin, 2 * end - last.end - 1);
    output = Within(output, pad.outputs);
  }
  return output;
}

/// In the kernel's own arithmetic, so that a tile samples just where the whole would.
Footprint Resampled(const ResizedAxis& axis, Filter filter, std::int64_t extent, Interval output) {
  constexpr int kBits = Resize::kFractionBits;
  const auto position = [&](std::int64_t index) -> std::int64_t {
    return std::llround(std::ldexp(axis.origin, kBits)) +
           index * std::llround(std::ldexp(axis.step, kBits));
  };
  const std::int64_t radius = std::llround(std::ceil(static_cast<int>(filter) * axis.stretch));
  const std::int64_t first = (position(output.begin) >> kBits) - (radius ? radius - 1 : 0);
  const std::int64_t last = (position(output.end - 1) >> kBits) + radius;
  Footprint footprint = {output, Within({first, last + 1}, extent)};
  footprint.offset = position(output.begin) - (footprint.input.begin << kBits);
  return footprint;
}

}  // namespace

Rule Elementwise::Along(int along, const TensorTypes& inputs) const {
  return Aligned(along, inputs);
}

Rule BitCast::Along(int along, const TensorTypes& inputs) const { return Aligned(along, inputs); }

Rule Transpose::Along(int along, const TensorTypes& inputs) const {
  return OfFirst(order[along], inputs);
}

Rule Slice::Along(int along, const TensorTypes& inputs) const {
  if (steps[along] < 0) return std::nullopt;
  const Sliding sliding = {
      inputs[0].shape[along], shape[along], steps[along], 1, -starts[along], 0};
  AxisRule rule = sliding.RuleAlong(along, inputs);
  rule.cut = Editing<Slice>([along](Slice& op, const Footprint& footprint) {
    op.starts[along] = 0;
    op.shape[along] = footprint.output.size();
  });
  return rule;
}

Rule Expand::Along(int along, const TensorTypes& inputs) const {
  AxisRule rule = Aligned(along, inputs);
  rule.cut = Editing<Expand>([along](Expand& op, const Footprint& footprint) {
    op.shape[along] = footprint.output.size();
  });
  return rule;
}

Rule Concat::Along(int along, const TensorTypes& inputs) const {
  return AlignedUnless(along == axis, along, inputs);
}

Rule Pad::Along(int along, const TensorTypes& inputs) const {
  if (before[along] + after[along] == 0) return OfFirst(along, inputs);
  if (mode == PadMode::kWrap) return std::nullopt;
  const std::int64_t extent = inputs[0].shape[along];
  const Sliding sliding = {extent,      before[along] + extent + after[along], 1, 1, before[along],
                           after[along]};
  AxisRule rule = sliding.RuleAlong(along, inputs);
  if (mode == PadMode::kReflect || mode == PadMode::kSymmetric)
    rule.footprint = [sliding](Interval output) { return sliding(WithMirrored(output, sliding)); };
  rule.cut = Editing<Pad>([along](Pad& op, const Footprint& footprint) {
    op.before[along] = footprint.before;
    op.after[along] = footprint.after;
  });
  return rule;
}

Rule Gather::Along(int along, const TensorTypes& inputs) const {
  const int added = inputs[1].Rank();
  if (along < axis) return OfFirst(along, inputs);
  if (along >= axis + added) return OfFirst(along - added + 1, inputs);
  AxisRule rule = OfFirst(-1, inputs);
  rule.axes[1] = along - axis;
  return rule;
}

Rule Reduce::Along(int along, const TensorTypes& inputs) const {
  return AlignedUnless(std::ranges::count(axes, along) > 0, along, inputs);
}

Rule Softmax::Along(int along, const TensorTypes& inputs) const {
  return AlignedUnless(along == axis, along, inputs);
}

Rule Normalize::Along(int along, const TensorTypes& inputs) const {
  return AlignedUnless(along >= first_axis, along, inputs);
}

Rule MatMul::Along(int along, const TensorTypes& inputs) const {
  AxisRule rule = Aligned(along, inputs);
  if (along == inputs[0].Rank() - 2) rule.axes[1] = -1;
  if (along == inputs[0].Rank() - 1) rule.axes[0] = -1;
  return rule;
}

Rule Convolution::Along(int along, const TensorTypes& inputs) const {
  if (along < 2) return along == 0 ? Rule(OfFirst(0, inputs)) : Rule();
  AxisRule rule =
      WindowRule(window, inputs[1].shape[along], Infer(inputs)[0].shape[along], along, inputs);
  rule.cut = Editing<Convolution>([along](Convolution& op, const Footprint& footprint) {
    SetPads(op.window, along, footprint);
  });
  return rule;
}

Rule TransposedConvolution::Along(int along, const TensorTypes& inputs) const {
  if (along < 2) return along == 0 ? Rule(OfFirst(0, inputs)) : Rule();
  const std::int64_t extent = inputs[0].shape[along];
  const std::int64_t stride = window.strides[along - 2];
  const std::int64_t length = LengthOf(window, along - 2, inputs[1].shape[along]);
  const std::int64_t before = window.pads_before[along - 2];
  AxisRule rule = OfFirst(along, inputs);
  rule.stride = 1 / static_cast<double>(stride);
  rule.footprint = [=](Interval output) -> Footprint {
    // Input i adds to the `length` positions from i * stride on, before the pads are cut away.
    const Interval uncut = {output.begin + before, output.end + before};
    const Interval input =
        Within({DivideUp(uncut.begin - length + 1, stride), DivideDown(uncut.end - 1, stride) + 1},
               extent);
    return {output, input, uncut.begin - input.begin * stride,
            (input.end - 1) * stride + length - uncut.end};
  };
  rule.cut = Editing<TransposedConvolution>(
      [along](TransposedConvolution& op, const Footprint& footprint) {
        SetPads(op.window, along, footprint);
      });
  return rule;
}

Rule Pool::Along(int along, const TensorTypes& inputs) const {
  if (along < 2) return OfFirst(along, inputs);
  if (pooling == Pooling::kMaxWithIndices) return std::nullopt;
  AxisRule rule = WindowRule(window, kernel[along - 2], output[along - 2], along, inputs);
  rule.cut = Editing<Pool>([along](Pool& op, const Footprint& footprint) {
    SetPads(op.window, along, footprint);
    op.output[along - 2] = footprint.output.size();
  });
  return rule;
}

Rule Resize::Along(int along, const TensorTypes& inputs) const {
  AxisRule rule = OfFirst(along, inputs);
  const auto resized = std::ranges::find(axes, along, &ResizedAxis::axis);
  if (resized == axes.end()) return rule;
  if (resized->step <= 0 || resized->origin_index >= 0) return std::nullopt;
  rule.stride = resized->step;
  rule.footprint = [axis = *resized, kind = filter, extent = inputs[0].shape[along]](
                       Interval output) { return Resampled(axis, kind, extent, output); };
  const std::size_t position = resized - axes.begin();
  rule.cut = Editing<Resize>([position](Resize& op, const Footprint& footprint) {
    op.axes[position].size = footprint.output.size();
    op.axes[position].origin_index = footprint.offset_index;
  });
  return rule;
}

Rule GridSample::Along(int along, const TensorTypes& inputs) const {
  AxisRule rule = OfFirst(along < 2 ? along : -1, inputs);
  if (along != 1) rule.axes[1] = std::max(along - 1, 0);
  return rule;
}

Rule GatherElements::Along(int along, const TensorTypes& inputs) const {
  AxisRule rule = Aligned(along, inputs);
  if (along == axis) rule.axes[0] = -1;
  return rule;
}

Rule TopK::Along(int along, const TensorTypes& inputs) const {
  return AlignedUnless(along == inputs[0].Rank() - 1, along, inputs);
}

Rule Accumulate::Along(int along, const TensorTypes& inputs) const {
  return AlignedUnless(along == axis, along, inputs);
}

Rule Fft::Along(int along, const TensorTypes& inputs) const {
  return AlignedUnless(along == axis || along == inputs[0].Rank() - 1, along, inputs);
}

Rule Attention::Along(int along, const TensorTypes& inputs) const {
  const Shape& queries = inputs[kQueries].shape;
  if (cache == Cache::kNone) {
    // A batch may be folded into the heads.
    const bool is_apart = along == 0 || (along == 1 && inputs[kKeys].shape[1] == queries[1]);
    return AlignedUnless(!is_apart, along, inputs);
  }
  if (cache == Cache::kInPlace || along != 0) return std::nullopt;
  if (inputs[PositionOf(kKeyCache)].shape[0] != queries[0]) return std::nullopt;
  AxisRule rule = Aligned(0, inputs);
  const int starts = PositionOf(kStarts);
  if (inputs[starts].shape[0] != 1) rule.axes[starts] = 0;
  return rule;
}

}  // namespace tonnage::graph::ops
