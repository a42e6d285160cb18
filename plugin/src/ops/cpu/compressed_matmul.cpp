#include "ops/cpu/cpu_gemm.hpp"
#include "passes/fused_ops.hpp"

namespace tonnage::plugin {
namespace {

void LowerCompressedMatMul(Lowering& lowering, const CompressedMatMul&) {
  const Tensor& levels = lowering.View(1);
  GemmProblem problem = {.n = levels.shape[0], .k = levels.shape[1]};
  problem.m = lowering.View(0).Count() / problem.k;
  problem.a = lowering.Reshaped(lowering.View(0), {1, problem.m, problem.k});
  problem.w = lowering.Reshaped(levels, {1, problem.n, problem.k});
  problem.out = lowering.Allocate(lowering.options().precision, {1, problem.m, problem.n});
  problem.epilogue = EpilogueOf(lowering, problem.out);

  const auto table = [&](int index) {
    const Tensor& numbers = lowering.View(index);
    return lowering.Reshaped(numbers, {1, problem.n, numbers.shape[1], 1}).constant.value();
  };
  const auto pairs = graph::Constant::Apply(graph::ops::Concat{3}, {table(2), table(3)});
  LaunchCpuGemm(lowering, problem, Tensor::Of(pairs.value()));
  if (problem.epilogue.residual) lowering.AllowInPlace(problem.out, *problem.epilogue.residual);
  lowering.SetOutput(0, lowering.Reshaped(problem.out, lowering.OutputType().shape));
}

const Lowers<CompressedMatMul> kCompressedMatMul(LowerCompressedMatMul);

}  // namespace
}  // namespace tonnage::plugin
