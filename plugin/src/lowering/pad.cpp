#include "lowering/pad.hpp"

#include <algorithm>

#include "lowering/walk.hpp"
#include "passes/expression.hpp"

namespace tonnage::plugin {

void LaunchPad(Lowering& lowering, const Tensor& from, const Tensor& out, const Shape& before,
               graph::ops::PadMode mode, const std::optional<Tensor>& fill) {
  if (out.Count() == 0) return;
  const bool swaps =
      out.Rank() > 1 && IsBetterSwapped(lowering, out.shape.back(), out.shape[out.Rank() - 2]);
  const auto reversed = [&](const Shape& values) {
    Shape result(values.rbegin(), values.rend());
    if (swaps) std::swap(result[0], result[1]);
    return result;
  };
  const Walk walk = {reversed(out.shape), NeedsWideIndices(from) || NeedsWideIndices(out)};
  // The lanes are loaded one by one, so a vector pays only for a GPU's stores.
  int width = 1;
  if (lowering.GpuShaped() && IsRealType(from.type) && IsRealType(out.type)) {
    width = std::max(lowering.VectorWidth({out}), out.shape.back() % 4 == 0 ? 4 : 1);
  }
  Shape from_extents = reversed(from.shape);
  from_extents.resize(walk.Rank(), 1);

  KernelCall call("pad.cl", "pad");
  if (from.type == ElementType::f32) call.MayOverflow(out);
  call.Include("overflow.cl")
      .Define("MODE", static_cast<int>(mode))
      .Define("HAS_FILL", fill.has_value())
      .Buffer("fill", fill.value_or(out))
      .Buffer("in", from);
  walk.AddAxes(call, from_extents);
  walk.AddAxes(call, reversed(from.strides));
  walk.AddAxes(call, reversed(before));
  walk.AddAxes(call.Buffer("out", out), reversed(out.strides));
  walk.AddTo(call, lowering, width);
  const PadWork work = {from, out, before, mode, fill};
  lowering.Launch(call, &work);
}

}  // namespace tonnage::plugin
