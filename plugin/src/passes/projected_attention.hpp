#pragma once

#include "graph/ops/attention.hpp"
#include "passes/fused_ops.hpp"

namespace tonnage::plugin {

/// Self-attention over short sequences, with the product that makes its queries, keys and values.
/// Those never leave the compute unit. Inputs: the product's, and then the mask.
struct ProjectedAttention {
  static constexpr std::string_view kName = "ProjectedAttention";
  /// A tile has so many rows, and so many columns of each of the three.
  static constexpr std::int64_t kTileRows = 128, kTileColumns = 64;
  static constexpr std::int64_t kLocalMemory = 209 << 10;

  std::string Attributes() const { return Print(product) + ", " + attention.Attributes(); }
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  /// Of a tile, that one sequence takes.
  std::int64_t Places() const {
    return result.shape[2] > kTileRows / 2 ? kTileRows : kTileRows / 2;
  }
  std::int64_t Tiles() const;

  graph::Op product;  ///< a MatMul with a matrix, which may be Fused but has no residual
  graph::ops::Attention attention;
  std::array<std::int64_t, 3> first_columns = {};  ///< of the queries, keys and values
  bool is_token_major = false;                     ///< the product's rows are [token, sequence]
  graph::TensorType result;
};

}  // namespace tonnage::plugin
