#pragma once

#include "graph/constant.hpp"

namespace tonnage::plugin {

using graph::Axes;

inline std::int64_t CeilDiv(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
inline std::int64_t RoundUp(std::int64_t a, std::int64_t b) { return CeilDiv(a, b) * b; }

Axes IdentityOrder(int rank);
Axes Inverse(const Axes& order);
/// The order that moves one axis to the end: with axis 1, channels-last.
Axes OrderWithLast(int rank, int axis);
Shape Permute(const Shape& values, const Axes& order);
Shape DenseStrides(const Shape& shape);

/// A strided view of device memory that is yet to be placed. Strides and offset count elements.
struct Tensor {
  static Tensor Of(const graph::Constant& constant, bool varying = false);

  int Rank() const { return static_cast<int>(shape.size()); }
  std::int64_t Count() const { return ElementCount(shape); }
  bool IsDense() const;
  /// Whether the last axis is contiguous and every row starts at a multiple of `elements`.
  bool RowsAlignTo(std::int64_t elements) const;
  /// The axes from the largest stride to the smallest.
  Axes MemoryOrder() const;

  Tensor Permuted(const Axes& order) const;
  Tensor Narrowed(int axis, std::int64_t start, std::int64_t count) const;
  Tensor BroadcastTo(const Shape& target) const;
  /// Nothing if it would take a copy, which it never does for a dense tensor.
  std::optional<Tensor> Reshaped(const Shape& target) const;

  ElementType type = ElementType::f32;
  Shape shape, strides;
  std::int64_t offset = 0;

  /// What is viewed: a storage of the stage, or else a constant.
  int storage = -1;
  std::optional<graph::Constant> constant;
  bool varying = false;
};

inline bool IsScalarConstant(const Tensor& tensor) {
  return tensor.constant && tensor.constant->type().Count() == 1;
}

}  // namespace tonnage::plugin
