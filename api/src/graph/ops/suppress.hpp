#pragma once

#include "graph/op.hpp"

namespace tonnage::graph::ops {

/// Greedy non-maximum suppression. Inputs: float boxes [lists, n, 4] as opposite corners, the best
/// first; booleans [lists, n] for those that take part; and the scalar overlap, as intersection
/// over union, above which a box suppresses later ones. Gives the places of those kept, as i32
/// [lists, max_kept] padded with -1.
struct Suppress {
  static constexpr std::string_view kName = "Suppress";
  TensorTypes Infer(const TensorTypes& inputs) const;

  std::int64_t max_kept = 0;
};

}  // namespace tonnage::graph::ops
