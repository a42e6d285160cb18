#include "formats/onnx/translators/support.hpp"

#include <cmath>

#include "formats/onnx/data_type.hpp"

namespace tonnage::onnx {

std::optional<Ints> ListFrom(Translation& t, std::string_view attribute, int input) {
  if (t.Has(attribute)) return t.IntList(attribute);
  if (const Value list = t.OptionalInput(input)) return list.Ints();
  return std::nullopt;
}

ElementType TypeAttribute(Translation& t, std::string_view name,
                          std::optional<ElementType> fallback) {
  if (fallback && t.Int(name, 0) == 0) return *fallback;
  return ToElementType(t.Int(name), "The result");
}

WindowSpec WindowOf(Translation& t) {
  const Ints pads = t.IntList("pads");
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  return {t.IntList("strides"), t.IntList("dilations"), Shape(pads.begin(), middle),
          Shape(middle, pads.end()), ParseAutoPad(t.Text("auto_pad", ""))};
}

std::vector<Value> Pooled(Translation& t, ops::Pooling pooling, Value x) {
  const Rounding rounding = t.Flag("ceil_mode") ? Rounding::kCeilInside : Rounding::kFloor;
  return Pool(pooling, x, t.IntList("kernel_shape"), WindowOf(t), rounding);
}

Value AveragePooled(Translation& t, Value x) {
  using enum ops::Pooling;
  return Pooled(t, t.Flag("count_include_pad") ? kAverageWithPads : kAverage, x)[0];
}

Value GemmOperand(Translation& t, Value matrix, std::string_view transposed) {
  return Transpose(matrix, t.Flag(transposed) ? Ints{1, 0} : Ints{0, 1});
}

Value GemmOf(Translation& t) {
  const Value a = GemmOperand(t, t.Input(0), "transA");
  const Value b = GemmOperand(t, t.Input(1), "transB");
  const double alpha = t.Float("alpha", 1);
  const double beta = t.Float("beta", 1);
  const bool stays_whole = alpha == std::trunc(alpha) && beta == std::trunc(beta);
  const auto scaled = [&](Value x, double factor) {
    if (!IsFloat(x.type()) && !stays_whole) x = Convert(x, ElementType::f64);
    return factor == 1 ? x : x * factor;
  };
  const Value product = scaled(MatMul(a, b), alpha);
  const Value c = t.OptionalInput(2);
  return Convert(c && beta != 0 ? product + scaled(c, beta) : product, a.type());
}

void RefuseExtras(Translation& t, int first, std::initializer_list<std::string_view> flags) {
  for (int i = first; i < t.InputCount(); ++i) {
    if (t.OptionalInput(i)) throw Unsupported(fmt::format("Input {} is not supported", i));
  }
  for (const std::string_view flag : flags) {
    if (t.Int(flag, 0) > 0) throw Unsupported(fmt::format("{} is not supported", flag));
  }
}

Value FlattenFrom(Value x, int axis) {
  Shape shape(x.shape().begin(), x.shape().begin() + axis);
  shape.push_back(ElementCount({x.shape().begin() + axis, x.shape().end()}));
  return Reshape(x, shape);
}

Value AddChannelBias(Value x, Value bias) { return bias ? x + AlongAxis(bias, 1, x.rank()) : x; }

Value Widen(Value x) { return x.type() == ElementType::f64 ? x : Convert(x, ElementType::f32); }

}  // namespace tonnage::onnx
