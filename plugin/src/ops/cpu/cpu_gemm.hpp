#pragma once

#include "ops/gemm.hpp"

namespace tonnage::plugin {

/// With `decompression`, the weights are integers of 4 or 8 bits. It is a constant
/// [1, n, runs, 2]: a scale and a shift for each of the equal runs into which k is cut.
void LaunchCpuGemm(Lowering& lowering, const GemmProblem& problem,
                   const std::optional<Tensor>& decompression = {});

}  // namespace tonnage::plugin
