#include "tonnage/element_type.hpp"

#include <array>

namespace tonnage {
namespace {

struct Traits {
  std::string_view name;
  int bits;
  bool is_signed;
};

constexpr std::array<Traits, 15> kTraits = {{
    {"boolean", 8, false},
    {"i4", 4, true},
    {"u4", 4, false},
    {"i8", 8, true},
    {"u8", 8, false},
    {"i16", 16, true},
    {"u16", 16, false},
    {"i32", 32, true},
    {"u32", 32, false},
    {"i64", 64, true},
    {"u64", 64, false},
    {"f16", 16, true},
    {"bf16", 16, true},
    {"f32", 32, true},
    {"f64", 64, true},
}};

const Traits& TraitsOf(ElementType type) { return kTraits.at(static_cast<std::size_t>(type)); }

}  // namespace

std::string_view ToString(ElementType type) { return TraitsOf(type).name; }

std::optional<ElementType> ParseElementType(std::string_view name) {
  for (std::size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

int BitWidth(ElementType type) { return TraitsOf(type).bits; }

bool IsFloat(ElementType type) { return type >= ElementType::f16; }

bool IsSigned(ElementType type) { return TraitsOf(type).is_signed; }

std::uint64_t ByteSize(ElementType type, std::uint64_t count) {
  const int bits = BitWidth(type);
  return bits == 4 ? (count + 1) / 2 : count * (bits / 8);
}

}  // namespace tonnage
