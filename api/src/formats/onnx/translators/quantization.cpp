#include "formats/onnx/translators/quantization.hpp"

#include <cmath>

#include "graph/decompose/indexing.hpp"

namespace tonnage::onnx {
namespace {

constexpr ElementType kAccumulator = ElementType::i32;

Quantization QuantizationOf(Translation& t, ElementType arithmetic) {
  const Value x = t.Input(0);
  const Value scale = Convert(t.Input(1), arithmetic);
  const Value zero = t.OptionalInput(2) ? Convert(t.Input(2), arithmetic) : Value();
  const std::int64_t axis = t.Int("axis", 1);
  const std::int64_t block = t.Int("block_size", 0);
  if (block != 0 && scale.count() != 1) return InBlocks(x, scale, zero, x.Axis(axis), block);
  return {x, PerAxis(scale, x, axis), PerAxis(zero, x, axis)};
}

void QuantizeLinear(Translation& t) {
  const Quantization q = QuantizationOf(t, ElementType::f32);
  const Value zero = t.OptionalInput(2);
  const ElementType type = zero ? zero.type() : TypeAttribute(t, "output_dtype", ElementType::u8);
  const Value scaled = Convert(q.x, ElementType::f32) / q.scale;
  t.SetOutput(Reshape(Saturate(scaled, q.zero, type), t.Input(0).shape()));
}

void DequantizeLinear(Translation& t) {
  const ElementType type = TypeAttribute(t, "output_dtype", t.Input(1).type());
  const ElementType arithmetic = BitWidth(t.Input(0).type()) > 8 ? ElementType::f32 : type;
  const Quantization q = QuantizationOf(t, arithmetic);
  t.SetOutput(
      Reshape(Convert(Centred(q.x, q.zero, arithmetic) * q.scale, type), t.Input(0).shape()));
}

void DynamicQuantizeLinear(Translation& t) {
  const Quantization q = QuantizeDynamically(t.Input(0));
  t.SetOutput(0, q.x);
  t.SetOutput(1, q.scale);
  t.SetOutput(2, q.zero);
}

Value IntegerConvolution(Translation& t, Value x, Value x_zero, Value weights, Value weights_zero) {
  return Convolve(Centred(x, PerAxis(x_zero, x, 1), kAccumulator),
                  Centred(weights, PerAxis(weights_zero, weights, 0), kAccumulator), WindowOf(t),
                  t.Int("group", 1));
}

void MatMulInteger(Translation& t) {
  t.SetOutput(IntegerProduct(t.Input(0), t.OptionalInput(2), t.Input(1), t.OptionalInput(3)));
}

void ConvInteger(Translation& t) {
  t.SetOutput(
      IntegerConvolution(t, t.Input(0), t.OptionalInput(2), t.Input(1), t.OptionalInput(3)));
}

// The QLinear ops have (tensor, scale, zero) for each operand, then the result's scale and zero.
void SetRequantized(Translation& t, Value sums, int first_axis, int second_axis) {
  const Value scale = PerAxis(Widen(t.Input(1)), sums, first_axis) *
                      PerAxis(Widen(t.Input(4)), sums, second_axis) /
                      PerAxis(Widen(t.Input(6)), sums, first_axis);
  t.SetOutput(Saturate(Convert(sums, scale.type()) * scale, PerAxis(t.Input(7), sums, first_axis),
                       t.Input(7).type()));
}

void QLinearMatMul(Translation& t) {
  SetRequantized(t, IntegerProduct(t.Input(0), t.Input(2), t.Input(3), t.Input(5)), -2, -1);
}

void QLinearConv(Translation& t) {
  const Value sums = IntegerConvolution(t, t.Input(0), t.Input(2), t.Input(3), t.Input(5));
  SetRequantized(t, AddChannelBias(sums, t.OptionalInput(8)), 1, 1);
}

const TranslatorTable kTable(Dialect::kOnnx, {{"ConvInteger", ConvInteger},
                                              {"DequantizeLinear", DequantizeLinear},
                                              {"DynamicQuantizeLinear", DynamicQuantizeLinear},
                                              {"MatMulInteger", MatMulInteger},
                                              {"QLinearConv", QLinearConv},
                                              {"QLinearMatMul", QLinearMatMul},
                                              {"QuantizeLinear", QuantizeLinear},
                                              {"com.microsoft.DequantizeLinear", DequantizeLinear},
                                              {"com.microsoft.QuantizeLinear", QuantizeLinear}});

}  // namespace

Quantization InBlocks(Value x, Value scale, Value zero, int axis, std::int64_t block) {
  Require(block > 0 && scale.rank() == x.rank() &&
              scale.dim(axis) == x.dim(axis) / block + (x.dim(axis) % block != 0),
          "The scales {} do not suit {} in blocks of {}", ToString(scale.shape()),
          ToString(x.shape()), block);
  const bool whole = x.dim(axis) % block == 0;
  const auto spread = [&](Value numbers) {
    if (!numbers) return numbers;
    return whole ? Unsqueeze(numbers, {axis + 1})
                 : Gather(numbers, Iota(x.builder(), x.dim(axis)) / block, axis);
  };
  Shape shape = x.shape();
  if (whole) {
    shape[axis] /= block;
    shape.insert(shape.begin() + axis + 1, block);
  }
  return {Reshape(x, shape), spread(scale), spread(zero)};
}

Value PerAxis(Value numbers, Value x, std::int64_t axis) {
  if (!numbers) return numbers;
  if (numbers.count() == 1) return Reshape(numbers, {});
  return numbers.rank() == 1 ? AlongAxis(numbers, x.Axis(axis), x.rank()) : numbers;
}

Value Saturate(Value scaled, Value zero, ElementType type) {
  if (IsFloat(type)) throw Unsupported("Quantizing to a float type is not supported");
  Value steps = Apply(Function::kRoundEven, scaled);
  if (zero) steps = steps + Convert(zero, steps.type());
  const double range = std::ldexp(1, BitWidth(type));
  const double lowest = IsSigned(type) ? -range / 2 : 0;
  const Value clamped = Clamp(steps, lowest, lowest + range - 1);
  // Only weights are stored two to a byte.
  if (BitWidth(type) == 4) type = IsSigned(type) ? ElementType::i8 : ElementType::u8;
  return Convert(clamped, type);
}

Value Centred(Value x, Value zero, ElementType type) {
  return zero ? Convert(x, type) - Convert(zero, type) : Convert(x, type);
}

Value IntegerProduct(Value a, Value a_zero, Value b, Value b_zero) {
  return MatMul(Centred(a, PerAxis(a_zero, a, -2), kAccumulator),
                Centred(b, PerAxis(b_zero, b, -1), kAccumulator));
}

Quantization QuantizeDynamically(Value x) {
  const Ints all = AxisRange(0, x.rank());
  const Value low = Apply(Function::kMin, Reduce(Reduction::kMin, x, all, false), 0.0);
  const Value high = Apply(Function::kMax, Reduce(Reduction::kMax, x, all, false), 0.0);
  const Value scale = Select(Apply(Function::kEqual, low, high), 1.0, (high - low) / 255.0);
  const Value zero = Saturate(-low / scale, {}, ElementType::u8);
  return {Saturate(x / scale, zero, ElementType::u8), scale, zero};
}

}  // namespace tonnage::onnx
