#pragma once

#include "formats/onnx/translators/support.hpp"

/// The arithmetic of quantised tensors. A zero point may be absent wherever one is taken.
namespace tonnage::onnx {

/// A tensor, with its scale and zero point shaped to broadcast against it.
struct Quantization {
  Value x, scale, zero;
};

/// Whole blocks become an axis of their own in x, so that the scales need not be repeated.
Quantization InBlocks(Value x, Value scale, Value zero, int axis, std::int64_t block);
/// One number for the whole of x, or one for each index along the axis, shaped to broadcast.
Value PerAxis(Value numbers, Value x, std::int64_t axis);

/// Rounds, shifts and saturates floats that are already scaled.
Value Saturate(Value scaled, Value zero, ElementType type);
/// x - zero, in `type`.
Value Centred(Value x, Value zero, ElementType type);
/// To u8, with the scale and zero point that just cover x and zero.
Quantization QuantizeDynamically(Value x);

/// The exact matrix product, as i32. The zero points are by row of a and by column of b.
Value IntegerProduct(Value a, Value a_zero, Value b, Value b_zero);

/// The product of the numbers that a and b stand for, as f32.
inline Value QuantizedProduct(const Quantization& a, const Quantization& b) {
  const Value sums = IntegerProduct(a.x, a.zero, b.x, b.zero);
  return Convert(sums, ElementType::f32) *
         (PerAxis(Widen(a.scale), sums, -2) * PerAxis(Widen(b.scale), sums, -1));
}

}  // namespace tonnage::onnx
