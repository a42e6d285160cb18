#pragma once

#include "passes/graph_index.hpp"

namespace tonnage::plugin {

/// A product with one constant matrix, which may be Compressed, and the bias that follows it, if
/// any.
struct Projection {
  const Node* product = nullptr;
  std::optional<ValueId> bias;
  ValueId result = -1;
};

std::optional<Projection> MatchProjection(const GraphIndex& index, ValueId result);

}  // namespace tonnage::plugin
