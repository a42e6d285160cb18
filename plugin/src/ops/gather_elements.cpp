#include "graph/ops/indexing.hpp"
#include "lowering/lowering.hpp"
#include "passes/precision_rule.hpp"

namespace tonnage::plugin {
namespace {

void LowerGatherElements(Lowering& lowering, const graph::ops::GatherElements& op) {
  const Tensor data = lowering.Dense(lowering.View(0), lowering.View(0).type);
  const Tensor indices = lowering.Input(1);
  const Tensor out = lowering.Allocate(lowering.StorageType(data), indices.shape);
  lowering.SetOutput(0, out);
  const std::int64_t share = lowering.GpuShaped() ? 1 : 1024;
  lowering.Launch(KernelCall("gather_elements.cl", "gather_elements")
                      .Buffer("data", data)
                      .Buffer("indices", indices)
                      .Buffer("out", out)
                      .Long(data.shape[op.axis])
                      .Long(indices.shape[op.axis])
                      .Long(DenseStrides(data.shape)[op.axis])
                      .Long(out.Count())
                      .Int(share)
                      .Items(CeilDiv(out.Count(), share)));
}

const Lowers<graph::ops::GatherElements> kGatherElements(LowerGatherElements);
const Rounds<graph::ops::GatherElements> kGatherElementsRule({Yield::kSame, Use::kMoved});

}  // namespace
}  // namespace tonnage::plugin
