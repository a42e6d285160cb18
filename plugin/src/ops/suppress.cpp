#include "graph/ops/suppress.hpp"

#include <algorithm>

#include "lowering/lowering.hpp"

namespace tonnage::plugin {
namespace {

void LowerSuppress(Lowering& lowering, const graph::ops::Suppress& op) {
  const Tensor eligible = lowering.Input(1);
  const int most = lowering.device().max_work_group_size;
  const std::int64_t workers =
      lowering.Tuned("suppress.group", lowering.GpuShaped() ? std::min(most, 256) : 1, 1, most);
  lowering.Launch(KernelCall("suppress.cl", "suppress")
                      .Buffer("boxes", lowering.Input(0))
                      .Buffer("eligible", eligible)
                      .Buffer("threshold", lowering.Input(2))
                      .Buffer("alive", lowering.Workspace(eligible.type, eligible.shape))
                      .Buffer("out", lowering.Output())
                      .Int(eligible.shape[1])
                      .Int(op.max_kept)
                      .Groups({eligible.shape[0], 1, 1}, {workers, 1, 1}));
}

const Lowers<graph::ops::Suppress> kSuppress(LowerSuppress);

}  // namespace
}  // namespace tonnage::plugin
