#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "graph/op.hpp"

namespace tonnage::graph::host {

using Dims = std::array<std::int64_t, kMaxRank>;

/// A rectangular part of a tensor. It is never empty.
struct Box {
  static Box Whole(const Shape& shape);

  std::int64_t Count() const;
  /// In bytes, for row-major elements of `size` bytes that fill the box.
  Dims DenseStrides(std::int64_t size) const;

  int rank = 0;
  Dims start{}, extent{};
};

/// The bytes from an origin to `position`.
std::int64_t OffsetOf(const Dims& position, const Dims& strides);

/// Cuts the row-major positions [first, end) of a tensor into boxes of at most `limit` elements,
/// each of which is a run of positions, and visits them in order.
void ForEachBox(const Shape& shape, std::int64_t first, std::int64_t end, std::int64_t limit,
                const std::function<void(const Box&)>& visit);

/// Visits the row-major position in the tensor at which each innermost row of the box starts.
void ForEachRow(const Shape& shape, const Box& box, const std::function<void(std::int64_t)>& visit);

/// Copies a box's worth of elements of `size` bytes. Strides are in bytes, and need no alignment.
void CopyStrided(const Box& box, std::int64_t size, const std::byte* in, const Dims& in_strides,
                 std::byte* out, const Dims& out_strides);

}  // namespace tonnage::graph::host
