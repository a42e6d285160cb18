#include "ops/gemm.hpp"

namespace tonnage::plugin {
namespace {

/// The kernel unrolls a line of the window.
constexpr std::int64_t kWidestWindow = 64;

int DepthwisePriority(const Lowering&, const GemmProblem& problem) {
  if (!problem.conv || problem.n != 1 || problem.w.shape.back() != 1) return kCannotRun;
  const ConvGeometry& conv = *problem.conv;
  const bool fits = conv.kernel[1] * conv.dilations[1] <= kWidestWindow && conv.strides[1] <= 4 &&
                    problem.a.shape[2] * problem.a.shape[3] < INT32_MAX / 2;
  return fits ? 1000 : kCannotRun;
}

void LowerDepthwise(Lowering& lowering, const GemmProblem& problem) {
  const ConvGeometry& conv = *problem.conv;
  const std::int64_t channels = problem.batch;
  const Tensor in = lowering.Dense(problem.a, problem.out.type);
  const int width = lowering.VectorWidth({in});
  const Tensor taps = lowering.Reshaped(problem.w, {channels, problem.k}).Permuted({1, 0});
  const Tensor w = lowering.ZeroPadded(taps, in.type, {0, 0}, {0, RoundUp(channels, width) - channels});

  const bool whole_lines = !lowering.GpuShaped();
  const std::int64_t lines = problem.m / conv.output[1];
  // Too few outputs to fill a GPU are better spread thinly.
  const bool is_small = !lowering.options().dynamic &&
                        problem.out.Count() / width < 512 * lowering.device().compute_units;
  const std::int64_t tile = lowering.Tuned("depthwise.tile", whole_lines ? 7 : is_small ? 1 : 4, 1, 16);
  const std::int64_t items = whole_lines ? lines : lines * CeilDiv(conv.output[1], tile) * (channels / width);

  KernelCall call("depthwise.cl", "depthwise");
  call.Define("WIDTH", width)
      .Define("RAGGED", channels % width != 0)
      .Define("WHOLE_LINES", whole_lines)
      .Define("TILE", tile)
      .Define("KERNEL_Y", conv.kernel[0])
      .Define("KERNEL_X", conv.kernel[1])
      .Define("STRIDE_X", conv.strides[1])
      .Define("DILATION_X", conv.dilations[1])
      .Buffer("in", in)
      .Buffer("w", w)
      .Buffer("out", problem.out)
      .Ints({in.shape[1], in.shape[2]}, 2)
      .Ints({conv.output[0], conv.output[1]}, 2)
      .Ints({conv.pads_before[0], conv.pads_before[1]}, 2)
      .Int(conv.strides[0])
      .Int(conv.dilations[0])
      .Int(channels)
      .Int(items);
  problem.epilogue.AddTo(call, problem.out, 16);
  whole_lines ? call.Groups({items, 1, 1}, {1, 1, 1}) : call.Items(items);
  lowering.Launch(call.Flops(problem.Flops()));
}

const GemmImplementation kDepthwise("portable", DepthwisePriority, LowerDepthwise);

}  // namespace
}  // namespace tonnage::plugin
