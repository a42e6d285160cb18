#pragma once

#include <climits>
#include <functional>

#include "graph/op.hpp"

/// How an op tells the analysis of precision.hpp what it needs and gives.
namespace tonnage::plugin {

/// What an op does with the numbers of an input.
enum class Use : std::uint8_t {
  kMultiplied,  ///< rounds them to the inference precision, however they are stored
  kMoved,       ///< puts them into its result as they are
  kBlended,     ///< passes their errors on to its result
  kSummed,      ///< the same, by adding many up
  kAbsorbed,    ///< is content with their relative precision, whatever its result is used for
  kPrecise,     ///< takes them as divisors or exponents, and so needs every digit
  kLocating,    ///< the same, as coordinates, angles or indices
};

/// What an op's first output can be stored in.
enum class Yield : std::uint8_t {
  kDeclared,       ///< only the type that the graph declares
  kProduct,        ///< the inference precision
  kLookup,         ///< the same if it reads a large constant table, and otherwise as kSame
  kSame,           ///< whatever holds its data, whose range it keeps
  kTotal,          ///< the declared type, or f32 for a sum of squares
  kNormalised,     ///< the inference precision, whatever the range of its data
  kProbabilities,  ///< the same, unless the small ones matter
};

/// An op with no rule has this default, which keeps it out of 16 bits.
struct PrecisionRule {
  static constexpr int kAllInputs = INT_MAX;

  Yield yield = Yield::kDeclared;
  Use data = Use::kLocating;
  int data_inputs = 1;  ///< the inputs after these are Use::kLocating
};

void RegisterPrecisionRule(std::string_view op_name,
                           std::function<PrecisionRule(const graph::Op&)> rule);

/// Stands beside an op's lowering: `const Rounds<Pad> kPadRule({Yield::kSame, Use::kMoved, 2});`
template <class T>
struct Rounds {
  explicit Rounds(PrecisionRule rule) {
    RegisterPrecisionRule(T::kName, [rule](const graph::Op&) { return rule; });
  }
  explicit Rounds(PrecisionRule (*rule)(const T&)) {
    RegisterPrecisionRule(T::kName, [rule](const graph::Op& op) { return rule(*op.As<T>()); });
  }
};

}  // namespace tonnage::plugin
