// A CPU's products with a matrix: cpu_row_gemm for few rows, and cpu_panel_gemm for more of them on
// weights that are not f32.
#include <algorithm>
#include <bit>

#include "ops/cpu/cpu_gemm.hpp"
#include "ops/matrix.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::int64_t kMostRows = 4;
/// In floats, of a work-item's own memory. Shorter rows take the least, and so share a program.
constexpr std::int64_t kLeastHeld = 1 << 11, kMostHeld = 1 << 16;
/// The rows that share the widening of a panel.
constexpr std::int64_t kBlockRows = 96;
constexpr std::int64_t kItemsPerCore = 4;

KernelCall CallOf(const Lowering& lowering, const MatrixProduct& product, const char* entry,
                  std::string_view file, const Tensor& a, std::int64_t rows, std::int64_t share) {
  const int width = lowering.VectorWidth({});
  return product.Call(file, entry, a, width, share)
      .Include("cpu_tile.cl")
      .Include("matrix_vectors.cl")
      .Define("WIDTH", width)
      .Define("ROWS", rows)
      .Define("VECTORS", product.matrix.packing.panel_n / width)
      .Define("RAGGED", product.problem.n % width != 0);
}

}  // namespace

bool LaunchOnCpu(Lowering& lowering, const MatrixProduct& product) {
  const GemmProblem& problem = product.problem;
  const std::int64_t panels = CeilDiv(problem.n, product.matrix.packing.panel_n);
  // Dynamic shapes have one program for a single row, and one for all other few.
  const std::int64_t least = lowering.options().dynamic && problem.m > 1 ? kMostRows : 1;
  const std::int64_t rows = std::bit_ceil<std::uint64_t>(std::max(problem.m, least));
  const std::int64_t held = std::bit_ceil<std::uint64_t>(std::max(problem.k, kLeastHeld));
  if (rows <= kMostRows && rows * held <= kMostHeld) {
    const std::int64_t share =
        std::max<std::int64_t>(panels / (kItemsPerCore * lowering.device().compute_units), 1);
    const Tensor a = lowering.AlignedRows(problem.a, problem.a.type, 1);
    lowering.Launch(CallOf(lowering, product, "cpu_row_gemm", "cpu_row_gemm.cl", a, rows, share)
                        .Define("HELD", held)
                        .Groups({CeilDiv(panels, share), 1, 1}, {1, 1, 1}));
    return true;
  }
  if (product.matrix.w.type == ElementType::f32) return false;

  const std::int64_t tile = ChooseCpuTile(lowering, problem).usual_rows;
  const std::int64_t share = RoundUp(CeilDiv(problem.m, CeilDiv(problem.m, kBlockRows)), tile);
  const Tensor a = lowering.AlignedRows(problem.a, ElementType::f32, 1);
  lowering.Launch(CallOf(lowering, product, "cpu_panel_gemm", "cpu_panel_gemm.cl", a, tile, share)
                      .Define("MOST_ROWS", RoundUp(kBlockRows, tile))
                      .Groups({CeilDiv(problem.m, share), panels, 1}, {1, 1, 1}));
  return true;
}

}  // namespace tonnage::plugin
