#pragma once

#include "graph/decompose/window.hpp"

/// Ops that treat each tap of a sliding window on its own.
namespace tonnage::graph {

/// Where each tap of each window lies on one spatial axis: [kernel, windows] as i64.
Value TapPositions(Builder& builder, const ops::Window& window, int axis, std::int64_t kernel,
                   std::int64_t windows);

struct Deformation {
  Value offsets;  ///< [n, groups * taps * 2, output...], the row's before the column's
  Value mask;     ///< [n, groups * taps, output...]; may be absent
  std::int64_t groups = 1;
  /// Whether a tap just outside the image blends with zeros. If not, it is zero before the first
  /// pixel, and the last pixel's value within one pixel after that.
  bool blends_at_edges = true;
};

/// A convolution over two spatial axes whose taps are moved by offsets.
Value ConvolveDeformed(Value x, Value weights, const Deformation& deformation,
                       const WindowSpec& spec, std::int64_t groups);

/// Adds each element of [n, c * taps, windows] to the pixel of [n, c, extents...] that it is from.
Value ColumnsToImage(Value columns, const Shape& extents, const Shape& kernel,
                     const WindowSpec& spec);

}  // namespace tonnage::graph
