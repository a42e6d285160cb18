#include "ops/folded_norm.hpp"

namespace tonnage::plugin {

void AddFoldedNorms(Lowering& lowering, GemmProblem& problem) {
  const auto* fused = lowering.node().op.As<Fused>();
  if (!fused) return;
  if (fused->moments) problem.moments = lowering.Output(1);
  ApplyFoldedNorm(lowering, *fused, lowering.InputCount() - static_cast<int>(fused->roles.size()),
                  problem);
}

void ApplyFoldedNorm(Lowering& lowering, const Fused& fused, int first_input,
                     GemmProblem& problem) {
  if (!fused.norm) return;
  // The moments are in the order in which the rows were stored, which a copy need not keep.
  const int end = first_input + static_cast<int>(fused.roles.size());
  const Tensor& stored = lowering.View(end - 2);
  Tensor moments = lowering.View(end - 1);
  Tensor& rows = fused.norm->is_of_residual ? problem.epilogue.residual.value() : problem.a;
  if (rows.storage != stored.storage || !rows.IsDense()) {
    rows = lowering.Dense(rows, rows.type);
    moments = lowering.Workspace(moments.type, moments.shape);
    LaunchRowMoments(lowering, rows, moments);
  }
  problem.norm = {*fused.norm, moments};
}

void LaunchRowMoments(Lowering& lowering, const Tensor& rows, const Tensor& moments) {
  const std::int64_t items = rows.Count() / FoldedNorm::kRun;
  lowering.Launch(KernelCall("row_moments.cl", "row_moments")
                      .Include("folded_norm.cl")
                      .Define("WIDTH", 8)
                      .Buffer("in", rows)
                      .Long(rows.strides[1])
                      .Buffer("moments", moments)
                      .Int(rows.shape[2] / FoldedNorm::kRun)
                      .Int(items)
                      .Items(items));
}

}  // namespace tonnage::plugin
