#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tonnage/export.hpp"

namespace tonnage {

/// The extents of a tensor, outermost first. An empty one is a scalar's.
using Shape = std::vector<std::int64_t>;

/// An extent that may be unknown until inference, within inclusive bounds.
struct Dimension {
  static constexpr std::int64_t kUnbounded = INT64_MAX;

  Dimension() = default;
  /// A fixed extent, or any extent for -1.
  Dimension(std::int64_t extent)
      : min(extent == -1 ? 0 : extent), max(extent == -1 ? kUnbounded : extent) {}
  Dimension(std::int64_t lower, std::int64_t upper)
      : min(lower), max(upper == -1 ? kUnbounded : upper) {}

  bool IsStatic() const { return min == max; }
  bool IsBounded() const { return max != kUnbounded; }
  bool Admits(std::int64_t extent) const { return min <= extent && extent <= max; }
  bool operator==(const Dimension&) const = default;

  std::int64_t min = 0;
  std::int64_t max = kUnbounded;
};

using PartialShape = std::vector<Dimension>;

/// Throws InvalidArgument for a negative extent or a count that no machine could hold.
TONNAGE_API std::int64_t ElementCount(const Shape& shape);

TONNAGE_API bool IsStatic(const PartialShape& shape);
TONNAGE_API bool Admits(const PartialShape& bounds, const Shape& shape);
TONNAGE_API PartialShape ToPartialShape(const Shape& shape);
/// Throws InvalidArgument unless every extent is fixed.
TONNAGE_API Shape ToShape(const PartialShape& shape);

/// Reads "1,3,224,224", with or without brackets. An extent may be "?", "-1", "1..8", "..8" or
/// "2..". Throws InvalidArgument.
TONNAGE_API PartialShape ParsePartialShape(std::string_view text);
TONNAGE_API std::string ToString(const Shape& shape);
TONNAGE_API std::string ToString(const PartialShape& shape);

}  // namespace tonnage
