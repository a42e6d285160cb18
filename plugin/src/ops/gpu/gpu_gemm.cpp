#include "ops/gpu/gpu_gemm.hpp"

#include <fmt/core.h>

#include "ops/gpu/merged_groups.hpp"
#include "ops/result_type.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::int64_t kIndexLimit = INT32_MAX - (1 << 24);

std::int64_t ValueOr(const Sizes& sizes, std::string_view name, std::int64_t fallback) {
  const auto found = sizes.find(name);
  return found == sizes.end() ? fallback : found->second;
}

}  // namespace

bool SuitsLineTaps(const Lowering& lowering, const GemmProblem& problem) {
  return problem.conv && problem.conv->kernel[1] == kLineTaps && problem.conv->strides[1] == 1 &&
         problem.conv->dilations[1] == 1 && !problem.shuffle && HasWgmma(lowering) &&
         !lowering.options().dynamic &&
         lowering.Tuned("products.line_taps", kLineTaps, 1, kLineTaps) == kLineTaps;
}

std::int64_t NominalRows(const Lowering& lowering, std::int64_t rows) {
  if (!lowering.options().dynamic) return rows;
  return rows <= 1024 ? 256 : 8192;
}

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
  const bool many_tiny_matrices = problem.batch > 1 && StaysTiny(problem);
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

GpuGemm::GpuGemm(Lowering& lowering, GemmProblem problem, WeightPacking packing, bool aligns_image)
    : lowering_(lowering),
      problem_(std::move(problem)),
      width_(packing.channel_multiple),
      flops_(problem_.Flops()),
      nominal_m_(NominalRows(lowering, problem_.m)) {
  shape_ = ShapeName(problem_, nominal_m_);
  if (problem_.conv && aligns_image) {
    MergeGroups(lowering, problem_, packing);
    PairPixels();
    AlignImage();
  } else if (!problem_.conv) {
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
  const std::int64_t spare = width_ / 2 - problem_.a.shape.back();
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
  conv.kernel[1] = problem_.w.shape.end()[-2];
}

void GpuGemm::AlignImage() {
  Shape grouped = problem_.a.shape;
  grouped.back() = problem_.batch;
  grouped.push_back(problem_.a.shape.back() / problem_.batch);
  problem_.a =
      lowering_.AlignedRows(problem_.a.Reshaped(grouped).value(), problem_.precision, width_);
  const ConvGeometry& conv = *problem_.conv;
  problem_.k = (conv.depth ? conv.depth->kernel : 1) * conv.kernel[0] * conv.kernel[1] *
               problem_.a.shape.back();
}

std::int64_t GpuGemm::TileCount(std::int64_t rows, const Sizes& sizes) const {
  return problem_.batch * CeilDiv(rows, sizes.at("tile_m") + 1 - line_taps_) *
         CeilDiv(problem_.n, sizes.at("tile_n"));
}

TileChoice GpuGemm::Choose(std::string_view kernel, Resources resources, std::int64_t splits,
                           bool follows_tuning) const {
  const auto demand_of = [&](const Sizes& sizes) {
    TileDemand demand = resources(sizes);
    demand.tiles = splits * TileCount(nominal_m_, sizes);
    demand.steps = CeilDiv(problem_.k, splits * ValueOr(sizes, "tile_k", kTensorCoreStep));
    demand.has_residual = splits == 1 && problem_.epilogue.residual;
    demand.has_exponential = splits == 1 && problem_.epilogue.has_exponential;
    return demand;
  };
  return {lowering_, kernel, shape_, demand_of, follows_tuning};
}

std::optional<GpuGemm> GpuGemm::AlongLines() const {
  if (!SuitsLineTaps(lowering_, problem_) || problem_.a.shape.back() % kTensorCoreStep != 0 ||
      IsSplit()) {
    return std::nullopt;
  }
  // The padding after a line can be the padding before the next.
  const ConvGeometry& conv = *problem_.conv;
  const std::int64_t reach = conv.output[1] + kLineTaps - 1, before = conv.pads_before[1];
  const std::int64_t after = reach - before - problem_.a.shape.end()[-3];
  GpuGemm lined = *this;
  lined.line_taps_ = kLineTaps;
  lined.line_pitch_ = reach - std::clamp<std::int64_t>(std::min(before, after), 0, kLineTaps - 1);
  lined.nominal_m_ = lined.problem_.m = problem_.m / conv.output[1] * lined.line_pitch_;
  return lined;
}

GpuGemm GpuGemm::Split(const Tensor& parts) const {
  GpuGemm split = *this;
  split.splits_ = parts.shape[0];
  split.shape_ += fmt::format("in{}", split.splits_);
  split.problem_.out = parts;
  split.problem_.epilogue = {};
  return split;
}

KernelCall GpuGemm::Call(std::string_view file, std::string_view kernel,
                         std::initializer_list<std::string_view> includes, Resources resources,
                         bool follows_tuning) const {
  const TileChoice choice = Choose(kernel, resources, splits_, follows_tuning);
  KernelCall call(file, std::string(file.substr(0, file.find('.'))));
  choice.AddTo(call);
  AddTo(call);
  call.Include("gemm_tiles.cl");
  for (const std::string_view include : includes) call.Include(include);

  // With a count of resident work-groups, each of them loops over tiles.
  const std::int64_t resident = ValueOr(choice.sizes(), "resident", 0);
  const std::int64_t group_size = resources(choice.sizes()).group_size;
  std::int64_t groups = splits_ * TileCount(problem_.m, choice.sizes());
  if (resident > 0) {
    groups = std::min(groups, resident * lowering_.device().compute_units);
  }
  call.Groups({groups, 1, 1}, {group_size, 1, 1});
  if (choice.is_tuned()) call.Fallback(Call(file, kernel, includes, resources, false));
  return call;
}

bool GpuGemm::HasWideOutput() const {
  const bool suits_type = problem_.out.type == problem_.precision || !problem_.epilogue.residual;
  const std::int64_t run = problem_.n / (problem_.shuffle ? problem_.shuffle->lines : 1);
  return suits_type && run % width_ == 0 && problem_.column_batch_stride % width_ == 0 &&
         problem_.out.RowsAlignTo(width_) &&
         problem_.epilogue.residual.value_or(problem_.out).RowsAlignTo(width_);
}

shared::Extents GpuGemm::Extents() const {
  const GemmProblem& p = problem_;
  return {.batches = p.batch * splits_,
          .m = p.m,
          .n = p.n,
          .k = p.k,
          .a_batch = IsSplit() ? 0
                     : p.conv  ? p.a.strides.end()[-2]
                               : p.a.strides[0],
          .a_row = p.a.strides.end()[p.conv ? -3 : -2],
          .w_batch = p.w.shape[0] > 1 ? p.w.shape[1] : 0,
          .out_batch = p.out.strides[0],
          .out_row = p.out.strides[1],
          .column_batch = p.column_batch_stride};
}

shared::Window GpuGemm::Window() const {
  if (problem_.conv) {
    const Tensor& a = problem_.a;
    const Tensor image = problem_.conv->depth ? a.Permuted({0, 2, 3, 4, 5, 1}) : a;
    shared::Window window = WindowOf(image, a.shape.back(), *problem_.conv);
    if (line_taps_ > 1) window.out_w = line_pitch_;
    return window;
  }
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

shared::Extras GpuGemm::Extras() const {
  const GemmProblem& p = problem_;
  const PixelShuffle shuffle = p.shuffle.value_or(PixelShuffle());
  shared::Extras extras = {.volume = {.out_d = 1, .kernel_h = 1},
                           .line_rows = line_taps_ > 1 ? p.conv->output[1] : shuffle.line_rows,
                           .run = p.n / shuffle.lines,
                           .epsilon = p.norm ? p.norm->op.epsilon : 0};
  if (p.conv && p.conv->depth) {
    const ConvGeometry::Depth& depth = *p.conv->depth;
    extras.volume = {.in_d = p.a.shape[1],
                     .layer_stride = p.a.strides[1],
                     .out_d = depth.output,
                     .kernel_h = p.conv->kernel[0],
                     .stride_d = depth.stride,
                     .pad_front = depth.pad_before,
                     .dilation_d = depth.dilation};
  }
  return extras;
}

void GpuGemm::AddTo(KernelCall& call) const {
  const GemmProblem& p = problem_;
  call.Define("CONVOLUTION", p.conv.has_value())
      .Define("VOLUME", p.conv && p.conv->depth)
      .Define("WIDE_OUTPUT", HasWideOutput())
      .Define("PIXEL_SHUFFLE", p.shuffle.has_value())
      .Define("SPLIT", IsSplit())
      .Define("LINE_TAPS", line_taps_)
      .Define("NORMS_ROWS", p.norm && !p.norm->op.is_of_residual)
      .Define("NORMS_RESIDUAL", p.norm && p.norm->op.is_of_residual)
      .Define("CENTRES", p.norm && p.norm->op.centre)
      .Define("GIVES_MOMENTS", p.moments.has_value())
      .Define("operand_TYPE", ToString(p.precision));
  call.Buffer("a", p.a).Buffer("w", p.w).Buffer("out", p.out);
  p.epilogue.AddTo(call, p.out, width_);
  if (!IsSplit()) WatchWidened(lowering_, call);
  call.Struct(Extents()).Struct(Window()).Struct(Extras());
  call.Buffer("moments", p.norm ? p.norm->moments : p.out)
      .Buffer("out_moments", p.moments.value_or(p.out));
  call.Include("gpu_storage.cl")
      .Include("gemm_arguments.h")
      .Include("divisor.cl")
      .Include("gemm_problem.cl")
      .Include("folded_norm.cl")
      .Include("gpu_gemm.cl")
      .Flops(flops_);
}

}  // namespace tonnage::plugin
