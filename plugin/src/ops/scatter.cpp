#include "graph/ops/indexing.hpp"
#include "lowering/lowering.hpp"

namespace tonnage::plugin {
namespace {

using graph::ops::ScatterMode;

void LowerScatter(Lowering& lowering, const graph::ops::Scatter& op) {
  const Tensor out = lowering.Output();
  lowering.Copy(lowering.View(0), out);
  const std::int64_t update_count = lowering.InputType(2).Count();
  if (update_count == 0) return;

  const Tensor indices = lowering.Input(1);
  const std::int64_t extent = out.shape[1];
  KernelCall call("scatter.cl", op.mode == ScatterMode::kReplace ? "scatter" : "scatter_reduce");
  call.Buffer("indices", indices).Buffer("updates", lowering.Input(2)).Buffer("out", out);
  call.Long(extent).Long(indices.shape[1]).Long(out.shape[2]).Long(indices.shape[2]);
  if (op.mode == ScatterMode::kReplace)
    return lowering.Launch(call.Long(update_count).Items(update_count));

  // Every span reads all the indices again, so there are only as many as fill the device.
  const std::int64_t columns = out.shape[0] * out.shape[2];
  const std::int64_t wanted = lowering.device().compute_units * (lowering.GpuShaped() ? 512 : 1);
  const std::int64_t span = CeilDiv(extent, CeilDiv(wanted, columns));
  const std::int64_t items = columns * CeilDiv(extent, span);
  lowering.Launch(call.Long(items).Long(span).Int(static_cast<int>(op.mode)).Items(items));
}

const Lowers<graph::ops::Scatter> kScatter(LowerScatter);

}  // namespace
}  // namespace tonnage::plugin
