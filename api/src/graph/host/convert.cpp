#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "graph/host/elements.hpp"

namespace tonnage::graph::host {
namespace {

struct Boolean {
  Boolean() = default;
  explicit Boolean(double value) : byte(value != 0) {}
  explicit operator double() const { return byte != 0; }
  std::uint8_t byte;
};

struct Half {
  Half() = default;
  explicit Half(double value) : bits(std::signbit(value) ? 0x8000 : 0) {
    const double size = std::abs(value);
    if (std::isnan(value)) {
      bits |= 0x7e00;
    } else if (size >= 65520) {
      bits |= 0x7c00;
    } else if (size > 0) {
      // A mantissa that rounds up to 2048 carries into the exponent, as it should.
      const int exponent = std::max(std::ilogb(size), -14);
      bits |=
          ((exponent + 14) << 10) + static_cast<int>(std::rint(std::ldexp(size, 10 - exponent)));
    }
  }
  explicit operator double() const {
    const std::uint32_t shifted = (bits & 0x7fffU) << 13;
    const float size = (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(shifted | 0x7f800000U)
                                                 : std::bit_cast<float>(shifted) * 0x1p112F;
    return bits & 0x8000 ? -size : size;
  }
  std::uint16_t bits;
};

struct BrainFloat {
  BrainFloat() = default;
  explicit BrainFloat(double value) {
    const auto wide = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    bits = std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
  }
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
  std::uint16_t bits;
};

template <class Visitor>
void VisitType(ElementType type, const Visitor& visit) {
  using enum ElementType;
  // clang-format off
  switch (type) {
    case boolean: return visit(Boolean{});
    case i4: case i8: return visit(std::int8_t{});
    case u4: case u8: return visit(std::uint8_t{});
    case i16: return visit(std::int16_t{});
    case u16: return visit(std::uint16_t{});
    case i32: return visit(std::int32_t{});
    case u32: return visit(std::uint32_t{});
    case i64: return visit(std::int64_t{});
    case u64: return visit(std::uint64_t{});
    case f16: return visit(Half{});
    case bf16: return visit(BrainFloat{});
    case f32: return visit(float{});
    case f64: return visit(double{});
  }
  // clang-format on
}

template <class To, class From>
To Cast(From value) {
  if constexpr (std::is_class_v<From>) {
    return Cast<To>(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void CastAll(const void* in, void* out, std::int64_t count) {
  const auto* first = static_cast<const From*>(in);
  std::transform(first, first + count, static_cast<To*>(out),
                 [](From value) { return Cast<To>(value); });
}

// Going through one wide type takes two loops a type, rather than one a pair of types.
template <class Wide>
void ConvertThrough(ElementType from, const std::byte* in, ElementType to, std::byte* out,
                    std::int64_t count) {
  std::array<Wide, 512> block;
  for (std::int64_t done = 0; done < count; done += block.size()) {
    const auto size = std::min<std::int64_t>(block.size(), count - done);
    VisitType(from,
              [&]<class T>(T) { CastAll<T, Wide>(in + done * sizeof(T), block.data(), size); });
    VisitType(to,
              [&]<class T>(T) { CastAll<Wide, T>(block.data(), out + done * sizeof(T), size); });
  }
}

#ifdef __x86_64__
constexpr std::int64_t kLanes = 8;

__attribute__((target("f16c,avx"))) void WidenHalves(const void* in, void* out,
                                                     std::int64_t vectors) {
  for (std::int64_t i = 0; i < vectors; ++i) {
    const __m128i halves = _mm_loadu_si128(static_cast<const __m128i*>(in) + i);
    _mm256_storeu_ps(static_cast<float*>(out) + i * kLanes, _mm256_cvtph_ps(halves));
  }
}

__attribute__((target("f16c,avx"))) void NarrowFloats(const void* in, void* out,
                                                      std::int64_t vectors) {
  for (std::int64_t i = 0; i < vectors; ++i) {
    const __m256 floats = _mm256_loadu_ps(static_cast<const float*>(in) + i * kLanes);
    _mm_storeu_si128(static_cast<__m128i*>(out) + i,
                     _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
  }
}
#endif

// How many leading elements the processor's own instructions converted.
std::int64_t ConvertByHardware([[maybe_unused]] ElementType from, [[maybe_unused]] const void* in,
                               [[maybe_unused]] ElementType to, [[maybe_unused]] void* out,
                               [[maybe_unused]] std::int64_t count) {
#ifdef __x86_64__
  const bool widens = from == ElementType::f16 && to == ElementType::f32;
  const bool narrows = from == ElementType::f32 && to == ElementType::f16;
  // Every processor with AVX2 has F16C, for which older compilers have no test.
  if ((widens || narrows) && __builtin_cpu_supports("avx2")) {
    (widens ? WidenHalves : NarrowFloats)(in, out, count / kLanes);
    return count / kLanes * kLanes;
  }
#endif
  return 0;
}

}  // namespace

void ConvertElements(ElementType from, const void* in, ElementType to, void* out,
                     std::int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(out, in, count * ElementSize(from));
    return;
  }
  const std::int64_t done = ConvertByHardware(from, in, to, out, count);
  const auto* source = static_cast<const std::byte*>(in) + done * ElementSize(from);
  auto* target = static_cast<std::byte*>(out) + done * ElementSize(to);
  count -= done;
  if (IsFloat(from) || IsFloat(to)) {
    ConvertThrough<double>(from, source, to, target, count);
  } else {
    ConvertThrough<std::int64_t>(from, source, to, target, count);
  }
  if (BitWidth(to) == 4) {
    const int sign_bit = IsSigned(to) ? 8 : 0;
    for (auto& element : std::span(target, count)) {
      element = static_cast<std::byte>(((static_cast<int>(element) & 15) ^ sign_bit) - sign_bit);
    }
  }
}

}  // namespace tonnage::graph::host
