#include "ops/gpu/gpu_gemm.hpp"

#include <fmt/core.h>

namespace tonnage::plugin {
namespace {

constexpr std::int64_t kIndexLimit = INT32_MAX - (1 << 24);
constexpr std::int64_t kTensorCoreStep = 64;

/// Dynamic shapes choose tiles for one of two sizes, so that a new shape rarely builds a kernel.
std::int64_t NominalRows(const Lowering& lowering, std::int64_t rows) {
  if (!lowering.options().dynamic) return rows;
  return rows <= 1024 ? 256 : 8192;
}

std::int64_t TileCount(const GemmProblem& problem, std::int64_t rows, const Sizes& sizes) {
  return problem.batch * CeilDiv(rows, sizes.at("tile_m")) * CeilDiv(problem.n, sizes.at("tile_n"));
}

std::int64_t ValueOr(const Sizes& sizes, std::string_view name, std::int64_t fallback) {
  const auto found = sizes.find(name);
  return found == sizes.end() ? fallback : found->second;
}

}  // namespace

bool HasSmallIndices(const Tensor& tensor) {
  std::int64_t span = 0;
  for (int axis = 0; axis < tensor.Rank(); ++axis) {
    span += (tensor.shape[axis] - 1) * std::abs(tensor.strides[axis]);
  }
  return std::max(span, tensor.Count()) < kIndexLimit;
}

int GpuGemmPriority(const GemmProblem& problem, int priority) {
  const Tensor& a = problem.a;
  const std::int64_t groups = problem.conv ? problem.batch : 1;
  const std::int64_t channels = a.shape.back() / groups;
  const std::int64_t padded_k = RoundUp(problem.k / channels * RoundUp(channels, 8), 64);
  const bool indexable = HasSmallIndices(a) && HasSmallIndices(problem.out) &&
                         a.Count() / channels * RoundUp(channels, 8) < kIndexLimit &&
                         problem.w.shape[0] * RoundUp(problem.n, 32) * padded_k < kIndexLimit;
  if (!indexable) return kCannotRun;
  const bool many_tiny_matrices = problem.batch > 1 && IsTinyMatrix(problem.n, problem.k);
  return many_tiny_matrices ? kOnlyIfForced : priority;
}

std::string ShapeName(const GemmProblem& problem, std::int64_t rows) {
  return fmt::format("{}{}{}x{}x{}", problem.conv ? "conv" : "",
                     problem.batch > 1 ? fmt::format("{}x", problem.batch) : "", rows, problem.n,
                     problem.k);
}

shared::Window WindowOf(const Tensor& image, std::int64_t channels, const ConvGeometry& conv) {
  return {.in_h = image.shape[1],
          .in_w = image.shape[2],
          .image_stride = image.strides[0],
          .line_stride = image.strides[1],
          .channels = channels,
          .out_h = conv.output[0],
          .out_w = conv.output[1],
          .kernel_w = conv.kernel[1],
          .stride_h = conv.strides[0],
          .stride_w = conv.strides[1],
          .pad_top = conv.pads_before[0],
          .pad_left = conv.pads_before[1],
          .dilation_h = conv.dilations[0],
          .dilation_w = conv.dilations[1]};
}

GpuGemm::GpuGemm(Lowering& lowering, GemmProblem problem, WeightPacking packing)
    : lowering_(lowering),
      problem_(std::move(problem)),
      width_(packing.channel_multiple),
      flops_(problem_.Flops()),
      nominal_m_(NominalRows(lowering, problem_.m)) {
  shape_ = ShapeName(problem_, nominal_m_);
  if (problem_.conv) {
    PairPixels();
    AlignImage();
  } else {
    problem_.a = lowering.AlignedRows(problem_.a, problem_.precision, width_);
    problem_.k = problem_.a.shape.back();
    problem_.w =
        problem_.w.Reshaped({problem_.w.shape[0], problem_.n, 1, 1, problem_.w.shape[2]}).value();
  }
  if (packing.panel_n == 0) packing.panel_n = RoundUp(problem_.n, 32);
  const std::int64_t weight_batches = problem_.w.shape[0];
  const Tensor packed = problem_.widen ? problem_.widen(packing)
                        : problem_.decompression
                            ? PackAndWiden(lowering, problem_.w, *problem_.decompression, packing)
                            : PackWeights(lowering, problem_.w, packing);
  // Reshaped would make another recipe than the one that the kernels for few rows read.
  problem_.w = packed;
  problem_.w.shape = {weight_batches, packed.Count() / weight_batches};
  problem_.w.strides = DenseStrides(problem_.w.shape);
}

/// A colour image fills under half of a load. With an even stride, two pixels can share one.
void GpuGemm::PairPixels() {
  ConvGeometry& conv = *problem_.conv;
  const std::int64_t spare = width_ / 2 - problem_.a.shape[3];
  if (problem_.batch > 1 || spare < 0 || conv.strides[1] % 2 != 0 || conv.dilations[1] != 1) return;

  const auto pair_up = [&](const Tensor& tensor, std::int64_t left) {
    Shape before(tensor.Rank()), after(tensor.Rank());
    const int x = tensor.Rank() - 2;
    before[x] = left;
    after[x] = (left + tensor.shape[x]) % 2;
    after[x + 1] = spare;
    const Tensor padded = lowering_.ZeroPadded(tensor, problem_.precision, before, after);
    Shape shape = padded.shape;
    shape[x] /= 2;
    shape[x + 1] *= 2;
    return padded.Reshaped(shape).value();
  };
  // An odd padding would split the pairs, so one pixel of it goes into the copy.
  const std::int64_t shift = conv.pads_before[1] & 1;
  problem_.a = pair_up(problem_.a, shift);
  problem_.w = pair_up(problem_.w, 0);
  conv.pads_before[1] = (conv.pads_before[1] - shift) / 2;
  conv.strides[1] /= 2;
  conv.kernel[1] = problem_.w.shape[3];
}

void GpuGemm::AlignImage() {
  Shape grouped = problem_.a.shape;
  grouped.back() = problem_.batch;
  grouped.push_back(problem_.a.shape.back() / problem_.batch);
  problem_.a =
      lowering_.AlignedRows(problem_.a.Reshaped(grouped).value(), problem_.precision, width_);
  problem_.k = problem_.conv->kernel[0] * problem_.conv->kernel[1] * problem_.a.shape.back();
}

KernelCall GpuGemm::Call(std::string_view file, std::string_view kernel,
                         std::initializer_list<std::string_view> includes, Resources resources,
                         bool follows_tuning) const {
  const TileChoice choice(
      lowering_, kernel, shape_,
      [&](const Sizes& sizes) {
        TileDemand demand = resources(sizes);
        demand.tiles = TileCount(problem_, nominal_m_, sizes);
        demand.steps = CeilDiv(problem_.k, ValueOr(sizes, "tile_k", kTensorCoreStep));
        return demand;
      },
      follows_tuning);
  KernelCall call(file, std::string(kernel));
  choice.AddTo(call);
  AddArguments(call);
  call.Include("gpu_storage.cl")
      .Include("gemm_arguments.h")
      .Include("gemm_problem.cl")
      .Include("gpu_gemm.cl");
  for (const std::string_view include : includes) call.Include(include);

  // With a count of resident work-groups, each of them loops over tiles.
  const std::int64_t resident = ValueOr(choice.sizes(), "resident", 0);
  const std::int64_t group_size = resources(choice.sizes()).group_size;
  std::int64_t groups = TileCount(problem_, problem_.m, choice.sizes());
  if (resident > 0) {
    groups = std::min(groups, resident * lowering_.device().compute_units);
  }
  call.Groups({groups, 1, 1}, {group_size, 1, 1}).Flops(flops_);
  if (choice.is_tuned()) call.Fallback(Call(file, kernel, includes, resources, false));
  return call;
}

bool GpuGemm::HasWideOutput() const {
  return problem_.out.type == problem_.precision && problem_.n % width_ == 0 &&
         problem_.column_batch_stride % width_ == 0 && problem_.out.RowsAlignTo(width_) &&
         problem_.epilogue.residual.value_or(problem_.out).RowsAlignTo(width_);
}

shared::Extents GpuGemm::Extents() const {
  const GemmProblem& p = problem_;
  return {.batches = p.batch,
          .m = p.m,
          .n = p.n,
          .k = p.k,
          .a_batch = p.a.strides[p.conv ? 3 : 0],
          .a_row = p.a.strides[p.conv ? 2 : 1],
          .w_batch = p.w.shape[0] > 1 ? p.w.shape[1] : 0,
          .out_batch = p.out.strides[0],
          .out_row = p.out.strides[1],
          .column_batch = p.column_batch_stride};
}

shared::Window GpuGemm::Window() const {
  if (problem_.conv) return WindowOf(problem_.a, problem_.a.shape[4], *problem_.conv);
  return {.in_h = 1,
          .in_w = problem_.m,
          .channels = problem_.k,
          .out_h = 1,
          .out_w = problem_.m,
          .kernel_w = 1,
          .stride_h = 1,
          .stride_w = 1,
          .dilation_h = 1,
          .dilation_w = 1};
}

void GpuGemm::AddArguments(KernelCall& call) const {
  call.Define("CONVOLUTION", problem_.conv.has_value()).Define("WIDE_OUTPUT", HasWideOutput());
  call.Define("operand_TYPE", ToString(problem_.precision));
  call.Buffer("a", problem_.a).Buffer("w", problem_.w).Buffer("out", problem_.out);
  problem_.epilogue.AddTo(call, problem_.out, width_);
  call.Struct(Extents()).Struct(Window());
}

}  // namespace tonnage::plugin
