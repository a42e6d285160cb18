#include "formats/onnx/translators/support.hpp"
#include "graph/ops/bit_cast.hpp"

namespace tonnage::onnx {
namespace {

using enum Function;

Value SecondOperand(Translation& t) {
  if (t.Flag("broadcast") && t.Has("axis")) {
    throw Unsupported("Broadcasting along an axis is not supported. Export with opset 7 or later");
  }
  return t.Input(1);
}

template <Function kFunction>
void Unary(Translation& t) {
  t.SetOutput(Apply(kFunction, t.Input(0)));
}

template <Function kFunction>
void Binary(Translation& t) {
  t.SetOutput(Apply(kFunction, t.Input(0), SecondOperand(t)));
}

template <Function kFunction>
void Swapped(Translation& t) {
  t.SetOutput(Apply(kFunction, SecondOperand(t), t.Input(0)));
}

Value Fold(Translation& t, Function function) {
  Value result = t.Input(0);
  for (int i = 1; i < t.InputCount(); ++i) result = Apply(function, result, t.Input(i));
  return result;
}

template <Function kFunction>
void Variadic(Translation& t) {
  t.SetOutput(Fold(t, kFunction));
}

void Mean(Translation& t) { t.SetOutput(Fold(t, kAdd) / t.InputCount()); }

void Reciprocal(Translation& t) { t.SetOutput(1.0 / t.Input(0)); }

void Pow(Translation& t) {
  const Value base = t.Input(0);
  const Value exponent = SecondOperand(t);
  const bool fractional = !IsFloat(base.type()) && IsFloat(exponent.type());
  const Value operand = fractional ? Convert(base, ElementType::f64) : base;
  t.SetOutput(Convert(Apply(kPow, operand, Convert(exponent, operand.type())), base.type()));
}

// PyTorch writes atan2(y, x) as Atan(y / x). That is 0 where both are, as in the phase of a silent
// frame, and not NaN.
void Atan(Translation& t) {
  const Value angle = Apply(kAtan, t.Input(0));
  const Node* producer = t.builder().Producer(t.Input(0));
  const auto* op = producer ? producer->op.As<ops::Elementwise>() : nullptr;
  if (!op || op->function != kDiv) return t.SetOutput(angle);
  const auto is_zero = [&](int side) {
    return Apply(kEqual, Value(&t.builder(), producer->inputs[side]), 0.0);
  };
  t.SetOutput(Select(Apply(kAnd, is_zero(0), is_zero(1)), 0.0, angle));
}

void Mod(Translation& t) {
  t.SetOutput(Apply(t.Flag("fmod") ? kRem : kMod, t.Input(0), t.Input(1)));
}

void BitShift(Translation& t) {
  const auto shift =
      Choose<Function>(t, "direction", {{"LEFT", kShiftLeft}, {"RIGHT", kShiftRight}});
  t.SetOutput(Apply(shift, t.Input(0), t.Input(1)));
}

void IsInf(Translation& t) {
  const Value x = t.Input(0);
  Value result = Apply(kIsInf, x);
  if (!t.Flag("detect_negative", true)) result = Apply(kAnd, result, Apply(kLess, 0.0, x));
  if (!t.Flag("detect_positive", true)) result = Apply(kAnd, result, Apply(kLess, x, 0.0));
  t.SetOutput(result);
}

void Where(Translation& t) { t.SetOutput(Select(t.Input(0), t.Input(1), t.Input(2))); }

void Clip(Translation& t) {
  Value x = t.Input(0);
  if (t.Has("min")) x = Apply(kMax, x, t.Float("min"));
  if (t.Has("max")) x = Apply(kMin, x, t.Float("max"));
  if (const Value low = t.OptionalInput(1)) x = Apply(kMax, x, Reshape(low, {}));
  if (const Value high = t.OptionalInput(2)) x = Apply(kMin, x, Reshape(high, {}));
  t.SetOutput(x);
}

void Cast(Translation& t) { t.SetOutput(Convert(t.Input(0), TypeAttribute(t, "to"))); }

void CastLike(Translation& t) { t.SetOutput(Convert(t.Input(0), t.Input(1).type())); }

void BitCast(Translation& t) {
  t.SetOutput(Emit(ops::BitCast{TypeAttribute(t, "to")}, {t.Input(0)}));
}

Value Exponential(Value x, double alpha, Value exponent) {
  return Select(Apply(kLess, x, 0.0), (Apply(kExp, exponent) - 1.0) * alpha, x);
}

void Elu(Translation& t) { t.SetOutput(Exponential(t.Input(0), t.Float("alpha", 1), t.Input(0))); }

void Celu(Translation& t) {
  const double alpha = t.Float("alpha", 1);
  t.SetOutput(Exponential(t.Input(0), alpha, t.Input(0) / alpha));
}

void Selu(Translation& t) {
  const Value x = t.Input(0);
  t.SetOutput(Exponential(x, t.Float("alpha", 1.6732632423543772), x) *
              t.Float("gamma", 1.0507009873554805));
}

void Gelu(Translation& t) {
  const auto gelu = Choose<Function>(t, "approximate", {{"none", kGelu}, {"tanh", kGeluTanh}});
  t.SetOutput(Apply(gelu, t.Input(0)));
}

void LeakyRelu(Translation& t) { t.SetOutput(Apply(kPRelu, t.Input(0), t.Float("alpha", 0.01))); }

void HardSigmoid(Translation& t) {
  t.SetOutput(Clamp(t.Input(0) * t.Float("alpha", 0.2) + t.Float("beta", 0.5), 0.0, 1.0));
}

void HardSwish(Translation& t) {
  const Value x = t.Input(0);
  t.SetOutput(x * Clamp(x * (1.0 / 6) + 0.5, 0.0, 1.0));
}

void Mish(Translation& t) { t.SetOutput(t.Input(0) * Apply(kTanh, Apply(kSoftplus, t.Input(0)))); }

Value Swished(Translation& t) {
  return t.Input(0) * Apply(kSigmoid, t.Input(0) * t.Float("alpha", 1));
}

void Swish(Translation& t) { t.SetOutput(Swished(t)); }

void SwiGlu(Translation& t) { t.SetOutput(Swished(t) * t.Input(1)); }

void Softsign(Translation& t) { t.SetOutput(t.Input(0) / (Apply(kAbs, t.Input(0)) + 1.0)); }

void ThresholdedRelu(Translation& t) {
  t.SetOutput(Select(Apply(kLess, t.Float("alpha", 1), t.Input(0)), t.Input(0), 0.0));
}

void Shrink(Translation& t) {
  const Value x = Widen(t.Input(0));
  const double bias = t.Float("bias", 0);
  const double lambda = t.Float("lambd", 0.5);
  const Value above = Select(Apply(kLess, lambda, x), x - bias, 0.0);
  t.SetOutput(Convert(Select(Apply(kLess, x, -lambda), x + bias, above), t.Input(0).type()));
}

void Binarizer(Translation& t) {
  const Value x = t.Input(0);
  t.SetOutput(Convert(Apply(kLess, t.Float("threshold", 0), Widen(x)), x.type()));
}

void Identity(Translation& t) { t.SetOutput(t.Input(0)); }

void Dropout(Translation& t) {
  const Value training = t.OptionalInput(2);
  const Value ratio = t.OptionalInput(1);
  if (training && training.Int() != 0 && (!ratio || ratio.Float() != 0)) {
    throw Unsupported("Dropout in training mode is not supported. Export the model for inference");
  }
  const Value x = t.Input(0);
  t.SetOutput(x);
  if (!t.NeedsOutput(1)) return;
  const ElementType mask = t.version() < 10 ? x.type() : ElementType::boolean;
  t.SetOutput(1, Fill(t.builder(), {mask, x.shape()}, 1));
}

const TranslatorTable kTable(Dialect::kOnnx, {{"Abs", Unary<kAbs>},
                                              {"Acos", Unary<kAcos>},
                                              {"Acosh", Unary<kAcosh>},
                                              {"Add", Binary<kAdd>},
                                              {"And", Binary<kAnd>},
                                              {"Asin", Unary<kAsin>},
                                              {"Asinh", Unary<kAsinh>},
                                              {"Atan", Atan},
                                              {"Atanh", Unary<kAtanh>},
                                              {"BitCast", BitCast},
                                              {"BitShift", BitShift},
                                              {"BitwiseAnd", Binary<kAnd>},
                                              {"BitwiseNot", Unary<kNot>},
                                              {"BitwiseOr", Binary<kOr>},
                                              {"BitwiseXor", Binary<kXor>},
                                              {"Cast", Cast},
                                              {"CastLike", CastLike},
                                              {"Ceil", Unary<kCeil>},
                                              {"Celu", Celu},
                                              {"Clip", Clip},
                                              {"Cos", Unary<kCos>},
                                              {"Cosh", Unary<kCosh>},
                                              {"Div", Binary<kDiv>},
                                              {"Dropout", Dropout},
                                              {"Elu", Elu},
                                              {"Equal", Binary<kEqual>},
                                              {"Erf", Unary<kErf>},
                                              {"Exp", Unary<kExp>},
                                              {"Floor", Unary<kFloor>},
                                              {"Gelu", Gelu},
                                              {"Greater", Swapped<kLess>},
                                              {"GreaterOrEqual", Swapped<kLessEqual>},
                                              {"HardSigmoid", HardSigmoid},
                                              {"HardSwish", HardSwish},
                                              {"Identity", Identity},
                                              {"IsInf", IsInf},
                                              {"IsNaN", Unary<kIsNan>},
                                              {"LeakyRelu", LeakyRelu},
                                              {"Less", Binary<kLess>},
                                              {"LessOrEqual", Binary<kLessEqual>},
                                              {"Log", Unary<kLog>},
                                              {"Max", Variadic<kMax>},
                                              {"Mean", Mean},
                                              {"Min", Variadic<kMin>},
                                              {"Mish", Mish},
                                              {"Mod", Mod},
                                              {"Mul", Binary<kMul>},
                                              {"Neg", Unary<kNeg>},
                                              {"Not", Unary<kNot>},
                                              {"Or", Binary<kOr>},
                                              {"Pow", Pow},
                                              {"PRelu", Binary<kPRelu>},
                                              {"Reciprocal", Reciprocal},
                                              {"Relu", Unary<kRelu>},
                                              {"Round", Unary<kRoundEven>},
                                              {"Selu", Selu},
                                              {"Shrink", Shrink},
                                              {"Sigmoid", Unary<kSigmoid>},
                                              {"Sign", Unary<kSign>},
                                              {"Sin", Unary<kSin>},
                                              {"Sinh", Unary<kSinh>},
                                              {"Softplus", Unary<kSoftplus>},
                                              {"Softsign", Softsign},
                                              {"Sqrt", Unary<kSqrt>},
                                              {"Sub", Binary<kSub>},
                                              {"Sum", Variadic<kAdd>},
                                              {"SwiGLU", SwiGlu},
                                              {"Swish", Swish},
                                              {"Tan", Unary<kTan>},
                                              {"Tanh", Unary<kTanh>},
                                              {"ThresholdedRelu", ThresholdedRelu},
                                              {"Where", Where},
                                              {"Xor", Binary<kXor>},
                                              {"ai.onnx.ml.Binarizer", Binarizer}});

}  // namespace
}  // namespace tonnage::onnx
