#include "graph/ops/sampling.hpp"
#include "lowering/lowering.hpp"
#include "passes/precision_rule.hpp"

namespace tonnage::plugin {
namespace {

void LowerRoiAlign(Lowering& lowering, const graph::ops::RoiAlign& op) {
  const Axes order = OrderWithLast(4, 1);
  const Tensor in = lowering.Dense(lowering.View(0).Permuted(order), lowering.View(0).type);
  const Tensor out =
      lowering.Allocate(lowering.StorageType(in), Permute(lowering.OutputType().shape, order));
  lowering.SetOutput(0, out.Permuted(Inverse(order)));

  const std::int64_t channels = in.shape[3];
  const int vector = lowering.VectorWidth({in, out});
  const int width = channels % vector == 0 ? vector : 1;
  const std::int64_t run = lowering.GpuShaped() ? width : channels;
  const std::int64_t items = out.Count() / run;
  lowering.Launch(KernelCall("roi_align.cl", "roi_align")
                      .Define("WIDTH", width)
                      .Buffer("in", in)
                      .Buffer("regions", lowering.Input(1))
                      .Buffer("images", lowering.Input(2))
                      .Buffer("out", out)
                      .Long(in.shape[0])
                      .Int(channels)
                      .Int(in.shape[1])
                      .Int(in.shape[2])
                      .Int(op.height)
                      .Int(op.width)
                      .Int(op.samples)
                      .Int(static_cast<int>(op.pooling))
                      .Int(op.at_least_one_pixel)
                      .Int(run)
                      .Int(items)
                      .Items(items));
}

const Lowers<graph::ops::RoiAlign> kRoiAlign(LowerRoiAlign);
const Rounds<graph::ops::RoiAlign> kRoiAlignRule({Yield::kSame, Use::kBlended});

}  // namespace
}  // namespace tonnage::plugin
