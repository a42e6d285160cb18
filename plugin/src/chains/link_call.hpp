#pragma once

#include <cstring>

#include "chains/chain.hpp"
#include "lowering/epilogue.hpp"

namespace tonnage::plugin {

/// The runs of loads that a worker may take in turn, in a link that is still small.
inline constexpr std::int64_t kMostRepeats = 4;

/// The one 16-bit type that a stage's chains read and write.
inline ElementType ChainHalf(const CompileOptions& options) {
  return options.precision == ElementType::bf16 ? ElementType::bf16 : ElementType::f16;
}

/// How a launch would run as a link of a chain, on the same tensors in the same order.
struct LinkCall {
  /// `given` is the struct of chain_arguments.h that the kind reads.
  template <class Values>
  LinkCall& With(const Values& given) {
    static_assert(sizeof given <= sizeof values.values && std::is_trivially_copyable_v<Values>);
    std::memcpy(values.values, &given, sizeof given);
    return *this;
  }

  /// For the link of a launch whose epilogue was given the same `column_multiple`.
  LinkCall& Then(const Epilogue& fused, std::int64_t column_multiple) {
    epilogue = "EPILOGUE_OPERANDS " + fused.code;
    values.columns = static_cast<std::uint8_t>(fused.columns.size());
    values.has_residual = fused.residual.has_value();
    if (values.columns)
      values.columns_stride = RoundUp(fused.columns[0].type().Count(), column_multiple);
    return *this;
  }

  std::string_view kind;                ///< as kernels/chain.cl spells it: "PRODUCT"
  std::vector<std::string_view> files;  ///< that the kind needs
  std::string defines;                  ///< the same for all links of a kind in one stage
  std::string label;

  std::int64_t pieces = 0;
  bool is_small = false;  ///< enough for its launch to cost more than a chain's slower code
  shared::LinkValues values = {};  ///< but for its kind and its epilogue
  std::string epilogue;  ///< statements that return a `real`; empty for a kind that has none
};

}  // namespace tonnage::plugin
