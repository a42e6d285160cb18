#include "onnx/translators/support.hpp"

#include "onnx/data_type.hpp"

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

Value AddChannelBias(Value x, Value bias) { return bias ? x + AlongAxis(bias, 1, x.rank()) : x; }

Value Widen(Value x) { return x.type() == ElementType::f64 ? x : Convert(x, ElementType::f32); }

}  // namespace tonnage::onnx
