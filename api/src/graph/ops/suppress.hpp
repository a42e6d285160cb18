#pragma once

#include "graph/op.hpp"

namespace tonnage::graph::ops {

/// Greedy non-maximum suppression. Inputs: float boxes [sets, n, 4] as opposite corners; scores
/// [lists, n], of which consecutive lists share a set; the scalar overlap, as intersection over
/// union, above which a box suppresses worse ones; and optionally a scalar that a score must
/// exceed. Gives the boxes kept, the best first, as i32 [lists, max_kept] padded with -1.
struct Suppress {
  static constexpr std::string_view kName = "Suppress";
  TensorTypes Infer(const TensorTypes& inputs) const;

  std::int64_t max_kept = 0;
};

}  // namespace tonnage::graph::ops
