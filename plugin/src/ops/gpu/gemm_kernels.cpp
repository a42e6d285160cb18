// The three matrix products for GPUs: when each runs, and which sizes it can be built with.
#include "ops/folded_norm.hpp"
#include "ops/gpu/split_sums.hpp"
#include "ops/matrix.hpp"
#include "passes/expression.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::int64_t kWarpgroup = 128;
constexpr std::int64_t kRowBytes = 128;
constexpr std::int64_t kTypicalResidentItems = 384;

bool Divides(std::int64_t divisor, std::int64_t value) {
  return divisor > 0 && value % divisor == 0;
}

TileDemand TiledResources(const Sizes& sizes) {
  const std::int64_t m = sizes.at("tile_m"), n = sizes.at("tile_n"), k = sizes.at("tile_k");
  const std::int64_t item_m = sizes.at("item_m"), item_n = sizes.at("item_n");
  const std::int64_t slices = sizes.at("slices");
  TileDemand demand;
  const std::int64_t items = demand.group_size = m / item_m * (n / item_n) * slices;
  const std::int64_t a_floats = slices == 1 ? k * (m + 4) : m * (k + 4);
  demand.local_memory = 4 * std::max(2 * (a_floats + k * n), slices > 1 ? slices * m * n : 0);
  if (!Divides(4, item_m) || !Divides(4, item_n) || item_m * item_n > 128) {
    demand.broken_rule = "item_m and item_n must be multiples of 4, with a product of at most 128";
  } else if (!Divides(item_m, m) || !Divides(item_n, n) || !Divides(4 * slices, k)) {
    demand.broken_rule = "item_m must divide tile_m, item_n tile_n, and 4 * slices tile_k";
  } else if (!Divides(k / 4, items) || !Divides(n / 4, items) || !Divides(items, m * k / 4) ||
             !Divides(items, n * k / 4)) {
    demand.broken_rule = "the work-items cannot share the loads of a step evenly";
  } else {
    demand.resident = CeilDiv(kTypicalResidentItems, items);
    demand.held_floats = item_m * item_n + (m + n) * k / items;
  }
  return demand;
}

TileDemand MmaResources(const Sizes& sizes) {
  const std::int64_t m = sizes.at("tile_m"), n = sizes.at("tile_n"), stages = sizes.at("stages");
  TileDemand demand;
  demand.group_size = kWarpgroup;
  demand.local_memory = stages * (m + n) * kRowBytes;
  demand.resident = m * n > 64 * 64 ? 2 : 3;
  if (!Divides(32, m) || !Divides(64, n) || m * n > 128 * 128 || stages < 2) {
    demand.broken_rule =
        "tile_m must be a multiple of 32 and tile_n of 64, with a product of at most 16384, and "
        "stages at least 2";
  }
  return demand;
}

template <std::int64_t kTaps>
TileDemand WgmmaResources(const Sizes& sizes) {
  const std::int64_t m = sizes.at("tile_m"), n = sizes.at("tile_n"), stages = sizes.at("stages");
  const std::int64_t teams = sizes.at("teams");
  constexpr std::int64_t kBarrierBytes = 16;
  constexpr std::int64_t kSinkBytes = 128;
  constexpr std::int64_t kOtherRegisters = 32;  // beside the accumulators
  constexpr std::int64_t kMostAccumulators = 192;
  constexpr std::int64_t kMostStages = 32;
  const std::int64_t accumulators = teams == 1 ? n / 2 : m * n / kWarpgroup;
  TileDemand demand;
  demand.group_size = kWarpgroup * (1 + (teams == 1 ? m / 64 : teams));
  demand.local_memory = stages * ((m + kTaps * n) * kRowBytes + kBarrierBytes) + kSinkBytes;
  demand.resident = sizes.at("resident");
  const std::int64_t registers = kRegistersInAUnit / (demand.resident * demand.group_size);
  if ((m != 64 && m != 128) || !Divides(32, n) || n > 256 || stages < 2 || stages > kMostStages) {
    demand.broken_rule =
        "tile_m must be 64 or 128, tile_n a multiple of 32 up to 256, and stages from 2 to 32";
  } else if (teams > 2) {
    demand.broken_rule = "teams must be 1 or 2";
  } else if (accumulators >
             (demand.resident == 1 ? kMostAccumulators : registers - kOtherRegisters)) {
    demand.broken_rule = "its work-groups would not have enough registers";
  }
  return demand;
}

int TiledPriority(const Lowering& lowering, const GemmProblem& problem) {
  if (!lowering.GpuShaped() || !TileChoice::Exists(lowering, "gemm_tiled", TiledResources))
    return kCannotRun;
  return GpuGemmPriority(problem, kPortablePriority);
}

int MmaPriority(const Lowering& lowering, const GemmProblem& problem) {
  const bool able = lowering.device().compute_capability >= 80 && IsHalf(problem.precision) &&
                    TileChoice::Exists(lowering, "gemm_mma", MmaResources);
  return able ? GpuGemmPriority(problem, kMmaPriority) : kCannotRun;
}

int WgmmaPriority(const Lowering& lowering, const GemmProblem& problem) {
  const bool able = HasWgmma(lowering) && MmaPriority(lowering, problem) != kCannotRun &&
                    TileChoice::Exists(lowering, "gemm_wgmma", WgmmaResources<1>);
  return able ? GpuGemmPriority(problem, kWgmmaPriority) : kCannotRun;
}

void LowerTiled(Lowering& lowering, const GemmProblem& problem) {
  GemmProblem plain = problem;
  plain.moments.reset();
  const GpuGemm gemm(lowering, std::move(plain), TiledPacking(problem));
  lowering.Launch(gemm.Call("gemm_tiled.cl", "gemm_tiled", {}, TiledResources));
  if (problem.moments) LaunchRowMoments(lowering, problem.out, *problem.moments);
}

KernelCall MmaCall(const GpuGemm& gemm) {
  return gemm.Call(
      "gemm_mma.cl", "gemm_mma",
      {"nvidia_ptx.cl", "gemm_stages.cl", "folded_norm_warp.cl", "gemm_tensor_core.cl"},
      MmaResources);
}

/// Whether a convolution runs as conv_wgmma. Tuning either kernel asks for that one.
bool PrefersLines(const Lowering& lowering, const GpuGemm& gemm, const GpuGemm& lined) {
  if (!TileChoice::Exists(lowering, "conv_wgmma", WgmmaResources<kLineTaps>)) return false;
  const TileChoice plain = gemm.Choose("gemm_wgmma", WgmmaResources<1>);
  const TileChoice along = lined.Choose("conv_wgmma", WgmmaResources<kLineTaps>);
  return along.is_tuned() || (!plain.is_tuned() && along.time() < plain.time());
}

KernelCall WgmmaCall(const Lowering& lowering, const GpuGemm& gemm) {
  const auto call = [&](const GpuGemm& form, std::string_view kernel,
                        GpuGemm::Resources resources) {
    return form
        .Call("gemm_wgmma.cl", kernel,
              {"nvidia_ptx.cl", "gemm_stages.cl", "folded_norm_warp.cl", "gemm_tensor_core.cl",
               "hopper_ptx.cl", "gemm_ring.cl", "gemm_multiply.cl"},
              resources)
        .NeedsSm90a()
        .Fallback(MmaCall(gemm));
  };
  const std::optional<GpuGemm> lined = gemm.AlongLines();
  return lined && PrefersLines(lowering, gemm, *lined)
             ? call(*lined, "conv_wgmma", WgmmaResources<kLineTaps>)
             : call(gemm, "gemm_wgmma", WgmmaResources<1>);
}

void LowerMma(Lowering& lowering, const GemmProblem& problem) {
  LaunchSplitIfFaster(lowering, GpuGemm(lowering, problem, TensorCorePacking(problem)), "gemm_mma",
                      MmaResources, [&](const GpuGemm& gemm) { lowering.Launch(MmaCall(gemm)); });
}

void LowerWgmma(Lowering& lowering, const GemmProblem& problem) {
  LaunchSplitIfFaster(lowering, GpuGemm(lowering, problem, TensorCorePacking(problem)),
                      "gemm_wgmma", WgmmaResources<1>, [&](const GpuGemm& gemm) {
                        lowering.Launch(WgmmaCall(lowering, gemm), &gemm);
                      });
}

const GemmImplementation kTiled("portable", TiledPriority, LowerTiled);
const GemmImplementation kMma("mma", MmaPriority, LowerMma);
const GemmImplementation kWgmma("wgmma", WgmmaPriority, LowerWgmma);

}  // namespace

WeightPacking TiledPacking(const GemmProblem& problem) {
  return {.type = PackedType(problem), .panel_n = 32, .channel_multiple = 4};
}

WeightPacking TensorCorePacking(const GemmProblem& problem) {
  return {.type = problem.precision,
          .panel_n = 0,
          .panel_k = 64,
          .channel_multiple = 8,
          .interleave_rows = true,
          .swizzle = true};
}

}  // namespace tonnage::plugin
