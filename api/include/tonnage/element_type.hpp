#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tonnage/export.hpp"

namespace tonnage {

/// A boolean takes one byte. i4 and u4 are for weights: two to a byte, the low nibble first.
enum class ElementType : std::uint8_t {
  boolean,
  i4,
  u4,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64
};

/// OpenVINO's spelling: "f32", "i64", "boolean".
TONNAGE_API std::string_view ToString(ElementType type);
TONNAGE_API std::optional<ElementType> ParseElementType(std::string_view name);

TONNAGE_API int BitWidth(ElementType type);
TONNAGE_API bool IsFloat(ElementType type);
/// True for floats and signed integers.
TONNAGE_API bool IsSigned(ElementType type);
/// The bytes that `count` elements take.
TONNAGE_API std::uint64_t ByteSize(ElementType type, std::uint64_t count = 1);

}  // namespace tonnage
