#include "ops/gpu/depthwise_block.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "ops/gpu/gpu_gemm.hpp"

namespace tonnage::plugin {
namespace {

using graph::Constant;
using graph::ops::Function;

constexpr std::int64_t kSlab = BlockShape::kSlab;
constexpr std::int64_t kStripPlaces = 16;

/// An epilogue that only adds a bias and clamps, which takes a third of the instructions.
struct Clamp {
  bool is_biased = false;
  float low = -INFINITY, high = INFINITY;
};

/// One of the block's convolutions.
struct Part {
  /// Takes the node's inputs from `*input` on.
  Part(Lowering& lowering, const graph::Op& op, const Tensor& out, int* input)
      : weights(lowering.View((*input)++)) {
    const auto* fused = op.As<Fused>();
    if (!fused) return;
    epilogue = EpilogueOf(lowering, *fused, *input, out, OrderWithLast(4, 1));
    clamp = AsClamp(lowering, *fused, *input, fused->epilogue.terms.back());
    *input += static_cast<int>(fused->roles.size());
  }

  static std::optional<Clamp> AsClamp(const Lowering& lowering, const Fused& fused, int first_input,
                                      const Expression::Term& term) {
    if (term.operand >= 0) return term.operand == 0 ? std::optional(Clamp()) : std::nullopt;
    const auto& terms = fused.epilogue.terms;
    const int other = terms[term.arguments.back()].operand;
    const auto is = [&](Fused::Role role) { return other > 0 && fused.roles[other - 1] == role; };
    const Expression::Term& first = terms[term.arguments[0]];
    if (term.function == Function::kAdd && first.operand == 0 && is(Fused::Role::kColumn))
      return Clamp{.is_biased = true};

    std::optional<Clamp> clamp = AsClamp(lowering, fused, first_input, first);
    const bool is_relu = term.function == Function::kRelu;
    const bool is_bound = term.function == Function::kMax || term.function == Function::kMin;
    if (!clamp || !(is_relu || (is_bound && is(Fused::Role::kScalar)))) return std::nullopt;
    const double bound = is_relu ? 0 : lowering.View(first_input + other - 1).constant->Floats()[0];
    // Past the range of f16, a bound would be infinite, and hide an overflow.
    if (!(std::abs(bound) <= 65504)) return std::nullopt;
    for (float* end : {&clamp->low, &clamp->high}) {
      const auto limit = static_cast<float>(bound);
      *end = term.function == Function::kMin ? std::min(*end, limit) : std::max(*end, limit);
    }
    return clamp;
  }

  /// As an Inner of block_steps.cl.
  std::string Inner() const {
    const Clamp given = clamp.value_or(Clamp());
    return fmt::format("{{{}, {}, as_float({:#x}u), as_float({:#x}u)}}", epilogue.columns.size(),
                       given.is_biased, std::bit_cast<std::uint32_t>(given.low),
                       std::bit_cast<std::uint32_t>(given.high));
  }
  std::string InnerCode() const { return clamp ? Epilogue().code : epilogue.code; }

  Part() = default;
  Tensor weights;
  Epilogue epilogue;
  std::optional<Clamp> clamp = Clamp();
};

/// Side by side, as [slabs, what all have for one].
Tensor BySlab(Lowering& lowering, const std::vector<Tensor>& tensors, std::int64_t slabs) {
  std::vector<Constant> parts;
  parts.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    const Constant dense = lowering.Dense(tensor, tensor.type).constant.value();
    parts.push_back(
        Constant::Apply(graph::ops::Reshape{{slabs, tensor.Count() / slabs}}, {dense}).value());
  }
  return Tensor::Of(Constant::Apply(graph::ops::Concat{1}, parts).value());
}

Tensor PackedWeights(Lowering& lowering, const BlockShape& shape, const Part& expansion,
                     const Part& depthwise, const Part& projection) {
  const ElementType type = lowering.options().precision;
  const auto packed = [&](const Part& part, std::int64_t n, WeightPacking packing) {
    packing.type = type;
    return PackWeights(lowering, lowering.Reshaped(part.weights, {1, n, part.weights.Count() / n}),
                       packing);
  };
  std::vector<Tensor> tensors;
  if (shape.expands) {
    // As ldmatrix takes them, and so that a lane's results are four neighbouring channels.
    const Tensor steps =
        packed(expansion, shape.expanded,
               {.panel_n = kSlab, .panel_k = kSlab, .interleave_rows = true, .lane_columns = 4});
    tensors.push_back(
        lowering.Reshaped(steps, {steps.Count() / (8 * kSlab), 8, 2, 8}).Permuted({0, 2, 1, 3}));
  }
  tensors.push_back(packed(depthwise, shape.expanded, {.panel_n = kSlab}));
  if (shape.n) {
    const std::int64_t n = RoundUp(shape.n, BlockShape::kPanel);
    tensors.push_back(
        packed(projection, shape.n, {.panel_n = n, .panel_k = kSlab, .interleave_rows = true}));
  }
  return BySlab(lowering, tensors, shape.Slabs());
}

/// The column vectors of the first two parts. `out` stands in if there are none.
Tensor InnerColumns(Lowering& lowering, const BlockShape& shape, const Part& expansion,
                    const Part& depthwise, const Tensor& out) {
  std::vector<Tensor> vectors;
  for (const Part* part : {&expansion, &depthwise}) {
    for (const Constant& column : part->epilogue.columns) {
      vectors.push_back(lowering.ZeroPadded(Tensor::Of(column), ElementType::f32, {0},
                                            {shape.Slabs() * kSlab - shape.expanded}));
    }
  }
  return vectors.empty() ? out : BySlab(lowering, vectors, shape.Slabs());
}

TileDemand DemandOf(const BlockWork& work, const runtime::DeviceInfo& device, const Sizes& sizes) {
  constexpr std::int64_t kMostLines = 8, kMostWarps = 16;
  const std::int64_t lines = sizes.at("lines"), warps = sizes.at("warps");
  const BlockShape& shape = work.shape;
  const BlockPieces pieces = work.Cut(lines, warps);
  const std::int64_t of_an_input = shape.stride * (shape.expands ? 2 + shape.Steps() : 1);
  const std::int64_t of_an_output =
      shape.kernel_h * shape.kernel_w / 2 + 2 + 2 * CeilDiv(shape.n, BlockShape::kPanel);
  // Each quarter of a compute unit has registers of its own.
  const std::int64_t registers =
      96 + 4 * std::max<std::int64_t>(shape.kernel_h * shape.kernel_w - 9, 0);
  const std::int64_t most_warps = kRegistersInAUnit / 4 / (32 * registers) * 4;
  const auto fitting = static_cast<std::int64_t>(device.local_memory) / (pieces.local_bytes + 1024);
  return {.tiles = pieces.count,
          .steps = pieces.rounds * (shape.InputLines(lines) * of_an_input + lines * of_an_output),
          .group_size = 32 * warps,
          .local_memory = pieces.local_bytes,
          .resident = std::max<std::int64_t>(
              1, std::min({sizes.at("resident"), most_warps / warps, fitting})),
          .broken_rule = lines > kMostLines || warps > kMostWarps
                             ? "lines must be at most 8, and warps at most 16"
                             : ""};
}

void LowerDepthwiseBlock(Lowering& lowering, const DepthwiseBlock& op) {
  const BlockShape& shape = op.shape;
  const ElementType type = lowering.options().precision;
  const Axes order = OrderWithLast(4, 1);
  const Tensor in = lowering.Dense(lowering.View(0).Permuted(order), type);
  const Tensor out = lowering.Allocate(type, Permute(op.result.shape, order));
  lowering.SetOutput(0, out.Permuted(Inverse(order)));
  int input = 1;
  const Part expansion = op.expansion ? Part(lowering, *op.expansion, out, &input) : Part();
  const Part depthwise(lowering, op.depthwise, out, &input);
  const Part projection = op.projection ? Part(lowering, *op.projection, out, &input) : Part();
  const BlockWork work = {
      shape,
      in.shape,
      out.shape,
      HeadOf(op.depthwise).As<graph::ops::Convolution>()->window.pads_before,
      fmt::format("BLOCK_FORM(((Form){{{}, {}, {}, {}, {}, {}, {}}}), {}, {}, {})", shape.kernel_h,
                  shape.kernel_w, shape.stride, shape.expands, shape.n > 0, expansion.Inner(),
                  depthwise.Inner(), expansion.InnerCode(), depthwise.InnerCode(),
                  projection.epilogue.code),
      projection.epilogue};

  const runtime::DeviceInfo& device = lowering.device();
  const auto demand = [&](const Sizes& sizes) { return DemandOf(work, device, sizes); };
  const std::int64_t pixels = out.Count() / out.shape[3], taps = shape.kernel_h * shape.kernel_w;
  const TileChoice choice(lowering, "depthwise_block",
                          fmt::format("{}x{}x{}x{}x{}by{}", pixels, shape.channels, shape.expanded,
                                      shape.n, taps, shape.stride),
                          demand);
  const std::int64_t warps = choice.sizes().at("warps");
  const BlockPieces pieces = work.Cut(choice.sizes().at("lines"), warps);
  // A work-group keeps its slabs' weights, for as many pieces as it takes.
  const std::int64_t groups = pieces.groups, of_a_group = pieces.count / groups;
  const std::int64_t resident = demand(choice.sizes()).resident;
  const std::int64_t room = std::max<std::int64_t>(resident * device.compute_units / groups, 1);

  KernelCall call("depthwise_block.cl", "depthwise_block");
  choice.AddTo(call);
  call.Define("WIDTH", 8)
      .Define("operand_TYPE", ToString(type))
      .Define("MOST_TAPS", std::max(shape.kernel_h, shape.kernel_w))
      .Define("MOST_STRIDE", shape.stride)
      .Define("STEPS", shape.Steps())
      .Define("LOCAL_BYTES", pieces.local_bytes)
      .Define("BLOCK_EPILOGUES", "default: { " + work.form + " }")
      .Buffer("in", in)
      .Buffer("w", PackedWeights(lowering, shape, expansion, depthwise, projection))
      .Buffer("out", out);
  work.epilogue.AddTo(call, out, BlockShape::kPanel);
  call.Buffer("inner", InnerColumns(lowering, shape, expansion, depthwise, out))
      .Struct(pieces.sizes)
      .Groups({groups * CeilDiv(of_a_group, CeilDiv(of_a_group, room)), 1, 1}, {32 * warps, 1, 1})
      .Flops(2 * shape.expanded * ((shape.expands ? in.Count() : 0) + pixels * (taps + shape.n)));
  for (const std::string_view file :
       {"nvidia_ptx.cl", "divisor.cl", "halves.cl", "block_arguments.h", "block_steps.cl"}) {
    call.Include(file);
  }
  if (resident > 1 && HasWgmma(lowering)) {
    const KernelCall unlimited = call;
    call.Define("LIMITED_TO", resident).Include("hopper_ptx.cl").NeedsSm90a().Fallback(unlimited);
  }
  lowering.Launch(call, &work);
}

const Lowers<DepthwiseBlock> kDepthwiseBlock(LowerDepthwiseBlock);

}  // namespace

BlockPieces BlockWork::Cut(std::int64_t lines, std::int64_t warps) const {
  // Two images share a strip if each fills only half, and needs no more than the next one's
  // padding.
  const std::int64_t half = kStripPlaces / 2 * shape.stride, pad = pads_before[1];
  const bool are_paired = in[0] > 1 && out[2] <= kStripPlaces / 2 && in[2] + pad <= half &&
                          (out[2] - 1) * shape.stride + shape.kernel_w <= half + pad;
  const std::int64_t width = kStripPlaces - (shape.kernel_w - 1) / shape.stride;
  const std::int64_t strips = CeilDiv(out[2], width), bands = CeilDiv(out[1], lines);
  const std::int64_t tiles = CeilDiv(in[0], are_paired ? 2 : 1) * bands * strips;
  const std::int64_t groups = shape.n ? 1 : CeilDiv(shape.Slabs(), warps);
  const std::int64_t slabs = CeilDiv(shape.Slabs(), groups);
  const std::int64_t together = std::clamp<std::int64_t>(warps / slabs, 1, tiles);

  const std::int64_t inputs_at = shape.LocalBytes(lines, 0, slabs);
  const auto reciprocal = [](std::int64_t value) {
    return static_cast<std::uint32_t>(UINT32_MAX / std::max<std::int64_t>(value, 1));
  };
  return {.count = CeilDiv(tiles, together) * groups,
          .groups = groups,
          .rounds = CeilDiv(together * slabs, warps),
          .local_bytes = shape.LocalBytes(lines, together, slabs),
          .sizes = {.images = in[0],
                    .in_h = in[1],
                    .in_w = in[2],
                    .channels = shape.channels,
                    .out_h = out[1],
                    .out_w = out[2],
                    .pad_top = pads_before[0],
                    .pad_left = pad,
                    .expanded = shape.expanded,
                    .n = shape.n,
                    .span = kStripPlaces / (are_paired ? 2 : 1),
                    .strip_width = width,
                    .strips = strips,
                    .bands = bands,
                    .tiles = tiles,
                    .together = together,
                    .groups = groups,
                    .slabs = slabs,
                    .slab_bytes = shape.SlabBytes(),
                    .inputs_at = inputs_at,
                    .results_at = inputs_at + together * shape.InputBytes(lines),
                    .by_strips = reciprocal(strips),
                    .by_bands = reciprocal(bands),
                    .by_slabs = reciprocal(slabs),
                    .by_panels = reciprocal(CeilDiv(shape.n, BlockShape::kPanel)),
                    .by_chunks = reciprocal(2 * shape.Steps())}};
}

}  // namespace tonnage::plugin
