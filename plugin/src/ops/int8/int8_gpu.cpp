// The products of levels for GPUs: when each runs, and which sizes it can be built with.

#include "ops/gpu/gpu_gemm.hpp"
#include "ops/int8/int8_gemm.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::int64_t kBlockColumns = kWidestBand;
constexpr std::int64_t kStepBytes = 128;
constexpr std::int64_t kPaddingBytes = 1024;
constexpr std::int64_t kLoaders = 128;

/// The operands in the form that int8_gpu.cl describes.
class Int8GpuGemm {
 public:
  using Resources = TileDemand (*)(const Sizes&);

  Int8GpuGemm(Lowering& lowering, const Int8Problem& problem)
      : lowering_(lowering),
        problem_(InBands(lowering, problem, kBlockColumns)),
        n_(RoundUp(problem_.n, kBlockColumns)),
        channels_(RoundUp(problem_.w.shape.back(), kLevelRowMultiple)),
        k_(problem_.w.shape[2] * problem_.w.shape[3] * channels_),
        w_(PackWeights(lowering, problem_.w,
                       {.type = *problem_.weight_precision,
                        .panel_n = n_,
                        .panel_k = kStepBytes,
                        .channel_multiple = kLevelRowMultiple,
                        .interleave_rows = true,
                        .swizzle = true,
                        .lane_columns = kBlockColumns / 4})) {
    const Tensor table = ColumnTable(problem_, kBlockColumns);
    const Tensor split = lowering.Reshaped(table, {table.shape[0], n_ / kBlockColumns, 4, 4, 4});
    columns_ = lowering.Dense(split.Permuted({1, 3, 0, 2, 4}), table.type);
  }

  KernelCall DirectCall() const {
    KernelCall call("int8_direct.cl", "int8_direct");
    AddArguments(call, PaddingOf(problem_, kPaddingBytes));
    return call.Items(problem_.m * n_ / 16);
  }

  /// A call with tuned sizes falls back to those of the rule.
  KernelCall TiledCall(std::string_view file, std::string_view kernel, Resources resources,
                       bool follows_tuning = true) const {
    const auto tiles = [&](std::int64_t rows, const Sizes& sizes) {
      return CeilDiv(rows, sizes.at("tile_m")) * CeilDiv(n_, sizes.at("tile_n"));
    };
    const std::int64_t nominal_rows = NominalRows(lowering_, problem_.m);
    const TileChoice choice(
        lowering_, kernel, ShapeName(problem_, nominal_rows),
        [&](const Sizes& sizes) {
          TileDemand demand = resources(sizes);
          demand.tiles = tiles(nominal_rows, sizes);
          demand.steps = CeilDiv(k_, kStepBytes);
          if (problem_.band && sizes.at("tile_n") != problem_.band) {
            demand.broken_rule = "a grouped convolution needs a tile_n of 64";
          }
          return demand;
        },
        follows_tuning && !problem_.band);
    KernelCall call(file, std::string(kernel));
    choice.AddTo(call);
    const bool pads_with_level = problem_.scales->zero != 0 && MayPad();
    AddArguments(call, pads_with_level ? PaddingOf(problem_, kPaddingBytes) : w_);
    call.Define("PADS_WITH_LEVEL", pads_with_level)
        .Define("PACKS_LEVELS", 1)
        .Include("nvidia_ptx.cl")
        .Include("gemm_stages.cl")
        .Include("int8_stages.cl");
    std::int64_t groups = tiles(problem_.m, choice.sizes());
    if (const auto resident = choice.sizes().find("resident"); resident != choice.sizes().end()) {
      groups = std::min(groups, resident->second * lowering_.device().compute_units);
      call.Include("hopper_ptx.cl").Include("gemm_ring.cl").NeedsSm90a();
    }
    call.Groups({groups, 1, 1}, {resources(choice.sizes()).group_size, 1, 1});
    if (choice.is_tuned()) call.Fallback(TiledCall(file, kernel, resources, false));
    return call;
  }

 private:
  /// The answer for dynamic shapes does not depend on them, so that they share a program.
  bool MayPad() const {
    if (!problem_.conv) return false;
    const ConvGeometry& conv = *problem_.conv;
    const auto is_padded = [&](int axis) {
      const std::int64_t last = (conv.output[axis] - 1) * conv.strides[axis] +
                                (conv.kernel[axis] - 1) * conv.dilations[axis];
      return conv.pads_before[axis] > 0 || last >= problem_.a.shape[1 + axis];
    };
    return lowering_.options().dynamic || is_padded(0) || is_padded(1);
  }

  void AddArguments(KernelCall& call, const Tensor& padding) const {
    Tensor pairs = problem_.a;
    for (std::int64_t& stride : pairs.strides) stride /= 2;
    call.Define("WIDTH", 4)
        .Define("CONVOLUTION", problem_.conv.has_value())
        .Define("PADDING_BYTES", kPaddingBytes)
        .Buffer("a", problem_.a)
        .Buffer("w", w_)
        .Buffer("padding", padding);
    AddLevelEpilogue(call, problem_, columns_);
    call.Include("gemm_arguments.h")
        .Include("divisor.cl")
        .Include("gemm_problem.cl")
        .Include("int8_gpu.cl")
        .Struct(shared::Extents{.batches = 1,
                                .m = problem_.m,
                                .n = n_,
                                .k = k_ / 2,
                                .a_batch = problem_.band / 2,
                                .a_row = pairs.strides[2]})
        .Struct(WindowOf(pairs, channels_ / 2, problem_.Geometry()));
  }

  Lowering& lowering_;
  Int8Problem problem_;
  std::int64_t n_, channels_, k_;  ///< all padded
  Tensor w_, columns_;
};

TileDemand Int8MmaResources(const Sizes& sizes) {
  const std::int64_t m = sizes.at("tile_m"), n = sizes.at("tile_n"), stages = sizes.at("stages");
  TileDemand demand;
  demand.group_size = kLoaders;
  demand.local_memory = stages * (m + n) * kStepBytes;
  demand.resident = m * n > 64 * 64 ? 2 : 3;
  if ((m != 64 && m != 128) || (n != 64 && n != 128) || stages < 2) {
    demand.broken_rule = "tile_m and tile_n must be 64 or 128, and stages at least 2";
  }
  return demand;
}

TileDemand Int8WgmmaResources(const Sizes& sizes) {
  const std::int64_t m = sizes.at("tile_m"), n = sizes.at("tile_n"), stages = sizes.at("stages");
  constexpr std::int64_t kBarrierBytes = 16;
  constexpr std::int64_t kOtherRegisters = 32;  // beside the accumulators
  TileDemand demand;
  demand.group_size = kLoaders + sizes.at("teams") * 2 * m;
  demand.local_memory = stages * ((m + n) * kStepBytes + kBarrierBytes);
  demand.resident = sizes.at("resident");
  if ((m != 64 && m != 128) || (n != 64 && n != 128 && n != 256) || stages < 2) {
    demand.broken_rule = "tile_m must be 64 or 128, tile_n 64, 128 or 256, and stages at least 2";
  } else if (sizes.at("teams") > 2) {
    demand.broken_rule = "teams must be 1 or 2";
  } else if (n / 2 + kOtherRegisters > kRegistersInAUnit / (demand.resident * demand.group_size)) {
    demand.broken_rule = "its work-groups would not have enough registers";
  }
  return demand;
}

int Int8DirectPriority(const Lowering& lowering, const Int8Problem& problem) {
  return lowering.GpuShaped() && !problem.IsDepthwise() ? kPortablePriority : kCannotRun;
}

int Int8MmaPriority(const Lowering& lowering, const Int8Problem& problem) {
  const bool able = lowering.device().compute_capability >= 80 && !problem.IsDepthwise() &&
                    TileChoice::Exists(lowering, "int8_mma", Int8MmaResources);
  return able ? kMmaPriority : kCannotRun;
}

int Int8WgmmaPriority(const Lowering& lowering, const Int8Problem& problem) {
  const bool able = HasWgmma(lowering) && Int8MmaPriority(lowering, problem) != kCannotRun &&
                    TileChoice::Exists(lowering, "int8_wgmma", Int8WgmmaResources);
  return able ? kWgmmaPriority : kCannotRun;
}

void LowerInt8Direct(Lowering& lowering, const Int8Problem& problem) {
  lowering.Launch(Int8GpuGemm(lowering, problem).DirectCall());
}

KernelCall Int8MmaCall(const Int8GpuGemm& gemm) {
  return gemm.TiledCall("int8_mma.cl", "int8_mma", Int8MmaResources);
}

void LowerInt8Mma(Lowering& lowering, const Int8Problem& problem) {
  lowering.Launch(Int8MmaCall(Int8GpuGemm(lowering, problem)));
}

void LowerInt8Wgmma(Lowering& lowering, const Int8Problem& problem) {
  const Int8GpuGemm gemm(lowering, problem);
  lowering.Launch(gemm.TiledCall("int8_wgmma.cl", "int8_wgmma", Int8WgmmaResources)
                      .Fallback(Int8MmaCall(gemm)));
}

const Int8Implementation kInt8Direct("portable", Int8DirectPriority, LowerInt8Direct);
const Int8Implementation kInt8Mma("mma", Int8MmaPriority, LowerInt8Mma);
const Int8Implementation kInt8Wgmma("wgmma", Int8WgmmaPriority, LowerInt8Wgmma);

}  // namespace
}  // namespace tonnage::plugin
