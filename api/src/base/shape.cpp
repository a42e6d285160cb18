#include "tonnage/shape.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "tonnage/error.hpp"

namespace tonnage {
namespace {

// Leaves room to count bytes, and to add many tensors up, in 64 bits.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 44;

std::string_view Trim(std::string_view text, std::string_view characters) {
  const auto first = text.find_first_not_of(characters);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(characters) - first + 1);
}

bool ParseExtent(std::string_view text, std::int64_t& extent) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
  return error == std::errc() && end == text.data() + text.size() && extent >= 0;
}

bool ParseDimension(std::string_view text, Dimension& dimension) {
  if (text == "?" || text == "-1") return true;
  const auto dots = text.find("..");
  if (dots == std::string_view::npos) {
    return ParseExtent(text, dimension.min) && ParseExtent(text, dimension.max);
  }
  const auto lower = Trim(text.substr(0, dots), " ");
  const auto upper = Trim(text.substr(dots + 2), " ");
  return (lower.empty() || ParseExtent(lower, dimension.min)) &&
         (upper.empty() || upper == "?" || upper == "-1" || ParseExtent(upper, dimension.max)) &&
         dimension.min <= dimension.max;
}

std::string Spell(std::int64_t extent) { return std::to_string(extent); }

std::string Spell(const Dimension& dimension) {
  if (dimension.IsStatic()) return Spell(dimension.min);
  if (dimension == Dimension()) return "?";
  return (dimension.min ? Spell(dimension.min) : "") + ".." +
         (dimension.IsBounded() ? Spell(dimension.max) : "");
}

template <class Extents>
std::string SpellAll(const Extents& extents) {
  std::string text = "[";
  for (const auto& extent : extents) text += (text.size() > 1 ? "," : "") + Spell(extent);
  return text + "]";
}

}  // namespace

std::int64_t ElementCount(const Shape& shape) {
  // Zeros are set aside so that the strides of an empty tensor cannot overflow either.
  std::int64_t count = 1;
  bool empty = false;
  for (const auto extent : shape) {
    if (extent < 0) {
      throw InvalidArgument(fmt::format("The shape {} has a negative extent", ToString(shape)));
    }
    empty = empty || extent == 0;
    if (extent && (__builtin_mul_overflow(count, extent, &count) || count > kMaxElements)) {
      throw InvalidArgument(
          fmt::format("The shape {} is too large: the limit is 2^44 elements", ToString(shape)));
    }
  }
  return empty ? 0 : count;
}

bool IsStatic(const PartialShape& shape) {
  return std::ranges::all_of(shape, &Dimension::IsStatic);
}

bool Admits(const PartialShape& bounds, const Shape& shape) {
  return std::ranges::equal(bounds, shape, &Dimension::Admits);
}

PartialShape ToPartialShape(const Shape& shape) { return {shape.begin(), shape.end()}; }

Shape ToShape(const PartialShape& shape) {
  if (!IsStatic(shape)) {
    throw InvalidArgument(
        fmt::format("The shape {} is dynamic: give every extent a value", ToString(shape)));
  }
  Shape extents;
  for (const auto& dimension : shape) extents.push_back(dimension.min);
  return extents;
}

PartialShape ParsePartialShape(std::string_view text) {
  PartialShape shape;
  const std::string_view list = Trim(text, " \t[]");
  for (std::size_t start = 0; !list.empty() && start <= list.size();) {
    const auto comma = std::min(list.find(',', start), list.size());
    if (!ParseDimension(Trim(list.substr(start, comma - start), " \t"), shape.emplace_back())) {
      throw InvalidArgument(fmt::format(
          "'{}' is not a shape: write extents such as 1,3,224,224, with ? or 1..8 for dynamic ones",
          text));
    }
    start = comma + 1;
  }
  return shape;
}

std::string ToString(const Shape& shape) { return SpellAll(shape); }

std::string ToString(const PartialShape& shape) { return SpellAll(shape); }

}  // namespace tonnage
