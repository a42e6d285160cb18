#include "formats/ir/translators/support.hpp"

#include "formats/ir/xml.hpp"

namespace tonnage::ir {

ElementType TypeAttribute(Translation& t, std::string_view name, const char* fallback) {
  return ParseType(t.Text(name, fallback));
}

std::string Word(Translation& t, std::string_view name, const char* fallback) {
  return Lowercase(t.Text(name, fallback));
}

void RejectSetting(Translation& t, std::string_view name) {
  throw Unsupported(fmt::format("{}=\"{}\" is not supported", name, t.Text(name, "")));
}

Value AlongAxes(Value x, const std::function<Value(Value)>& op) {
  return x.rank() > 0 ? op(x) : Reshape(op(Reshape(x, {1})), {});
}

Ints IntsOr(Translation& t, int input, Ints fallback) {
  const Value value = t.OptionalInput(input);
  return value ? value.Ints() : std::move(fallback);
}

Value InputOfRank(Translation& t, int input, int rank) {
  const Value value = t.Input(input);
  Require(value.rank() == rank, "Input {} has {} axes, not {}", input, value.rank(), rank);
  return value;
}

Value Floats(Builder& builder, const std::vector<double>& values) {
  return builder.Const(Constant::FromFloats({ElementType::f32, {std::ssize(values)}}, values));
}

Value WithRows(Value x, std::int64_t count, double fill) {
  Require(count >= 0, "There cannot be {} rows", count);
  Shape more(x.rank());
  more[x.Axis(0)] = count - x.dim(0);
  return Pad(x, Shape(x.rank()), more, ops::PadMode::kConstant, fill);
}

}  // namespace tonnage::ir
