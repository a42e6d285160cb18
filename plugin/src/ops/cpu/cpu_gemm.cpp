#include <algorithm>

#include "ops/gemm.hpp"

namespace tonnage::plugin {
namespace {

/// The weights that one pass over the rows keeps in the second-level cache.
constexpr std::int64_t kCachedWeightBytes = 256 << 10;
/// With fewer channels, a tap is too short a run to pay for finding it.
constexpr std::int64_t kFewChannels = 8;

struct Tile {
  std::int64_t rows, vectors;
};

/// Fills most of the vector registers: 32 with AVX-512 and NEON, 16 with AVX2.
Tile ChooseTile(const Lowering& lowering, const GemmProblem& problem, int width) {
  const std::int64_t needed = CeilDiv(problem.n, width);
  const bool has_32_registers = width != 8;
  std::int64_t vectors = std::min<std::int64_t>(needed, 2);
  if (has_32_registers && needed > 2) {
    const bool wastes_less = RoundUp(needed, 3) < RoundUp(needed, 4) && needed < 32;
    vectors = wastes_less ? 3 : 4;
  }
  vectors = lowering.Tuned("cpu_gemm.vectors", vectors, 1, 8);
  std::int64_t rows = std::clamp<std::int64_t>((has_32_registers ? 24 : 12) / vectors, 1, 8);
  if (problem.m == 1 && !lowering.options().dynamic) rows = 1;
  return {lowering.Tuned("cpu_gemm.rows", rows, 1, 16), vectors};
}

/// The input, and how the kernel walks it.
struct Input {
  Tensor tensor;
  Shape strides;
  std::int64_t run;
  Shape geometry;
};

Input PrepareInput(Lowering& lowering, const GemmProblem& problem) {
  if (!problem.conv) {
    const Tensor a = lowering.AlignedRows(problem.a, ElementType::f32, 1);
    return {a, {a.strides[0], a.strides[1]}, problem.k, {}};
  }
  ConvGeometry conv = *problem.conv;
  const std::int64_t channels = problem.w.shape.back();
  std::int64_t run = channels;
  Shape before(4), after(4);
  if (channels < kFewChannels && problem.batch == 1 && conv.dilations[1] == 1) {
    // With the padding stored, a whole line of the window is one run.
    const std::int64_t reach = (conv.output[1] - 1) * conv.strides[1] + conv.kernel[1];
    before[2] = std::max<std::int64_t>(conv.pads_before[1], 0);
    after[2] = std::max<std::int64_t>(reach - conv.pads_before[1] - problem.a.shape[2], 0);
    run *= conv.kernel[1];
    conv.kernel[1] = 1;
    conv.pads_before[1] -= before[2];
  }
  const Tensor a = lowering.ZeroPadded(problem.a, ElementType::f32, before, after);
  Shape geometry = {a.shape[1], a.shape[2]};
  for (const auto& pair :
       {conv.output, conv.kernel, conv.strides, conv.dilations, conv.pads_before}) {
    geometry.insert(geometry.end(), pair.begin(), pair.end());
  }
  return {a, {channels, a.shape[3]}, run, geometry};
}

void LowerCpuGemm(Lowering& lowering, const GemmProblem& problem) {
  const std::optional<Tensor>& decompression = problem.decompression;
  const int width = lowering.VectorWidth({});
  const Tile tile = ChooseTile(lowering, problem, width);
  const std::int64_t panel = tile.vectors * width;
  const Input a = PrepareInput(lowering, problem);
  const ElementType stored = decompression ? problem.w.type : problem.out.type;
  const Tensor w = PackWeights(lowering, problem.w, {.type = stored, .panel_n = panel});
  const std::int64_t runs = decompression ? decompression->shape[2] : 1;
  const Tensor zeros = problem.conv ? Tensor::Of(graph::Constant::FromFloats(
                                          {ElementType::f32, {a.run}}, std::vector<double>(a.run)))
                                    : a.tensor;

  const std::int64_t tiles = CeilDiv(problem.m, tile.rows);
  const std::int64_t panels = CeilDiv(problem.n, panel);
  const std::int64_t cached = kCachedWeightBytes / ByteSize(w.type, problem.k * panel);
  const std::int64_t shared_out = tiles * panels / (8 * lowering.device().compute_units);
  const std::int64_t item_panels =
      std::clamp<std::int64_t>(std::min(cached, shared_out), 1, panels);

  KernelCall call("cpu_gemm.cl", "cpu_gemm");
  call.Define("WIDTH", width)
      .Define("ROWS", tile.rows)
      .Define("VECTORS", tile.vectors)
      .Define("CONVOLUTION", problem.conv.has_value())
      .Define("RAGGED", problem.n % width != 0 || (lowering.options().dynamic && !w.constant))
      .Buffer("a", a.tensor)
      .Longs(a.strides, 2)
      .Buffer("w", w)
      .Long(w.shape[0] == 1 ? 0 : w.strides[0])
      .Buffer("out", problem.out)
      .Longs({problem.out.strides[0], problem.out.strides[1]}, 2)
      .Buffer("zeros", zeros)
      .Ints(a.geometry, 12)
      .Int(problem.m)
      .Int(problem.n)
      .Int(a.run / runs)
      .Int(item_panels)
      .Int(problem.column_batch_stride)
      .Define("COMPRESSED", decompression.has_value())
      .Buffer("scales",
              decompression ? PackWeights(lowering, *decompression, {.panel_n = panel}) : w)
      .Int(runs);
  // The last group's last vector may reach past the last column.
  problem.epilogue.AddTo(
      call, problem.out,
      problem.column_batch_stride * (problem.batch - 1) + RoundUp(problem.n, width));
  lowering.Launch(call.Groups({tiles, CeilDiv(panels, item_panels), problem.batch}, {1, 1, 1})
                      .Flops(problem.Flops()));
}

const GemmImplementation kCpu(
    "cpu",
    [](const Lowering& lowering, const GemmProblem&) {
      return lowering.GpuShaped() ? kCannotRun : 10;
    },
    LowerCpuGemm);

}  // namespace
}  // namespace tonnage::plugin
