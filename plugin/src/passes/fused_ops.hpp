#pragma once

#include "lowering/expression.hpp"

/// The ops that passes make, and no reader does.
namespace tonnage::plugin {

/// An expression of the node's inputs.
struct Map {
  static constexpr std::string_view kName = "Map";
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  Expression expression;
  graph::TensorType result;
};

/// A heavy op with an epilogue, whose operand 0 is the head's result. Its other operands are the
/// node's inputs after the head's own.
struct Fused {
  enum class Role : std::uint8_t { kScalar, kColumn, kResidual };

  static constexpr std::string_view kName = "Fused";
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  graph::Op head;
  Expression epilogue;
  std::vector<Role> roles;
  graph::TensorType result;  ///< the head's, or a reshape of it that keeps the columns
};

/// A product with weights of 4 or 8 bits. Inputs: [..., k], the levels [n, k], and the scales and
/// the shifts, [n, runs], for equal runs along k.
struct CompressedMatMul {
  static constexpr std::string_view kName = "CompressedMatMul";

  graph::TensorTypes Infer(const graph::TensorTypes& inputs) const {
    graph::TensorType result = inputs[0];
    result.shape.back() = inputs[1].shape.front();
    return {result};
  }
};

/// Inputs: queries, keys and values as [batch, heads, tokens, size], and an optional additive mask.
struct Attention {
  static constexpr std::string_view kName = "Attention";
  static constexpr std::int64_t kMaxHeadSize = 256;

  graph::TensorTypes Infer(const graph::TensorTypes& inputs) const {
    graph::TensorType result = inputs[0];
    result.shape.back() = inputs[2].shape.back();
    return {result};
  }

  float scale = 1;
};

}  // namespace tonnage::plugin
