#include "graph/ops/suppress.hpp"

#include <algorithm>
#include <bit>

#include "lowering/lowering.hpp"

namespace tonnage::plugin {
namespace {

void LowerSuppress(Lowering& lowering, const graph::ops::Suppress& op) {
  const Tensor boxes = lowering.Input(0);
  const Tensor scores = lowering.Input(1);
  const Tensor overlap = lowering.Input(2);
  const bool has_lowest = lowering.InputCount() > 3;
  const int most = lowering.device().max_work_group_size;
  const std::int64_t workers = std::bit_floor<std::uint64_t>(
      lowering.Tuned("suppress.group", lowering.GpuShaped() ? std::min(most, 256) : 1, 1, most));
  lowering.Launch(KernelCall("suppress.cl", "suppress")
                      .Define("WORKERS", workers)
                      .Buffer("boxes", boxes)
                      .Buffer("scores", scores)
                      .Buffer("overlap", overlap)
                      .Buffer("lowest", has_lowest ? lowering.Input(3) : overlap)
                      .Buffer("alive", lowering.Workspace(ElementType::i32, scores.shape))
                      .Buffer("out", lowering.Output())
                      .Int(scores.shape[1])
                      .Int(scores.shape[0] / boxes.shape[0])
                      .Int(has_lowest)
                      .Int(op.max_kept)
                      .Groups({scores.shape[0], 1, 1}, {workers, 1, 1}));
}

const Lowers<graph::ops::Suppress> kSuppress(LowerSuppress);

}  // namespace
}  // namespace tonnage::plugin
