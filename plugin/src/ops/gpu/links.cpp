#include "ops/gpu/links.hpp"

#include <fmt/core.h>

#include <bit>

#include "ops/gpu/gpu_gemm.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::int64_t kHalvesInALoad = 8;
/// What depthwise.cpp and row_ops.cpp pad their column vectors to.
constexpr std::int64_t kColumnMultiple = 16;

bool HasWideRows(const Tensor& tensor) {
  return tensor.type == ElementType::f16 && tensor.shape.back() % kHalvesInALoad == 0 &&
         tensor.RowsAlignTo(kHalvesInALoad) && HasSmallIndices(tensor);
}

/// A work-group does not overlap one piece with the next, so only short ones may take two rounds.
bool IsFewPieces(const Lowering& lowering, std::int64_t pieces, bool are_short) {
  return pieces <= lowering.device().compute_units * (are_short ? 2 : 1);
}

/// The Windowed of link.cl.
Shape Windowed(Shape extents, const Shape& window, std::int64_t extent) {
  extents.insert(extents.end(), window.begin(), window.end());
  extents.push_back(extent);
  return extents;
}

std::optional<LinkCall> WindowLink(const Lowering& lowering, const Tensor& in, const Tensor& out,
                                   const ConvGeometry& conv) {
  constexpr std::int64_t kMostChannels = 16384;  // whose columns fit in local memory
  constexpr std::int64_t kTapsInFlight = 9;
  constexpr std::int64_t kMostRoundsOfLoads = 4;
  const std::int64_t channels = in.shape.back();
  if (!CanChain(lowering) || !HasWideRows(in) || out.type != in.type || !HasSmallIndices(out) ||
      channels > kMostChannels) {
    return std::nullopt;
  }
  const std::int64_t pixels = out.Count() / channels, taps = conv.kernel[0] * conv.kernel[1];
  const std::int64_t rounds = CeilDiv(out.Count() / kHalvesInALoad, kChainWorkers);
  const std::int64_t repeats = CeilDiv(rounds, lowering.device().compute_units);
  return LinkCall{.files = {"chain_window.cl"},
                  .pieces = CeilDiv(rounds, repeats),
                  .is_small = repeats * CeilDiv(taps, kTapsInFlight) <= kMostRoundsOfLoads,
                  .values = Windowed({1, pixels, channels, taps, 0, channels, 0, 0, channels, 0},
                                     WindowOf(in, channels, conv), repeats)};
}

}  // namespace

bool CanChain(const Lowering& lowering) {
  const CompileOptions& options = lowering.options();
  return options.allow_chains && options.fuse && options.forced_kernels.empty() &&
         HasWgmma(lowering) && lowering.device().local_memory >= kChainLocalMemory &&
         lowering.device().max_work_group_size >= kChainGroupSize;
}

std::optional<LinkCall> ProductLink(const Lowering& lowering, const GemmProblem& problem,
                                    const Shape& extents, Shape window) {
  constexpr std::int64_t kTileRows = 64;
  constexpr std::int64_t kStep = 64;
  constexpr std::int64_t kWidestTile = 128;
  constexpr std::int64_t kFewSteps = 4;
  // Weights are loaded before the previous link has finished.
  if (!CanChain(lowering) || !problem.w.constant) return std::nullopt;

  const std::int64_t steps = CeilDiv(problem.k, kStep);
  const auto tiles = [&](std::int64_t width) {
    return problem.batch * CeilDiv(problem.m, kTileRows) * CeilDiv(problem.n, width);
  };
  const TileChoice choice(lowering, "chain_product", ShapeName(problem, problem.m),
                          [&](const Sizes& sizes) {
                            const std::int64_t width = sizes.at("tile_n");
                            TileDemand demand = {.tiles = tiles(width), .steps = steps};
                            if (width % 32 != 0 || width > kWidestTile) {
                              demand.broken_rule = "tile_n must be 32, 64, 96 or 128";
                            }
                            return demand;
                          });
  const std::int64_t width = choice.sizes().at("tile_n");
  if (!problem.conv) window = {1, problem.m, 0, 0, problem.k, 1, problem.m, 1, 1, 1, 0, 0, 1, 1};
  LinkCall link = {.kind = "PRODUCT",
                   .files = {"gemm_stages.cl", "chain_product.cl"},
                   .defines = fmt::format("#define TILE_M {}\n", kTileRows),
                   .label = choice.Label(),
                   .pieces = tiles(width),
                   .is_small = IsFewPieces(lowering, tiles(kWidestTile), steps <= kFewSteps),
                   .values = Windowed(extents, window, width)};
  problem.epilogue.AddTo(link, kHalvesInALoad);
  return link;
}

std::optional<LinkCall> DepthwiseLink(const Lowering& lowering, const Tensor& in, const Tensor& w,
                                      const Tensor& out, const ConvGeometry& conv,
                                      const Epilogue& epilogue) {
  std::optional<LinkCall> link = w.constant ? WindowLink(lowering, in, out, conv) : std::nullopt;
  if (!link) return std::nullopt;
  link->kind = "DEPTHWISE";
  link->label = "chain_depthwise";
  epilogue.AddTo(*link, kColumnMultiple);
  return link;
}

std::optional<LinkCall> MaxPoolLink(const Lowering& lowering, const Tensor& in, const Tensor& out,
                                    const ConvGeometry& window) {
  std::optional<LinkCall> link = WindowLink(lowering, in, out, window);
  if (!link) return std::nullopt;
  link->kind = "POOL";
  link->label = "chain_pool";
  return link;
}

std::optional<LinkCall> NormalizeLink(const Lowering& lowering, const Tensor& in, const Tensor& out,
                                      bool centre, float epsilon, const Epilogue& epilogue) {
  constexpr std::int64_t kLongestRow = 1024;
  const std::int64_t rows = in.shape[0], length = in.shape[1];
  if (!CanChain(lowering) || !HasWideRows(in) || !HasWideRows(out) || length > kLongestRow) {
    return std::nullopt;
  }
  const std::int64_t pieces = CeilDiv(rows, kChainWorkers / 32);
  LinkCall link = {
      .kind = "NORMALIZE",
      .files = {"chain_normalize.cl"},
      .label = "chain_normalize",
      .pieces = pieces,
      .is_small = IsFewPieces(lowering, pieces, true),
      .values = {rows, length, in.strides[0], centre, std::bit_cast<std::int32_t>(epsilon)}};
  epilogue.AddTo(link, kColumnMultiple);
  return link;
}

}  // namespace tonnage::plugin
