#pragma once

#include "ops/gemm.hpp"

namespace tonnage::plugin {

/// Gives the problem what FoldNorms asked of the MatMul being lowered. Its epilogue must be set.
void AddFoldedNorms(Lowering& lowering, GemmProblem& problem);
/// The norm alone, for an op whose epilogue's operands are the node's inputs from `first_input` on.
void ApplyFoldedNorm(Lowering& lowering, const Fused& fused, int first_input, GemmProblem& problem);

/// Fills the moments of `rows`, which are [1, m, length] and aligned, in a launch of its own.
void LaunchRowMoments(Lowering& lowering, const Tensor& rows, const Tensor& moments);

}  // namespace tonnage::plugin
