#pragma once

#include "passes/fused_ops.hpp"

/// The ops that passes make around matrices.
namespace tonnage::plugin {

/// A Gather of rows. Inputs: the table [n, k] and the indices; for levels, a table as Compressed's.
struct Lookup {
  static constexpr std::string_view kName = "Lookup";
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  graph::TensorType result;
  float zero = 0;
  bool is_tied = true;  ///< a product reads the rows too, so they are packed as it needs them
};

/// A MatMul of few rows, with the norm of its input, or with a partner: another product of that
/// input, which is its residual. Inputs: the rows, then the other inputs of each part.
struct JoinedProduct {
  /// The op of a node that was joined, which may be Fused and Compressed.
  struct Part {
    graph::Op op;
    int first_input = 1;  ///< where that node's inputs from 1 on are
  };

  static constexpr std::string_view kName = "JoinedProduct";
  std::string Attributes() const {
    return (norm ? Print(norm->op) + ", " : "") + (partner ? Print(partner->op) + ", " : "") +
           Print(product.op);
  }
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  graph::TensorType result;
  Part product;
  std::optional<Part> partner, norm;
};

/// Null unless the op is Compressed, with an epilogue or without.
inline const Compressed* CompressionOf(const graph::Op& op) {
  const auto* fused = op.As<Fused>();
  return (fused ? fused->head : op).As<Compressed>();
}

}  // namespace tonnage::plugin
