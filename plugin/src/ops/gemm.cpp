#include "ops/gemm.hpp"

#include <fmt/core.h>

#include <cmath>

#include "passes/expression.hpp"
#include "passes/magnitudes.hpp"
#include "passes/precision.hpp"

namespace tonnage::plugin {
namespace {

using graph::Constant;

/// Moves the weights into the range of f16 by a power of two, which the epilogue takes out again.
void BalanceWeights(GemmProblem& problem) {
  Tensor& w = problem.w;
  const int shift = w.constant && !w.varying ? ShiftIntoF16(*w.constant) : 0;
  if (shift == 0) return;
  const Constant factor = Constant::FromFloats({w.type, {}}, std::array{std::ldexp(1.0, shift)});
  w.constant =
      Constant::Apply(graph::ops::Elementwise{graph::ops::Function::kMul}, {*w.constant, factor})
          .value();
  problem.epilogue.code.insert(0, fmt::format("x *= 0x1p{}f; ", -shift));
}

}  // namespace

bool HasFastKernels(const Lowering& lowering) {
  const ElementType declared = lowering.OutputType().type;
  return IsF32OrF16(declared) || declared == lowering.options().precision;
}

void ChoosePrecision(const Lowering& lowering, GemmProblem& problem) {
  const bool is_exact = lowering.ProductType() == ElementType::f32 && problem.k <= kMostCoordinates;
  problem.precision = is_exact ? ElementType::f32 : lowering.options().precision;
  if (problem.precision == ElementType::f16) BalanceWeights(problem);
}

void LowerGemm(Lowering& lowering, GemmProblem problem) {
  ChoosePrecision(lowering, problem);
  GemmImplementation::LowerBest(lowering, problem);
}

}  // namespace tonnage::plugin
