#include "graph/ops/sampling.hpp"
#include "lowering/lowering.hpp"

namespace tonnage::plugin {
namespace {

void LowerRoiAlign(Lowering& lowering, const graph::ops::RoiAlign& op) {
  const Tensor in = lowering.Dense(lowering.View(0), lowering.View(0).type);
  const Tensor out = lowering.Allocate(lowering.StorageType(in), lowering.OutputType().shape);
  lowering.SetOutput(0, out);
  lowering.Launch(KernelCall("roi_align.cl", "roi_align")
                      .Buffer("in", in)
                      .Buffer("regions", lowering.Input(1))
                      .Buffer("images", lowering.Input(2))
                      .Buffer("out", out)
                      .Long(in.shape[0])
                      .Long(in.shape[1])
                      .Int(in.shape[2])
                      .Int(in.shape[3])
                      .Int(op.height)
                      .Int(op.width)
                      .Int(op.samples)
                      .Int(static_cast<int>(op.pooling))
                      .Int(op.at_least_one_pixel)
                      .Long(out.Count())
                      .Items(out.Count()));
}

const Lowers<graph::ops::RoiAlign> kRoiAlign(LowerRoiAlign);

}  // namespace
}  // namespace tonnage::plugin
