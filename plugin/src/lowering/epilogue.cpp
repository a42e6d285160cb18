#include "lowering/epilogue.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "passes/fused_ops.hpp"

namespace tonnage::plugin {
namespace {

using graph::Constant;

/// Adds the column vectors as one buffer, and the stride between them.
void AddColumns(const Epilogue& epilogue, std::string_view name, KernelCall& call,
                const Tensor& out, std::int64_t column_multiple) {
  Tensor table = out;
  table.type = ElementType::f32;
  table.offset = 0;
  std::int64_t stride = 0;
  if (!epilogue.columns.empty()) {
    const std::int64_t count = epilogue.columns.front().type().Count();
    stride = RoundUp(count, column_multiple);
    const Constant zero = Constant::FromFloats({ElementType::f32, {}}, std::array{0.0});
    std::vector<Constant> padded;
    padded.reserve(epilogue.columns.size());
    for (const Constant& column : epilogue.columns) {
      padded.push_back(
          Constant::Apply(graph::ops::Pad{{0}, {stride - count}}, {column, zero}).value());
    }
    table = Tensor::Of(Constant::Apply(graph::ops::Concat{0}, padded).value());
    table = table.Narrowed(0, epilogue.first_column, table.Count() - epilogue.first_column);
  }
  call.Buffer(name, table).Int(stride);
}

}  // namespace

void Epilogue::AddTo(KernelCall& call, const Tensor& out, std::int64_t column_multiple) const {
  call.Include("math.cl")
      .MayOverflow(out)
      .Include("epilogue.cl")
      .Define("EPILOGUE_CODE", code)
      .Define("EPILOGUE_COLUMNS", static_cast<std::int64_t>(columns.size()))
      .Define("EPILOGUE_RESIDUAL", residual.has_value());
  AddColumns(*this, "columns", call, out, column_multiple);
  call.Buffer("residual", residual.value_or(out));
}

void Epilogue::AddAs(std::string_view name, KernelCall& call, const Tensor& out,
                     std::int64_t column_multiple) const {
  call.Define(std::string(name) + "_CODE", code)
      .Define(std::string(name) + "_COLUMNS", static_cast<std::int64_t>(columns.size()));
  AddColumns(*this, name, call, out, column_multiple);
}

Epilogue EpilogueOf(Lowering& lowering, const Tensor& out, const Axes& order) {
  const auto* fused = lowering.node().op.As<Fused>();
  if (!fused) return {};
  const int first_input = lowering.InputCount() - static_cast<int>(fused->roles.size());
  return EpilogueOf(lowering, *fused, first_input, out, order);
}

Epilogue EpilogueOf(Lowering& lowering, const Fused& fused, int first_input, const Tensor& out,
                    const Axes& order) {
  Epilogue epilogue;
  std::vector<std::string> operands = {"x"};
  int input = first_input;
  for (const Fused::Role role : fused.roles) {
    if (role == Fused::Role::kMoments) break;
    if (role == Fused::Role::kPartner) {
      operands.emplace_back("residual");
      continue;
    }
    const Tensor& operand = lowering.View(input++);
    if (role == Fused::Role::kScalar) {
      const auto value = static_cast<float>(operand.constant->Floats().front());
      operands.push_back(fmt::format("as_float({:#x}u)", std::bit_cast<std::uint32_t>(value)));
    } else if (role == Fused::Role::kColumn) {
      operands.push_back(fmt::format("c{}", epilogue.columns.size()));
      const Tensor vector = lowering.Reshaped(operand, {operand.Count()});
      epilogue.columns.push_back(lowering.Dense(vector, ElementType::f32).constant.value());
    } else {
      operands.emplace_back("residual");
      epilogue.residual = lowering.Dense(operand.Permuted(order), out.type).Reshaped(out.shape);
    }
  }
  epilogue.has_exponential = std::ranges::any_of(fused.epilogue.terms, [](const auto& term) {
    using enum graph::ops::Function;
    return term.operand < 0 &&
           std::ranges::count(std::array{kExp, kSigmoid, kTanh, kGelu, kGeluTanh}, term.function);
  });
  epilogue.code = fused.epilogue.Code(operands, true) + "return result;";
  return epilogue;
}

}  // namespace tonnage::plugin
