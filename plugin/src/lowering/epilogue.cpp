#include "lowering/epilogue.hpp"

#include "graph/ops.hpp"

namespace tonnage::plugin {

void Epilogue::AddTo(KernelCall& call, const Tensor& out, std::int64_t column_multiple) const {
  using graph::Constant;
  Tensor table = out;
  table.type = ElementType::f32;
  table.offset = 0;
  std::int64_t stride = 0;
  if (!columns.empty()) {
    const std::int64_t count = columns.front().type().Count();
    stride = RoundUp(count, column_multiple);
    const Constant zero = Constant::FromFloats({ElementType::f32, {}}, std::array{0.0});
    std::vector<Constant> padded;
    padded.reserve(columns.size());
    for (const Constant& column : columns) {
      padded.push_back(
          Constant::Apply(graph::ops::Pad{{0}, {stride - count}}, {column, zero}).value());
    }
    table = Tensor::Of(Constant::Apply(graph::ops::Concat{0}, padded).value());
  }
  call.Include("math.cl")
      .Include("epilogue.cl")
      .Define("EPILOGUE_CODE", code)
      .Define("EPILOGUE_COLUMNS", static_cast<std::int64_t>(columns.size()))
      .Define("EPILOGUE_RESIDUAL", residual.has_value())
      .Buffer("columns", table)
      .Int(stride)
      .Buffer("residual", residual.value_or(out));
}

}  // namespace tonnage::plugin
