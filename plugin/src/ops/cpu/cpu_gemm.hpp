#pragma once

#include "ops/gemm.hpp"

namespace tonnage::plugin {

/// The sums that a work-item keeps. The vectors decide how weights are packed.
struct CpuTile {
  std::int64_t rows, vectors;
  std::int64_t usual_rows;  ///< without tuning
};

/// Fills most of the vector registers: 32 with AVX-512 and NEON, 16 with AVX2.
CpuTile ChooseCpuTile(const Lowering& lowering, const GemmProblem& problem);

}  // namespace tonnage::plugin
