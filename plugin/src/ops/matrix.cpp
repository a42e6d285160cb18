#include "ops/matrix.hpp"

#include "ops/cpu/cpu_gemm.hpp"

namespace tonnage::plugin {
namespace {

bool AreLevels(const Tensor& w) { return !IsFloat(w.type); }

/// Levels of 4 bits come eight to a word, which holds a stretch of k for one column.
WeightPacking LevelsInWords(ElementType type, std::int64_t panel_n) {
  return {type, panel_n, BitWidth(type) == 4 ? 8 : 1, 8};
}

WeightPacking PackingOf(const Lowering& lowering, MatrixLayout layout, const GemmProblem& problem) {
  const ElementType type = problem.w.type;
  if (layout == MatrixLayout::kCpu) {
    const std::int64_t panel = ChooseCpuTile(lowering, problem).vectors * lowering.VectorWidth({});
    return AreLevels(problem.w) ? LevelsInWords(type, panel)
                                : WeightPacking{PackedType(problem), panel};
  }
  if (layout == MatrixLayout::kPortable) {
    return AreLevels(problem.w) ? LevelsInWords(type, 16) : TiledPacking(problem);
  }
  return AreLevels(problem.w) ? WeightPacking{type, 16, 16, 64} : TensorCorePacking(problem);
}

/// With the same recipe as the implementations of GemmProblem make.
Tensor Packed(Lowering& lowering, const Tensor& rows, WeightPacking packing) {
  const std::int64_t n = rows.shape[1], k = rows.shape[2];
  if (packing.panel_n == 0) packing.panel_n = RoundUp(n, 32);
  return PackWeights(lowering, rows.Reshaped({1, n, 1, 1, k}).value(), packing);
}

}  // namespace

ElementType PackedType(const GemmProblem& problem) {
  const bool stays_narrow =
      problem.precision == ElementType::f32 && problem.w.constant && IsHalf(problem.w.type);
  return stays_narrow ? problem.w.type : problem.precision;
}

Matrix::Matrix(Lowering& lowering, const Tensor& rows, const std::optional<Tensor>& table,
               float zero, const WeightPacking& packing, bool keeps_entries_whole)
    : n(rows.shape[1]),
      k(rows.shape[2]),
      packing(packing),
      w(Packed(lowering, rows, packing)),
      has_whole_entries(keeps_entries_whole),
      zero(zero) {
  if (!table) return;
  runs = table->shape[2];
  entry_size = table->shape[3];
  this->table = PackWeights(lowering, *table,
                            {table->type, packing.panel_n, has_whole_entries ? entry_size : 1});
}

Matrix Matrix::ForProducts(Lowering& lowering, const GemmProblem& problem,
                           const std::optional<Tensor>& table, float zero) {
  const MatrixLayout layout = LayoutFor(lowering.device(), lowering.options());
  return {lowering,
          problem.w,
          table,
          zero,
          PackingOf(lowering, layout, problem),
          layout == MatrixLayout::kTensorCore};
}

void Matrix::Describe(KernelCall& call) const {
  call.Include("matrix_arguments.h")
      .Include("matrix.cl")
      .Define("PANEL_N", packing.panel_n)
      .Define("PANEL_K", packing.panel_k)
      .Define("SHUFFLED", packing.swizzle)
      .Define("ENTRY", entry_size)
      .Define("WHOLE_ENTRIES", has_whole_entries)
      .Define("RUN", runs > 1 ? k / runs : 0);
}

shared::MatrixShape Matrix::shape() const {
  return {.n = n,
          .k = k,
          .packed_n = w.shape[1] * w.shape[3],
          .packed_k = w.shape[2] * w.shape[4],
          .runs = runs,
          .zero = zero};
}

}  // namespace tonnage::plugin
