#include "data/elements.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

/// f16 or bf16: a sign, an exponent, and this many bits of fraction.
template <int kFractionBits>
struct ShortFloat {
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kInfinity = 0x8000 - kOne;
  static constexpr int kLeastExponent = 2 - (1 << (14 - kFractionBits));

  explicit ShortFloat(long double value) {
    int magnitude = std::isnan(value) ? kInfinity + kOne / 2 : kInfinity;
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(value), kLeastExponent);
      const auto steps = std::lrint(std::ldexp(std::abs(value), kFractionBits - exponent));
      magnitude = std::min<long>((exponent - kLeastExponent) * kOne + steps, kInfinity);
    }
    bits = (std::signbit(value) ? 0x8000 : 0) | magnitude;
  }

  explicit operator long double() const {
    const int magnitude = bits & 0x7FFF;
    const int scale = std::max(magnitude / kOne - 1, 0);
    float value = std::ldexp(static_cast<float>(magnitude - scale * kOne),
                             scale + kLeastExponent - kFractionBits);
    if (magnitude >= kInfinity) value = magnitude == kInfinity ? INFINITY : NAN;
    return (bits & 0x8000) != 0 ? -value : value;
  }

  std::uint16_t bits;
};

/// Calls `visit` with the Blob's data as a pointer of its own type.
template <typename Visitor>
auto VisitData(const Blob& blob, const Visitor& visit) {
  void* data = blob.data();
  switch (blob.element_type()) {
    case ElementType::boolean:
    case ElementType::u8:
      return visit(static_cast<std::uint8_t*>(data));
    case ElementType::i8:
      return visit(static_cast<std::int8_t*>(data));
    case ElementType::i16:
      return visit(static_cast<std::int16_t*>(data));
    case ElementType::u16:
      return visit(static_cast<std::uint16_t*>(data));
    case ElementType::i32:
      return visit(static_cast<std::int32_t*>(data));
    case ElementType::u32:
      return visit(static_cast<std::uint32_t*>(data));
    case ElementType::i64:
      return visit(static_cast<std::int64_t*>(data));
    case ElementType::u64:
      return visit(static_cast<std::uint64_t*>(data));
    case ElementType::f16:
      return visit(static_cast<ShortFloat<10>*>(data));
    case ElementType::bf16:
      return visit(static_cast<ShortFloat<7>*>(data));
    case ElementType::f32:
      return visit(static_cast<float*>(data));
    case ElementType::f64:
      return visit(static_cast<double*>(data));
    default:
      throw Unsupported(fmt::format("the command cannot read or write {} tensors; use the API",
                                    ToString(blob.element_type())));
  }
}

}  // namespace

long double GetElement(const Blob& blob, std::size_t index) {
  return VisitData(blob, [&](const auto* data) { return static_cast<long double>(data[index]); });
}

void SetElement(Blob& blob, std::size_t index, long double value) {
  VisitData(blob, [&]<typename T>(T* data) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      value = std::clamp<long double>(std::rint(value), Limits::min(), Limits::max());
    }
    data[index] = static_cast<T>(value);
  });
}

Blob::Ptr Convert(const Blob::Ptr& blob, ElementType type) {
  if (blob->element_type() == type) return blob;
  Blob::Ptr result = Blob::Create(type, blob->shape());
  for (std::size_t i = 0; i < blob->size(); ++i) SetElement(*result, i, GetElement(*blob, i));
  return result;
}

}  // namespace tonnage::cli
