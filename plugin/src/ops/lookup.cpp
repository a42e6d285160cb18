#include "ops/matrix.hpp"

namespace tonnage::plugin {
namespace {

Matrix MatrixOf(Lowering& lowering, const Lookup& op) {
  const ElementType precision = lowering.options().precision;
  const Tensor rows = Tensor::Of(RowsOfTable(lowering.View(0).constant.value(), precision));
  const std::int64_t n = rows.shape[0], k = rows.shape[1];
  const GemmProblem problem = {
      .n = n, .k = k, .w = rows.Reshaped({1, n, k}).value(), .precision = precision};
  std::optional<Tensor> table;
  if (lowering.InputCount() > 2) table = lowering.View(2);
  // The product may round a table of which the lookup needs every digit.
  const ElementType packed = PackedType(problem);
  const bool suffices = table || packed == rows.type || packed == lowering.ProductType();
  if (op.is_tied && suffices) return Matrix::ForProducts(lowering, problem, table, op.zero);
  return {lowering, problem.w, table, op.zero, {.type = rows.type}, false};
}

void LowerLookup(Lowering& lowering, const Lookup& op) {
  const Matrix matrix = MatrixOf(lowering, op);
  const Tensor out = lowering.Allocate(lowering.StorageType(), op.result.shape);
  const std::int64_t share = lowering.GpuShaped() ? 1 : 64;
  const std::int64_t items = out.Count() / matrix.k * CeilDiv(matrix.k, share);
  KernelCall call("lookup.cl", "lookup");
  matrix.Describe(call.Include("overflow.cl"));
  if (matrix.table && lowering.IsNarrowed()) call.MayOverflow(out);
  lowering.Launch(call.Define("SHARE", share)
                      .Buffer("w", matrix.w)
                      .Buffer("table", matrix.table.value_or(matrix.w))
                      .Buffer("indices", lowering.Input(1))
                      .Buffer("out", out)
                      .Struct(matrix.shape())
                      .Long(items)
                      .Items(items));
  lowering.SetOutput(0, out);
}

const Lowers<Lookup> kLookup(LowerLookup);
const Rounds<Lookup> kLookupRule({Yield::kLookup, Use::kMoved});

}  // namespace
}  // namespace tonnage::plugin
