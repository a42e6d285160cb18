// A GPU's products with a matrix, where the rows are too few for the kernels of gemm_kernels.cpp to
// fill the device or to pay for widening levels.
#include <algorithm>
#include <bit>

#include "ops/gpu/gpu_gemm.hpp"
#include "ops/matrix.hpp"
#include "ops/result_type.hpp"

namespace tonnage::plugin {
namespace {

// The extents of one mma instruction, and of a step along k.
constexpr std::int64_t kTileColumns = 16, kBlockRows = 8, kStep = 64;
/// With more rows, gemm_wgmma gains more than the widening of levels costs.
constexpr std::int64_t kMostRowsOnLevels = 256;
/// In weights. A classifier's last layer takes about as long as any launch, whatever its kernel.
constexpr std::int64_t kLargestHead = 1 << 22;
constexpr std::int64_t kTypicalResidentWarps = 32, kMergedWarps = 8, kMergedBytes = 128 << 10;
constexpr std::int64_t kDriversBytes = 1024;  ///< of local memory, for each work-group

/// How row_gemm_mma.cl shares out a product, with the sizes of one tile.
struct Sharing {
  Sharing(const MatrixProduct& product, const runtime::DeviceInfo& device, std::int64_t held_rows,
          const Sizes& sizes)
      : warps(sizes.at("warps")),
        slices(sizes.at("slices")),
        tiles(sizes.contains("tiles") ? sizes.at("tiles") : 1),
        blocks(sizes.contains("blocks") ? sizes.at("blocks") : 1),
        parts(tiles * (product.partner ? 2 : 1)),
        step_loads(parts * BitWidth(product.matrix.w.type) / 4),
        steps(CeilDiv(CeilDiv(product.problem.k, kStep), slices)) {
    depth = std::clamp<std::int64_t>(sizes.at("loads") / step_loads, 1, steps);
    local_bytes = held_rows * 2 * (RoundUp(product.problem.k, kStep) + kStep / 2) +
                  4 * warps * parts * kTileColumns * (held_rows ? held_rows : blocks * kBlockRows) +
                  8 * warps * held_rows;
    const std::optional<Tensor>& table = product.matrix.table;
    if (!table) return;
    // Levels wait in local memory, of which a work-group leaves half to the next.
    const std::int64_t entry_bytes = ByteSize(table->type, product.matrix.entry_size);
    const std::int64_t step_bytes = warps * (512 * step_loads + parts * 64 * entry_bytes);
    const std::int64_t room =
        static_cast<std::int64_t>(device.local_memory) / 2 - kDriversBytes - local_bytes;
    depth = std::clamp<std::int64_t>(room / step_bytes, 1, depth);
    local_bytes += depth * step_bytes;
  }

  std::array<std::int64_t, 3> Groups(const Matrix& matrix, std::int64_t m) const {
    const std::int64_t columns = RoundUp(matrix.n, matrix.packing.swizzle ? 32 : kTileColumns);
    const std::int64_t teams = std::max<std::int64_t>(warps / slices, 1);
    return {CeilDiv(m, blocks * kBlockRows) * CeilDiv(columns, teams * tiles * kTileColumns), 1, 1};
  }

  TileDemand Demand(const Matrix& matrix, std::int64_t m) const {
    TileDemand demand = {.tiles = Groups(matrix, m)[0],
                         .steps = steps * step_loads,
                         .group_size = 32 * warps,
                         .local_memory = local_bytes,
                         .resident = CeilDiv(kTypicalResidentWarps / (blocks > 1 ? 2 : 1), warps)};
    if (warps % slices != 0 || tiles * blocks > 32 || depth * step_loads > 32) {
      demand.broken_rule = "slices must divide warps, and loads and tiles * blocks be at most 32";
    }
    return demand;
  }

  std::int64_t warps, slices, tiles, blocks;
  std::int64_t parts;       ///< the tiles that a warp multiplies, a partner's among them
  std::int64_t step_loads;  ///< of 16 bytes, by one work-item
  std::int64_t steps;       ///< of one warp
  std::int64_t depth = 1;   ///< the steps that it has on their way
  std::int64_t local_bytes = 0;
};

}  // namespace

bool LaunchOnTensorCores(Lowering& lowering, const MatrixProduct& product) {
  GemmProblem problem = product.problem;
  const Matrix& matrix = product.matrix;
  const std::int64_t most_rows = matrix.table ? kMostRowsOnLevels : kMostRowsOnFloats;
  const bool is_plain = !matrix.table && !product.norm && !product.partner;
  const bool is_head =
      is_plain && !problem.epilogue.residual && problem.n * problem.k < kLargestHead;
  if (problem.m > most_rows || is_head) return false;

  problem.a = lowering.AlignedRows(problem.a, product.norm ? problem.a.type : problem.precision, 8);
  const std::int64_t held_rows =
      AreFewRows(problem.m, problem.k) ? std::bit_ceil<std::uint64_t>(problem.m) : 0;
  const bool has_blocks = problem.m > kBlockRows;
  // Dynamic shapes choose for one of a few sizes, so that a new shape rarely builds a kernel.
  const std::int64_t nominal_rows = !lowering.options().dynamic ? problem.m
                                    : held_rows                 ? held_rows
                                    : has_blocks                ? 64
                                                                : kBlockRows;
  const auto call_with = [&](const TileChoice& choice) {
    const Sharing sharing(product, lowering.device(), held_rows, choice.sizes());
    KernelCall call = product.Call("row_gemm_mma.cl", "row_gemm_mma", problem.a, 8);
    choice.AddTo(call);
    return WatchWidened(lowering, call)
        .Include("nvidia_ptx.cl")
        .Include("matrix_fragments.cl")
        .Define("operand_TYPE", ToString(problem.precision))
        .Define("DEPTH", sharing.depth)
        .Define("HELD_ROWS", held_rows)
        .Define("HELD_K", held_rows ? RoundUp(problem.k, kStep) : 0)
        .Groups(sharing.Groups(matrix, problem.m), {32 * sharing.warps, 1, 1});
  };
  // Products that share a launch share the size of its work-groups.
  const bool may_merge = held_rows && HasWgmma(lowering) && lowering.options().merge_steps &&
                         HoldsLocally(lowering.device(), kMergedBytes);
  const Sizes preferred = may_merge ? Sizes{{"warps", kMergedWarps}} : Sizes();
  const auto choose = [&](bool follows_tuning) {
    const auto demand = [&](const Sizes& sizes) {
      return Sharing(product, lowering.device(), held_rows, sizes).Demand(matrix, nominal_rows);
    };
    return TileChoice(lowering, has_blocks ? "block_gemm_mma" : "row_gemm_mma",
                      ShapeName(problem, nominal_rows), demand, follows_tuning, preferred);
  };
  const TileChoice choice = choose(true);
  KernelCall call = call_with(choice);
  if (choice.is_tuned()) call.Fallback(call_with(choose(false)));

  if (is_plain && HasWgmma(lowering) && GpuGemmPriority(problem, 1) == 1) {
    // It may share a launch with its neighbours instead.
    const GpuGemm gemm(lowering, problem, matrix.packing);
    lowering.Launch(call, &gemm);
  } else {
    lowering.Launch(call);
  }
  return true;
}

bool LaunchPortably(Lowering& lowering, const MatrixProduct& product) {
  constexpr std::int64_t kMostRows = 4;
  constexpr std::int64_t kUsualGroup = 256;
  const GemmProblem& problem = product.problem;
  if (problem.m > kMostRows) return false;
  const std::int64_t limit = lowering.device().max_work_group_size;
  const std::int64_t group = std::bit_floor<std::uint64_t>(
      lowering.Tuned("row_gemm.group", std::min(kUsualGroup, limit), 32, limit));
  // Intel's registers cannot hold the sums of four rows with two matrices.
  const bool is_short = product.partner && lowering.device().vendor == runtime::Vendor::kIntel;
  const std::int64_t rows =
      std::min<std::int64_t>(std::bit_ceil<std::uint64_t>(problem.m), is_short ? 2 : kMostRows);
  const Tensor a = lowering.AlignedRows(problem.a, problem.a.type, 4);
  KernelCall call = product.Call("row_gemm.cl", "row_gemm", a, 4);
  lowering.Launch(
      WatchWidened(lowering, call)
          .Include("matrix_vectors.cl")
          .Define("WIDTH", 4)
          .Define("GROUP", group)
          .Define("ROWS", rows)
          .Groups({product.matrix.w.shape[1], CeilDiv(problem.m, rows), 1}, {group, 1, 1}));
  return true;
}

}  // namespace tonnage::plugin
