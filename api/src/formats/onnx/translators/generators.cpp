// Ops that make a tensor from a description.

#include <algorithm>
#include <cmath>

#include "base/hash.hpp"
#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/noise.hpp"

namespace tonnage::onnx {
namespace {

Constant ConstantOf(Translation& t) {
  if (t.Has("value")) return t.Tensor("value");
  if (t.Has("value_int")) return Constant::FromInts({ElementType::i64}, Ints{t.Int("value_int")});
  if (t.Has("value_float")) {
    return Constant::FromFloats({ElementType::f32}, std::vector{t.Float("value_float")});
  }
  if (t.Has("value_ints")) {
    const Ints values = t.IntList("value_ints");
    return Constant::FromInts({ElementType::i64, {std::ssize(values)}}, values);
  }
  if (t.Has("value_floats")) {
    const std::vector<double> values = t.FloatList("value_floats");
    return Constant::FromFloats({ElementType::f32, {std::ssize(values)}}, values);
  }
  throw Unsupported("A Constant of strings or a sparse one is not supported");
}

void ConstantOp(Translation& t) { t.SetOutput(t.builder().Const(ConstantOf(t))); }

void ConstantOfShape(Translation& t) {
  Builder& builder = t.builder();
  const Value value = t.Has("value") ? Reshape(builder.Const(t.Tensor("value")), {})
                                     : builder.Scalar(ElementType::f32, 0);
  t.SetOutput(Expand(value, t.Input(0).Ints()));
}

void Range(Translation& t) {
  const Value start = Reshape(t.Input(0), {});
  const Value delta = Reshape(t.Input(2), {});
  const ElementType type = start.type();
  const double distance = IsFloat(type) ? t.Input(1).Float() - start.Float()
                                        : static_cast<long double>(t.Input(1).Int()) - start.Int();
  // The count is rounded as the operands are: 0.6f / 0.2f is 3 steps, and not a hair more.
  const double steps = distance / delta.Float();
  const double count = std::ceil(type == ElementType::f32 ? static_cast<float>(steps) : steps);
  Require(delta.Float() != 0 && count < 0x1p44, "A range in steps of {} is endless", delta.Float());
  const Value index = Iota(t.builder(), static_cast<std::int64_t>(std::max(count, 0.0)));
  const ElementType exact = IsFloat(type) ? Widen(start).type() : type;
  t.SetOutput(Convert(Convert(index, exact) * Convert(delta, exact) + Convert(start, exact), type));
}

// Column minus row, for the last two axes of x.
Value Diagonals(Value x) {
  return Iota(x.builder(), x.dim(-1)) - IotaAlong(x.builder(), x.dim(-2), 0, 2);
}

void EyeLike(Translation& t) {
  const Value x = t.Input(0);
  const Value ones = Apply(Function::kEqual, Diagonals(x), t.Int("k", 0));
  t.SetOutput(Convert(ones, TypeAttribute(t, "dtype", x.type())));
}

void Trilu(Translation& t) {
  const Value x = t.Input(0);
  const Operand k = t.OptionalInput(1) ? Operand(Reshape(t.Input(1), {})) : 0.0;
  const Value kept = t.Flag("upper", true) ? Apply(Function::kLessEqual, k, Diagonals(x))
                                           : Apply(Function::kLessEqual, Diagonals(x), k);
  t.SetOutput(Select(kept, x, 0.0));
}

void SetNoise(Translation& t, const Shape& shape, ElementType fallback) {
  // Nodes with no seed of their own must still differ from each other.
  const std::string seed = t.Has("seed") ? fmt::format("{}", t.Float("seed")) : t.node().name;
  const auto hash = Hasher("noise").Bytes(seed.data(), seed.size()).value();
  const Value noise = NormalNoise(t.builder(), shape, static_cast<std::uint32_t>(hash));
  t.SetOutput(Convert(noise * t.Float("scale", 1) + t.Float("mean", 0),
                      TypeAttribute(t, "dtype", fallback)));
}

void RandomNormal(Translation& t) { SetNoise(t, t.IntList("shape"), ElementType::f32); }

void RandomNormalLike(Translation& t) { SetNoise(t, t.Input(0).shape(), t.Input(0).type()); }

const TranslatorTable kTable(Dialect::kOnnx, {{"Constant", ConstantOp},
                                              {"ConstantOfShape", ConstantOfShape},
                                              {"EyeLike", EyeLike},
                                              {"RandomNormal", RandomNormal},
                                              {"RandomNormalLike", RandomNormalLike},
                                              {"Range", Range},
                                              {"Trilu", Trilu},
                                              {"com.microsoft.Trilu", Trilu}});

}  // namespace
}  // namespace tonnage::onnx
