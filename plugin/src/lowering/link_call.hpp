#pragma once

#include "lowering/tensor.hpp"

namespace tonnage::plugin {

/// The runs of loads that a worker may take in turn, in a link that is still small.
inline constexpr std::int64_t kMostRepeats = 4;

/// How a launch would run as a link of a chain, on the same tensors in the same order.
struct LinkCall {
  std::string_view kind;                ///< as kernels/chain/chain.cl spells it: "PRODUCT"
  std::vector<std::string_view> files;  ///< that the kind needs
  std::string defines;                  ///< the same for all links of a kind in one stage
  std::string label;

  std::int64_t pieces = 0;
  bool is_small = false;  ///< enough for its launch to cost more than a chain's slower code
  Shape values;           ///< they fit ints if it is small

  std::string epilogue;  ///< statements that return a `real`; empty for a kind that has none
  int columns = 0;
  std::int64_t columns_stride = 0;
  bool has_residual = false;
};

}  // namespace tonnage::plugin
