#pragma once

#include "passes/fused_ops.hpp"

namespace tonnage::plugin {

/// The extents of a DepthwiseBlock that decide its local memory. They do not depend on the image.
struct BlockShape {
  static constexpr std::int64_t kSlab = 16;   ///< the channels that a warp takes at a time
  static constexpr std::int64_t kPanel = 32;  ///< of the projection's columns
  static constexpr std::int64_t kFewestLines = 2;
  static constexpr std::int64_t kMostTaps = 5, kMostStride = 2;  ///< along an axis

  std::int64_t Slabs() const;
  std::int64_t Steps() const;  ///< of 16 input channels
  std::int64_t InputLines(std::int64_t lines) const { return (lines - 1) * stride + kernel_h; }
  std::int64_t SlabBytes() const;  ///< its weights, for all three convolutions
  std::int64_t InputBytes(std::int64_t lines) const;
  /// For a work-group with so many tiles of `lines` at once, and so many of the slabs.
  std::int64_t LocalBytes(std::int64_t lines, std::int64_t tiles, std::int64_t slabs) const;

  std::int64_t channels = 0;  ///< of the input
  std::int64_t expanded = 0;  ///< of the depthwise convolution
  std::int64_t n = 0;         ///< of the projection, or 0
  std::int64_t kernel_h = 0, kernel_w = 0, stride = 1;
  bool expands = false;
};

/// A depthwise convolution with the pointwise one before it, the one after it, or both. What passes
/// between them stays on the compute unit. Inputs: the image, and then for each part its weights
/// and the operands of its epilogue.
struct DepthwiseBlock {
  static constexpr std::string_view kName = "DepthwiseBlock";
  std::string Attributes() const;
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  /// Convolutions, which may be Fused. Only the projection may have a residual.
  std::optional<graph::Op> expansion;
  graph::Op depthwise;
  std::optional<graph::Op> projection;
  BlockShape shape;
  graph::TensorType result;
};

}  // namespace tonnage::plugin
