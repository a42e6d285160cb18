#include "graph/decompose/noise.hpp"

#include <numbers>

namespace tonnage::graph {
namespace {

// The finaliser of MurmurHash3: every bit of a u32 affects every bit of the result.
Value Scramble(Value x) {
  const auto fold = [](Value bits, double shift) {
    return Apply(Function::kXor, bits, Apply(Function::kShiftRight, bits, shift));
  };
  return fold(fold(fold(x, 16) * 0x85ebca6b, 13) * 0xc2b2ae35, 16);
}

// Strictly between 0 and 1.
Value ToUniform(Value bits) {
  return (Convert(Apply(Function::kShiftRight, bits, 9.0), ElementType::f32) + 0.5) * 0x1p-23;
}

Value RandomBits(Builder& builder, const Shape& shape, std::uint32_t seed) {
  return Scramble(Scramble(Convert(Iota(builder, ElementCount(shape)), ElementType::u32)) + seed);
}

}  // namespace

Value UniformNoise(Builder& builder, const Shape& shape, std::uint32_t seed) {
  return Reshape(ToUniform(RandomBits(builder, shape, seed)), shape);
}

Value NormalNoise(Builder& builder, const Shape& shape, std::uint32_t seed) {
  const Value bits = RandomBits(builder, shape, seed);
  // Box and Muller's transform.
  const Value radius = Apply(Function::kSqrt, Apply(Function::kLog, ToUniform(bits)) * -2.0);
  const Value angle = ToUniform(Scramble(bits)) * (2 * std::numbers::pi);
  return Reshape(radius * Apply(Function::kCos, angle), shape);
}

}  // namespace tonnage::graph
