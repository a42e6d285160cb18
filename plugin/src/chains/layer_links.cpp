#include "chains/layer_links.hpp"

#include <fmt/core.h>

namespace tonnage::plugin {
namespace {

constexpr std::int64_t kHalvesInALoad = 8;

bool HasWideRows(const Lowering& lowering, const Tensor& tensor) {
  return tensor.type == ChainHalf(lowering.options()) &&
         tensor.shape.back() % kHalvesInALoad == 0 && tensor.RowsAlignTo(kHalvesInALoad) &&
         HasSmallIndices(tensor);
}

/// A work-group does not overlap one piece with the next, so only short ones may take two rounds.
bool IsFewPieces(const Lowering& lowering, std::int64_t pieces, bool are_short) {
  return pieces <= lowering.device().compute_units * (are_short ? 2 : 1);
}

std::optional<LinkCall> WindowLink(const Lowering& lowering, const Tensor& in, const Tensor& out,
                                   const ConvGeometry& conv, bool option = false) {
  constexpr std::int64_t kMostChannels = 16384;  // whose columns fit in local memory
  constexpr std::int64_t kTapsInFlight = 9;
  constexpr std::int64_t kMostRoundsOfLoads = 12;
  const std::int64_t channels = in.shape.back();
  if (!HasWideRows(lowering, in) || out.type != in.type || !HasSmallIndices(out) ||
      channels > kMostChannels) {
    return std::nullopt;
  }
  const std::int64_t pixels = out.Count() / channels, taps = conv.kernel[0] * conv.kernel[1];
  const std::int64_t rounds = CeilDiv(out.Count() / kHalvesInALoad, kChainWorkers);
  const std::int64_t repeats = CeilDiv(rounds, lowering.device().compute_units);
  return LinkCall{.files = {"chain_window.cl"},
                  .pieces = CeilDiv(rounds, repeats),
                  .is_small = repeats <= kMostRepeats &&
                              repeats * CeilDiv(taps, kTapsInFlight) <= kMostRoundsOfLoads}
      .With(shared::Windowed{.size = {.batches = 1,
                                      .m = pixels,
                                      .n = channels,
                                      .k = taps,
                                      .a_row = channels,
                                      .out_row = channels},
                             .window = WindowOf(in, channels, conv),
                             .extent = static_cast<std::uint16_t>(repeats),
                             .option = option});
}

}  // namespace

std::optional<LinkCall> LinkFor(const Lowering& lowering, const GpuGemm& gemm) {
  constexpr std::int64_t kTileRows = 64;
  constexpr std::int64_t kStep = 64;
  constexpr std::int64_t kWidestTile = 128;
  constexpr std::int64_t kFewSteps = 5;
  constexpr std::int64_t kLowestTile = 16;
  const GemmProblem& problem = gemm.problem();
  const bool wide_output = gemm.HasWideOutput();
  // Weights are loaded before the previous link has finished.
  if (!problem.w.constant) return std::nullopt;
  if (gemm.IsSplit() || problem.shuffle || (problem.conv && problem.conv->depth))
    return std::nullopt;
  const bool stores_f32 = problem.out.type != problem.precision;
  // A link watches all that it stores.
  if (stores_f32 && lowering.ProductType() != problem.precision) return std::nullopt;
  if (!wide_output && (problem.batch > 1 || problem.epilogue.residual)) return std::nullopt;

  const std::int64_t steps = CeilDiv(problem.k, kStep);
  const auto tiles = [&](std::int64_t height, std::int64_t width) {
    return problem.batch * CeilDiv(problem.m, height) * CeilDiv(problem.n, width);
  };
  const TileChoice choice(lowering, "chain_product", ShapeName(problem, problem.m),
                          [&](const Sizes& sizes) {
                            const std::int64_t width = sizes.at("tile_n");
                            TileDemand demand = {.tiles = tiles(kTileRows, width), .steps = steps};
                            if (width % 32 != 0 || width > kWidestTile) {
                              demand.broken_rule = "tile_n must be 32, 64, 96 or 128";
                            }
                            return demand;
                          });
  const std::int64_t width = choice.sizes().at("tile_n");
  const std::int64_t lowest =
      lowering.Tuned("products.link_rows", kLowestTile, kLowestTile, kTileRows);
  std::int64_t height = kTileRows;
  while (height - kLowestTile >= lowest &&
         IsFewPieces(lowering, tiles(height - kLowestTile, width), false))
    height -= kLowestTile;
  LinkCall link = {
      .kind = "PRODUCT",
      .files = {"gemm_stages.cl", "folded_norm.cl", "folded_norm_warp.cl", "chain_product.cl"},
      .defines = fmt::format("#define TILE_M {}\n", kTileRows),
      .label = choice.Label(),
      .pieces = tiles(height, width),
      .is_small = IsFewPieces(lowering, tiles(kTileRows, kWidestTile), steps <= kFewSteps)};
  const FoldedNorm norm = problem.norm ? problem.norm->op : FoldedNorm();
  const int normed = norm.is_of_residual ? shared::kNormsResidual : shared::kNormsRows;
  const int option = (stores_f32 ? shared::kIsF32 : 0) | (wide_output ? shared::kIsWide : 0) |
                     (problem.norm ? normed : 0) | (norm.centre ? shared::kCentres : 0) |
                     (problem.moments ? shared::kGivesMoments : 0);
  link.With(shared::Windowed{.size = gemm.Extents(),
                             .window = gemm.Window(),
                             .extent = static_cast<std::uint16_t>(width),
                             .height = static_cast<std::uint8_t>(height),
                             .option = static_cast<std::uint8_t>(option),
                             .epsilon = norm.epsilon});
  return link.Then(problem.epilogue, kHalvesInALoad);
}

std::optional<LinkCall> LinkFor(const Lowering& lowering, const DepthwiseWork& work) {
  const auto& [in, out, w, conv, epilogue] = work;
  std::optional<LinkCall> link = w.constant ? WindowLink(lowering, in, out, conv) : std::nullopt;
  if (!link) return std::nullopt;
  link->kind = "DEPTHWISE";
  link->label = "chain_depthwise";
  return link->Then(epilogue, Epilogue::kWidestReal);
}

std::optional<LinkCall> LinkFor(const Lowering& lowering, const BlockWork& work) {
  constexpr std::int64_t kLines = BlockShape::kFewestLines;
  const BlockPieces pieces = work.Cut(kLines, kChainWorkers / 32);
  if (pieces.local_bytes > kPieceLocalMemory) return std::nullopt;
  LinkCall link = {
      .kind = "BLOCK",
      .files = {"block_arguments.h", "block_steps.cl", "chain_block.cl"},
      .defines = fmt::format("#define LINES {}\n#define MOST_TAPS {}\n#define MOST_STRIDE {}\n",
                             kLines, BlockShape::kMostTaps, BlockShape::kMostStride),
      .label = "chain_block",
      .pieces = pieces.count,
      .is_small = IsFewPieces(lowering, pieces.count, pieces.rounds == 1)};
  link.With(pieces.sizes).Then(work.epilogue, BlockShape::kPanel).epilogue = work.form;
  return link;
}

std::optional<LinkCall> LinkFor(const Lowering& lowering, const PoolWork& work) {
  const auto& [in, out, op] = work;
  using graph::ops::Pooling;
  if (op.kernel.size() != 2 || op.pooling == Pooling::kMaxWithIndices) return std::nullopt;
  const auto& [strides, dilations, before, after] = op.window;
  const bool counts_padding = op.pooling == Pooling::kAverageWithPads;
  for (int i = 0; counts_padding && i < 2; ++i) {
    // What hangs over the padding would not count.
    const std::int64_t last = (op.output[i] - 1) * strides[i] + (op.kernel[i] - 1) * dilations[i];
    if (last >= before[i] + in.shape[1 + i] + after[i]) return std::nullopt;
  }
  const auto pair = [](const Shape& values) { return ConvGeometry::Pair{values[0], values[1]}; };
  std::optional<LinkCall> link =
      WindowLink(lowering, in, out,
                 {pair(op.kernel), pair(strides), pair(dilations), pair(before), pair(op.output)},
                 counts_padding);
  if (!link) return std::nullopt;
  link->kind = op.pooling == Pooling::kMax ? "MAX_POOL" : "AVERAGE_POOL";
  link->label = "chain_pool";
  return link;
}

std::optional<LinkCall> LinkFor(const Lowering& lowering, const ReduceWork& work) {
  const Tensor &in = work.in, &out = work.out;
  const std::int64_t inner = work.inner;
  constexpr std::int64_t kLoadsInFlight = 8 * kChainWorkers;
  constexpr std::int64_t kMostRoundsOfLoads = 8;
  if (work.reduction != graph::ops::Reduction::kMean ||
      !HasWideRows(lowering, *in.Reshaped({in.Count() / inner, inner})) || out.type != in.type) {
    return std::nullopt;
  }
  const std::int64_t length = in.Count() / out.Count();
  const auto pieces = [&](std::int64_t columns) {
    return out.Count() / inner * CeilDiv(inner / kHalvesInALoad, columns);
  };
  std::int64_t columns = 1;
  while (columns < 32 && (2 * columns * length <= kLoadsInFlight ||
                          !IsFewPieces(lowering, pieces(columns), false))) {
    columns *= 2;
  }
  const std::int64_t rounds = CeilDiv(columns * length, kLoadsInFlight);
  return LinkCall{.kind = "MEAN",
                  .files = {"chain_mean.cl"},
                  .label = "chain_mean",
                  .pieces = pieces(columns),
                  .is_small = rounds <= kMostRoundsOfLoads &&
                              IsFewPieces(lowering, pieces(columns), rounds == 1)}
      .With(shared::Means{.length = length, .inner = inner, .columns = columns});
}

std::optional<LinkCall> LinkFor(const Lowering& lowering, const AttentionProblem& problem) {
  constexpr std::int64_t kRowsOfWarps = 16 * kChainWorkers / 32;
  constexpr std::int64_t kShortKeys = 64;
  constexpr std::int64_t kMostShifts = 1024;
  constexpr std::int64_t kWidestHead = 128;
  const Shape& shape = problem.q.shape;
  if (shape[3] > kWidestHead || problem.starts || (problem.shifts && shape[2] > kMostShifts)) {
    return std::nullopt;
  }

  // A window is one piece. An image that is one window has no shifts, but must share that code.
  const bool dynamic = lowering.options().dynamic;
  const std::int64_t keys = problem.k.shape[2], most = shape[3] > 64 || dynamic ? 32 : 64;
  const bool is_short = keys <= kShortKeys && shape[2] == keys && (!dynamic || problem.shifts);
  const std::int64_t tile_queries = is_short && keys > 32 ? 64 : 32;
  // As few steps as registers and local memory allow, with the least padding.
  const std::int64_t slices = kRowsOfWarps / tile_queries, steps = CeilDiv(keys, slices * most);
  const std::int64_t tile_keys = dynamic ? most : RoundUp(CeilDiv(keys, slices * steps), 16);
  const Tensor mask = problem.mask.value_or(problem.out);
  const std::int64_t pieces = shape[0] * shape[1] * CeilDiv(shape[2], tile_queries);
  LinkCall link = {
      .kind = "ATTENTION",
      .files = {"attention_reach.cl", "gpu_attention.cl", "attention_mma.cl", "attention_steps.cl",
                "chain_attention.cl"},
      .defines = fmt::format(
          "#define HEAD_SIZE {}\n#define TILE_QUERIES {}\n#define TILE_KEYS {}\n"
          "#define MASKED {:d}\n#define MASK_SHARED {:d}\n#define mask_TYPE {}\n"
          "#define GROUPED {:d}\n#define LIMITED {:d}\n#define CAPPED {:d}\n#define CACHED 0\n"
          "#define WINDOWED {:d}\n#define MASK_PACKED {:d}\n",
          shape[3], tile_queries, tile_keys, problem.mask.has_value(),
          mask.strides[2] == 0 && !dynamic, ToString(mask.type), problem.k.shape[1] != shape[1],
          problem.IsLimited(), problem.softcap > 0, is_short || problem.shifts,
          problem.is_mask_packed),
      .label = "chain_attention",
      .pieces = pieces,
      .is_small = IsFewPieces(lowering, pieces, steps <= 2)};
  return link.With(HeadsOf(problem));
}

std::optional<LinkCall> LinkFor(const Lowering& lowering, const NormalizeWork& work) {
  const auto& [in, out, op, epilogue, gathered] = work;
  constexpr std::int64_t kLongestRow = 1024;
  const std::int64_t rows = out.shape[0], length = out.shape[1];
  if (!HasWideRows(lowering, in) || !HasSmallIndices(out) || length > kLongestRow ||
      (out.type != in.type && (out.type != ElementType::f32 || epilogue.residual))) {
    return std::nullopt;
  }
  // A warp for each row, unless there are many and they are short.
  std::int64_t lanes = 32;
  while (lanes > 1 && length * 32 <= kLongestRow * lanes / 2 &&
         !IsFewPieces(lowering, CeilDiv(rows * lanes, kChainWorkers), false)) {
    lanes /= 2;
  }
  const std::int64_t pieces = CeilDiv(rows * lanes, kChainWorkers);
  LinkCall link = {.kind = "NORMALIZE",
                   .files = {"gathered_rows.cl", "chain_normalize.cl"},
                   .label = "chain_normalize",
                   .pieces = pieces,
                   .is_small = IsFewPieces(lowering, pieces, true)};
  link.With(shared::Rows{.rows = rows,
                         .length = length,
                         .in_stride = in.strides[0],
                         .lanes = lanes,
                         .centres = op.centre,
                         .stores_f32 = out.type == ElementType::f32,
                         .epsilon = op.epsilon,
                         .gathering = gathered ? gathered->sizes : shared::Gathering()});
  return link.Then(epilogue, Epilogue::kWidestReal);
}

}  // namespace tonnage::plugin
