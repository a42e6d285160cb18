#include "graph/ops/indexing.hpp"
#include "lowering/lowering.hpp"
#include "passes/precision_rule.hpp"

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
  const std::int64_t picks = indices.shape[1];
  const std::int64_t run = lowering.GpuShaped() ? 1 : 1024;
  const std::int64_t runs = CeilDiv(out.shape[2], run);
  KernelCall call("scatter.cl", op.mode == ScatterMode::kReplace ? "scatter" : "scatter_reduce");
  call.Buffer("indices", indices).Buffer("updates", lowering.Input(2)).Buffer("out", out);
  call.Long(extent).Long(picks).Long(out.shape[2]).Long(indices.shape[2]).Long(run).Long(runs);
  const std::int64_t columns = out.shape[0] * runs;
  if (op.mode == ScatterMode::kReplace) {
    return lowering.Launch(call.Long(columns * picks).Items(columns * picks));
  }

  // Every span reads all the indices again, so there are only as many as fill the device.
  const std::int64_t wanted = lowering.device().compute_units * (lowering.GpuShaped() ? 512 : 1);
  const std::int64_t span = CeilDiv(extent, CeilDiv(wanted, columns));
  const std::int64_t items = columns * CeilDiv(extent, span);
  call.Long(items).Long(span).Int(static_cast<int>(op.mode));
  lowering.Launch(lowering.GpuShaped() ? call.Items(items) : call.Groups({items, 1, 1}, {1, 1, 1}));
}

const Lowers<graph::ops::Scatter> kScatter(LowerScatter);
const Rounds<graph::ops::Scatter> kScatterRule({Yield::kDeclared, Use::kMoved, 3});

}  // namespace
}  // namespace tonnage::plugin
