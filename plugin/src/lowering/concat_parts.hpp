#pragma once

#include <unordered_map>

#include "graph/graph.hpp"
#include "passes/precision.hpp"

namespace tonnage::plugin {

struct ConcatPart {
  graph::ValueId whole = -1;
  std::int64_t first_channel = 0;
};

/// The results of convolutions that can be written straight into a concatenation of channels,
/// and the concatenations of those that can lie within a further one.
std::unordered_map<graph::ValueId, ConcatPart> FindConcatParts(const graph::Graph& graph,
                                                               const Holdings& holdings);

}  // namespace tonnage::plugin
