// Ops that only move elements. Most are views, and cost nothing until a kernel needs dense memory.

#include <algorithm>

#include "lowering/map.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;

void LowerReshape(Lowering& lowering, const ops::Reshape& op) {
  lowering.SetOutput(0, lowering.Reshaped(lowering.View(0), op.shape));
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
      lowering.Allocate(lowering.StorageType(leader), lowering.OutputType().shape,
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

}  // namespace
}  // namespace tonnage::plugin
