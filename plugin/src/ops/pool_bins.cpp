#include "graph/ops/pool_bins.hpp"

#include "lowering/lowering.hpp"
#include "passes/precision_rule.hpp"

namespace tonnage::plugin {
namespace {

void LowerPoolBins(Lowering& lowering, const graph::ops::PoolBins& op) {
  const Tensor in = lowering.Dense(lowering.View(0), lowering.View(0).type);
  const Tensor out = lowering.Allocate(lowering.StorageType(in), lowering.OutputType().shape);
  lowering.SetOutput(0, out);
  lowering.Launch(KernelCall("pool_bins.cl", "pool_bins")
                      .Buffer("in", in)
                      .Buffer("images", lowering.Input(1))
                      .Buffer("rows", lowering.Input(2))
                      .Buffer("columns", lowering.Input(3))
                      .Buffer("out", out)
                      .Long(in.shape[0])
                      .Long(in.shape[1])
                      .Long(in.shape[2])
                      .Long(in.shape[3])
                      .Long(out.shape[1])
                      .Long(out.shape[2])
                      .Long(out.shape[3])
                      .Int(op.average)
                      .Long(out.Count())
                      .Items(out.Count()));
}

const Lowers<graph::ops::PoolBins> kPoolBins(LowerPoolBins);
const Rounds<graph::ops::PoolBins> kPoolBinsRule({Yield::kSame, Use::kSummed});

}  // namespace
}  // namespace tonnage::plugin
