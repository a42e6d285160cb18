#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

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
std::string_view ToString(ElementType type);
std::optional<ElementType> ParseElementType(std::string_view name);

int BitWidth(ElementType type);
bool IsFloat(ElementType type);
/// True for floats and signed integers.
bool IsSigned(ElementType type);
/// The bytes that `count` elements take.
std::uint64_t ByteSize(ElementType type, std::uint64_t count = 1);

}  // namespace tonnage
