#pragma once

#include "passes/graph_index.hpp"
#include "passes/precision_rule.hpp"

/// The backward half of the analysis in precision.hpp.
namespace tonnage::plugin {

/// What becomes of a value. Each but the last is true if it holds along any one path.
struct Needs {
  bool multiplied = false;  ///< it feeds a product, and so is an activation of the network
  bool precise = false;     ///< see Use::kPrecise
  bool locates = false;     ///< see Use::kLocating, which is precise too
  bool summed = false;      ///< see Use::kSummed
  bool leaks = false;       ///< its errors reach an output or a comparison, with no product between
  bool shown = false;       ///< an output holds these very numbers
  bool scaled_down = false;  ///< all readers multiply it by a number below 1, perhaps after a bias
};

/// By value.
std::vector<Needs> FindNeeds(const GraphIndex& index);

PrecisionRule RuleOf(const graph::Op& op);

/// Elementwise functions, by what they do to the range and the errors of their operands.
enum class Behaviour : std::uint8_t {
  kTame,        ///< one operand, whose magnitude it does not raise
  kConversion,  ///< the model's own, which is honoured
  kSum,
  kScale,        ///< a product or a quotient
  kChoice,       ///< gives one of its operands
  kSquashing,    ///< gives small numbers of any
  kPeriodic,     ///< the same, but of every digit of its operand
  kStretching,   ///< spreads numbers over many more powers of two
  kCompressing,  ///< the reverse, so that the smallest operands matter as much as the largest
  kCounting,     ///< jumps at whole numbers
  kTest,
};

Behaviour BehaviourOf(Function function);

inline bool IsSquare(const Node& node) {
  return FunctionOf(node) == Function::kMul && node.inputs[0] == node.inputs[1];
}

}  // namespace tonnage::plugin
