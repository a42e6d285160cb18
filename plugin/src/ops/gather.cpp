#include "graph/ops.hpp"
#include "lowering/lowering.hpp"

namespace tonnage::plugin {
namespace {

void LowerGather(Lowering& lowering, const graph::ops::Gather& op) {
  // An embedding table is a weight like any other, and is kept in the inference precision.
  const Tensor& view = lowering.View(0);
  const bool is_table = view.constant && view.type == ElementType::f32 && view.Rank() == 2 &&
                        view.Count() >= (1 << 16);
  const Tensor data = lowering.Dense(view, is_table ? lowering.options().precision : view.type);
  const Tensor indices = lowering.Input(1);
  const Tensor out = lowering.Allocate(lowering.StorageType(data), lowering.OutputType().shape);
  lowering.SetOutput(0, out);

  const std::int64_t inner = DenseStrides(data.shape)[op.axis];
  const std::int64_t run = lowering.GpuShaped() ? 1 : 1024;
  const std::int64_t runs = CeilDiv(inner, run);
  const std::int64_t items = out.Count() / inner * runs;
  lowering.Launch(KernelCall("gather.cl", "gather")
                      .Define("RUN", run)
                      .Buffer("data", data)
                      .Buffer("indices", indices)
                      .Buffer("out", out)
                      .Long(data.shape[op.axis])
                      .Long(indices.Count())
                      .Long(inner)
                      .Long(items)
                      .Items(items));
}

const Lowers<graph::ops::Gather> kGather(LowerGather);

}  // namespace
}  // namespace tonnage::plugin
