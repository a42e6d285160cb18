// How the common ops read in a printed graph. What the result's shape shows is left out.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/ops.hpp"

namespace tonnage::graph::ops {
namespace {

// clang-format off
constexpr std::string_view kFunctionNames[] = {
    "Convert", "Neg", "Abs", "Sign", "Not", "Floor", "Ceil", "RoundEven", "RoundAway", "Sqrt",
    "Exp", "Log", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh",
    "Acosh", "Atanh", "Erf", "Sigmoid", "Softplus", "Relu", "Gelu", "GeluTanh", "IsNan", "IsInf",
    "Add", "Sub", "Mul", "Div", "Mod", "Rem", "Pow", "Min", "Max", "PRelu", "Equal", "Less",
    "LessEqual", "And", "Or", "Xor", "ShiftLeft", "ShiftRight", "Select"};
// clang-format on
static_assert(std::size(kFunctionNames) == kFunctionCount);

template <class Enum>
std::string_view Spell(Enum value, const std::vector<std::string_view>& names) {
  return names.at(static_cast<std::size_t>(value));
}

std::string Spell(const Window& window) {
  return fmt::format("strides={} dilations={} before={} after={}", window.strides, window.dilations,
                     window.pads_before, window.pads_after);
}

}  // namespace

std::string_view NameOf(Function function) {
  return kFunctionNames[static_cast<std::size_t>(function)];
}

std::string Elementwise::Attributes() const { return std::string(NameOf(function)); }

std::string Transpose::Attributes() const { return fmt::format("order={}", order); }

std::string Slice::Attributes() const { return fmt::format("starts={} steps={}", starts, steps); }

std::string Concat::Attributes() const { return fmt::format("axis={}", axis); }

std::string Pad::Attributes() const {
  return fmt::format("before={} mode={}", before,
                     Spell(mode, {"constant", "edge", "reflect", "symmetric", "wrap"}));
}

std::string Gather::Attributes() const { return fmt::format("axis={}", axis); }

std::string Reduce::Attributes() const {
  return fmt::format("{} axes={}",
                     Spell(reduction, {"Sum", "Mean", "Product", "Max", "Min", "ArgMax", "ArgMin",
                                       "ArgMaxLast", "ArgMinLast"}),
                     axes);
}

std::string Softmax::Attributes() const { return fmt::format("axis={} log={}", axis, log); }

std::string Normalize::Attributes() const {
  return fmt::format("first_axis={} epsilon={} centre={}", first_axis, epsilon, centre);
}

std::string Convolution::Attributes() const {
  return fmt::format("{} groups={}", Spell(window), groups);
}

std::string TransposedConvolution::Attributes() const {
  return fmt::format("{} groups={}", Spell(window), groups);
}

std::string Pool::Attributes() const {
  return fmt::format("{} kernel={} {}",
                     Spell(pooling, {"Max", "MaxWithIndices", "Average", "AverageWithPads"}),
                     kernel, Spell(window));
}

}  // namespace tonnage::graph::ops
