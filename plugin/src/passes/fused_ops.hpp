#pragma once

#include <algorithm>

#include "graph/printer.hpp"
#include "passes/expression.hpp"

/// The ops that passes make, and no reader does.
namespace tonnage::plugin {

/// An expression of the node's inputs.
struct Map {
  static constexpr std::string_view kName = "Map";
  /// What fits in the 1,024 bytes of arguments that every device takes.
  static constexpr int kMaxBuffers = 5;
  static constexpr int kMaxScalars = 12;
  std::string Attributes() const { return expression.Print(); }
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  Expression expression;
  graph::TensorType result;
};

/// The softmax of an expression of the node's inputs, such as scores and their mask, whose value
/// would have to be stored wide.
struct MappedSoftmax {
  static constexpr std::string_view kName = "MappedSoftmax";
  std::string Attributes() const { return softmax.Attributes() + " of " + map.Attributes(); }
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {map.result}; }

  graph::ops::Softmax softmax;
  Map map;
};

/// A norm of rows that has no launch. The product that makes the rows also gives their moments:
/// [rows, length / kRun, 2] in f32, a sum and a sum of squares for each run of columns.
struct FoldedNorm {
  static constexpr std::int64_t kRun = 32;

  float epsilon = 0;
  bool centre = true;
  /// Else it is of the multiplied rows. It then only scales the sums, as the weights do the rest.
  bool is_of_residual = false;
};

/// A heavy op with an epilogue, whose operand 0 is the head's result. Its other operands are the
/// node's inputs after the head's own.
struct Fused {
  /// A partner is a residual that the same launch computes, and so no input: see JoinedProduct.
  /// The moments of a `norm` come last, and are no operand.
  enum class Role : std::uint8_t { kScalar, kColumn, kResidual, kPartner, kMoments };

  static constexpr std::string_view kName = "Fused";
  static constexpr int kMaxColumnVectors = 3;
  std::string Attributes() const {
    return Print(head) + (norm ? " with a norm" : "") + " then " + epilogue.Print();
  }
  graph::TensorTypes Infer(const graph::TensorTypes&) const {
    return moments ? graph::TensorTypes{result, *moments} : graph::TensorTypes{result};
  }

  graph::Op head;
  Expression epilogue;
  std::vector<Role> roles;
  graph::TensorType result;  ///< the head's, or a reshape of it that keeps the columns
  std::optional<FoldedNorm> norm;
  std::optional<graph::TensorType> moments;  ///< of the result's rows, as a second output
};

/// A MatMul or a Convolution whose weights, input 1, are levels of 4 or 8 bits. Input 2 is a table
/// [1, n, runs, 1 or 2], with an entry for each equal run of k. A weight is:
/// - (level - zero) * scale, if an entry is a scale;
/// - (level - whole number) * scale, if it is a scale and a whole number in f16;
/// - level * scale + shift, if it is a scale and a shift in f32, as a convolution's always is.
struct Compressed {
  static constexpr std::string_view kName = "Compressed";
  std::string Attributes() const { return Print(product); }
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  graph::Op product;
  graph::TensorType result;
  float zero = 0;
};

/// A depthwise convolution and a pointwise one, for CPUs. Inputs: the image, the weights of each,
/// and the operands of the first one's epilogue.
struct Separable {
  static constexpr std::string_view kName = "Separable";
  static constexpr std::int64_t kMostChannels = 1024;
  std::string Attributes() const { return Print(depthwise); }
  graph::TensorTypes Infer(const graph::TensorTypes&) const { return {result}; }

  graph::Op depthwise;  ///< a Convolution, which may be Fused
  graph::TensorType result;
};

inline bool ReadsResidual(const graph::Op& op) {
  const auto* fused = op.As<Fused>();
  return fused && std::ranges::count(fused->roles, Fused::Role::kResidual) > 0;
}

/// The op that decides a node's kernel, inside any Fused and Compressed.
inline const graph::Op& HeadOf(const graph::Op& op) {
  if (const auto* fused = op.As<Fused>()) return HeadOf(fused->head);
  const auto* compressed = op.As<Compressed>();
  return compressed ? compressed->product : op;
}

}  // namespace tonnage::plugin
