#include <algorithm>

#include "ops/matrix.hpp"
#include "ops/result_type.hpp"

namespace tonnage::plugin {
namespace {

/// The most weights that are widened at once. So few stay in a GPU's cache until they are read.
constexpr std::int64_t kPanelBytes = 16 << 20;
constexpr std::int64_t kPanelMultiple = 256;

/// Columns of the matrix, as floats in the packing of a kernel for many rows.
Tensor Widened(Lowering& lowering, const Matrix& matrix, std::int64_t first, std::int64_t count,
               const WeightPacking& packing) {
  const std::int64_t n = RoundUp(count, packing.panel_n);
  const std::int64_t k = RoundUp(RoundUp(matrix.k, packing.channel_multiple), packing.panel_k);
  Tensor out = lowering.Workspace(packing.type, {n * k});
  const std::int64_t width = packing.swizzle ? 8 : 1;
  KernelCall call("widen_matrix.cl", "widen_matrix");
  matrix.Describe(call);
  lowering.Launch(call.MayOverflow(out)
                      .Define("WIDTH", width)
                      .Define("OUT_SHUFFLED", packing.swizzle)
                      .Buffer("w", matrix.w)
                      .Buffer("table", matrix.table.value())
                      .Buffer("out", out)
                      .Struct(matrix.shape())
                      .Int(first)
                      .Int(packing.panel_n)
                      .Int(k)
                      .Int(out.Count() / width)
                      .Items(out.Count() / width));
  return out;
}

/// For kernels that read only floats: a panel of columns at a time is widened, and multiplied.
void LowerInPanels(Lowering& lowering, const MatrixProduct& product) {
  GemmProblem whole = product.problem;
  if (whole.k % 8 == 0) whole.a = lowering.AlignedRows(whole.a, whole.precision, 8);
  const std::int64_t fitting = kPanelBytes / ByteSize(whole.precision, whole.k);
  const std::int64_t most = std::max(fitting / kPanelMultiple, std::int64_t{1}) * kPanelMultiple;
  const std::int64_t width = RoundUp(CeilDiv(whole.n, CeilDiv(whole.n, most)), kPanelMultiple);
  for (std::int64_t first = 0; first < whole.n; first += width) {
    GemmProblem panel = whole;
    panel.n = std::min(width, whole.n - first);
    panel.w = whole.w.Narrowed(1, first, panel.n);
    panel.out = whole.out.Narrowed(2, first, panel.n);
    panel.epilogue.first_column = first;
    if (auto& residual = panel.epilogue.residual) residual = residual->Narrowed(2, first, panel.n);
    panel.widen = [&, count = panel.n](const WeightPacking& packing) {
      return Widened(lowering, product.matrix, first, count, packing);
    };
    GemmImplementation::LowerBest(lowering, panel);
  }
}

MatrixProduct Packed(Lowering& lowering, const GemmProblem& problem,
                     const JoinedProduct::Part& part) {
  const Compressed* compressed = CompressionOf(part.op);
  if (!compressed) return {problem, Matrix::ForProducts(lowering, problem, std::nullopt, 0)};
  const Tensor& table = lowering.View(part.first_input + 1);
  return {problem, Matrix::ForProducts(lowering, problem, table, compressed->zero)};
}

void Lower(Lowering& lowering, const MatrixProduct& product) {
  const MatrixLayout layout = LayoutFor(lowering.device(), lowering.options());
  const auto launch = layout == MatrixLayout::kCpu        ? LaunchOnCpu
                      : layout == MatrixLayout::kPortable ? LaunchPortably
                                                          : LaunchOnTensorCores;
  if (HasRowKernels(lowering.device(), lowering.options()) && launch(lowering, product)) return;
  if (product.matrix.table) return LowerInPanels(lowering, product);
  GemmImplementation::LowerBest(lowering, product.problem);
}

Epilogue EpilogueOfPart(Lowering& lowering, const JoinedProduct::Part& part, int head_inputs,
                        const Tensor& out) {
  const auto* fused = part.op.As<Fused>();
  return fused ? EpilogueOf(lowering, *fused, part.first_input + head_inputs, out) : Epilogue();
}

void LowerJoined(Lowering& lowering, const JoinedProduct& op) {
  const std::int64_t k = lowering.InputType(0).shape.back(), n = op.result.shape.back();
  GemmProblem problem = {.m = op.result.Count() / n, .n = n, .k = k};
  problem.a = lowering.Reshaped(lowering.View(0), {1, problem.m, k});
  problem.out = lowering.Allocate(ResultType(lowering), {1, problem.m, n});
  const auto product_of = [&](const JoinedProduct::Part& part) {
    problem.epilogue = EpilogueOfPart(lowering, part, CompressionOf(part.op) ? 2 : 1, problem.out);
    return Packed(lowering, WithWeights(lowering, problem, part.first_input), part);
  };
  MatrixProduct product = product_of(op.product);
  if (op.partner) {
    const MatrixProduct partner = product_of(*op.partner);
    product.partner = {partner.matrix, partner.problem.epilogue};
  }
  if (op.norm) {
    product.norm = {*HeadOf(op.norm->op).As<graph::ops::Normalize>(),
                    EpilogueOfPart(lowering, *op.norm, 0, problem.a)};
  }
  Lower(lowering, product);
  if (const auto& residual = product.problem.epilogue.residual) {
    lowering.AllowInPlace(problem.out, *residual);
  }
  lowering.SetOutput(0, lowering.Reshaped(problem.out, op.result.shape));
}

const Lowers<JoinedProduct> kJoinedProduct(LowerJoined);

}  // namespace

KernelCall MatrixProduct::Call(std::string_view file, std::string entry, const Tensor& a,
                               std::int64_t column_multiple, std::int64_t share) const {
  const Tensor& out = problem.out;
  KernelCall call(file, std::move(entry));
  // A StepMerger finds these five buffers in this order.
  call.Buffer("a", a).Buffer("w", matrix.w).Buffer("out", out);
  problem.epilogue.AddTo(call, out, column_multiple);
  matrix.Describe(call);
  call.Include("matrix_product.cl")
      .Define("PARTNER", partner.has_value())
      .Define("NORM", norm.has_value())
      .Define("CENTRE", norm && norm->op.centre)
      .Struct(shared::MatrixRows{.a_row = a.strides[1],
                                 .out_row = out.strides[1],
                                 .matrix = matrix.shape(),
                                 .m = problem.m,
                                 .share = share,
                                 .epsilon = norm ? norm->op.epsilon : 0})
      .Flops(problem.Flops() * (partner ? 2 : 1));
  if (matrix.table) call.Buffer("table", *matrix.table);
  if (partner) {
    call.Buffer("partner_w", partner->matrix.w);
    call.Buffer("partner_table", partner->matrix.table.value_or(out));
    partner->epilogue.AddAs("partner", call, out, column_multiple);
  }
  if (norm) norm->epilogue.AddAs("norm", call, out, Epilogue::kWidestReal);
  return call;
}

GemmProblem WithWeights(Lowering& lowering, GemmProblem problem, int input) {
  const graph::Constant& weights = lowering.View(input).constant.value();
  problem.w = Tensor::Of(RowsOfWeights(weights, lowering.options().precision))
                  .Reshaped({1, problem.n, problem.k})
                  .value();
  ChoosePrecision(lowering, problem);
  return problem;
}

bool ReadsMatrix(const Lowering& lowering) {
  if (CompressionOf(lowering.node().op)) return true;
  const Tensor& w = lowering.View(1);
  return w.constant && !w.varying && w.shape == w.constant->type().shape && w.IsDense() &&
         IsMatrix(*w.constant, lowering.options());
}

void LowerMatrixProduct(Lowering& lowering, const GemmProblem& problem) {
  const JoinedProduct::Part part = {lowering.node().op};
  const GemmProblem whole = WithWeights(lowering, problem, part.first_input);
  const bool is_cpu = LayoutFor(lowering.device(), lowering.options()) == MatrixLayout::kCpu;
  const bool is_narrow =
      CompressionOf(part.op) || (is_cpu && PackedType(whole) != ElementType::f32);
  if (is_narrow || whole.m <= kMostRowsOnFloats)
    return Lower(lowering, Packed(lowering, whole, part));
  GemmImplementation::LowerBest(lowering, whole);
}

}  // namespace tonnage::plugin
