// Ops that only move elements. Most are views, and cost nothing until a kernel needs dense memory.

#include <algorithm>

#include "lowering/pad.hpp"
#include "passes/precision_rule.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

/// A layout for a copy that can be seen in the `target` shape. The runs of axes that the reshape
/// keeps apart stay in the order in which they lie, so channels that are last stay last.
Axes OrderForReshape(const Tensor& in, const Shape& target) {
  const Shape target_strides = DenseStrides(target);
  const Shape strides = DenseStrides(in.shape);
  Shape smallest_stride(in.Rank(), INT64_MAX);
  for (int first = 0, axis = 0; axis < in.Rank(); ++axis) {
    const std::int64_t own = in.shape[axis] > 1 ? std::abs(in.strides[axis]) : INT64_MAX;
    std::fill(&smallest_stride[first], &smallest_stride[axis] + 1,
              std::min(smallest_stride[first], own));
    if (std::ranges::count(target_strides, strides[axis])) first = axis + 1;
  }
  Axes order = IdentityOrder(in.Rank());
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return smallest_stride[axis]; });
  return order;
}

void LowerReshape(Lowering& lowering, const ops::Reshape& op) {
  Tensor in = lowering.View(0);
  // A broadcast tells nothing of the layout that its readers want.
  const bool has_layout = !in.constant && std::ranges::count(in.strides, 0) == 0;
  if (has_layout && !lowering.IsGraphOutput() && !in.Reshaped(op.shape)) {
    const Axes order = OrderForReshape(in, op.shape);
    in = lowering.Dense(in.Permuted(order), in.type).Permuted(Inverse(order));
  }
  lowering.SetOutput(0, lowering.Reshaped(in, op.shape));
}

void LowerTranspose(Lowering& lowering, const ops::Transpose& op) {
  lowering.SetOutput(0, lowering.View(0).Permuted(op.order));
}

void LowerExpand(Lowering& lowering, const ops::Expand& op) {
  lowering.SetOutput(0, lowering.View(0).BroadcastTo(op.shape));
}

void LowerSlice(Lowering& lowering, const ops::Slice& op) {
  Tensor view = lowering.View(0);
  // An address cannot point at half a byte.
  if (BitWidth(view.type) == 4) view = lowering.Dense(view, ElementType::i8);
  for (int axis = 0; axis < view.Rank(); ++axis) {
    view = view.Narrowed(axis, op.starts[axis], op.shape[axis]);
    if (op.shape[axis] > 1) view.strides[axis] *= op.steps[axis];
  }
  lowering.SetOutput(0, view);
}

void LowerConcat(Lowering& lowering, const ops::Concat& op) {
  const auto weight = [&](int i) {
    return lowering.View(i).constant ? 0 : lowering.View(i).Count();
  };
  const Tensor& leader =
      lowering.View(std::ranges::max(IdentityOrder(lowering.InputCount()), {}, weight));
  const Tensor out = lowering.Destination().value_or(
      lowering.Allocate(lowering.StorageType(), lowering.OutputType().shape,
                        lowering.IsGraphOutput() ? Axes() : leader.MemoryOrder()));
  std::int64_t start = 0;
  for (int i = 0; i < lowering.InputCount(); ++i) {
    const Tensor& part = lowering.View(i);
    lowering.CopyOrPlace(part, out.Narrowed(op.axis, start, part.shape[op.axis]));
    start += part.shape[op.axis];
  }
  lowering.SetOutput(0, out);
}

void LowerPad(Lowering& lowering, const ops::Pad& op) {
  const Tensor& in = lowering.View(0);
  const Axes order = in.MemoryOrder();
  const Tensor out =
      lowering.Allocate(lowering.StorageType(in), lowering.OutputType().shape, order);
  LaunchPad(lowering, in.Permuted(order), out.Permuted(order), Permute(op.before, order), op.mode,
            lowering.View(1));
  lowering.SetOutput(0, out);
}

void LowerIota(Lowering& lowering, const ops::Iota& op) {
  lowering.Launch(KernelCall("iota.cl", "iota")
                      .Buffer("out", lowering.Output())
                      .Long(op.count)
                      .Items(op.count));
}

const Lowers<ops::Reshape> kReshape(LowerReshape);
const Lowers<ops::Transpose> kTranspose(LowerTranspose);
const Lowers<ops::Expand> kExpand(LowerExpand);
const Lowers<ops::Slice> kSlice(LowerSlice);
const Lowers<ops::Concat> kConcat(LowerConcat);
const Lowers<ops::Pad> kPad(LowerPad);
const Lowers<ops::Iota> kIota(LowerIota);

constexpr PrecisionRule kView = {Yield::kSame, Use::kMoved};
const Rounds<ops::Reshape> kReshapeRule(kView);
const Rounds<ops::Transpose> kTransposeRule(kView);
const Rounds<ops::Expand> kExpandRule(kView);
const Rounds<ops::Slice> kSliceRule(kView);
const Rounds<ops::Concat> kConcatRule({Yield::kSame, Use::kMoved, PrecisionRule::kAllInputs});
const Rounds<ops::Pad> kPadRule({Yield::kSame, Use::kMoved, 2});

}  // namespace
}  // namespace tonnage::plugin
