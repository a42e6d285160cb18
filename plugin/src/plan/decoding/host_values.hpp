#pragma once

#include "graph/graph.hpp"

namespace tonnage::plugin {

/// By value of a graph, its contents if the host can work them out.
using HostValues = std::vector<std::optional<graph::Constant>>;

/// Follows a graph from its constants and the inputs in `known`, for an analysis of masks and
/// positions. It computes only what `wanted` marks. Most results are recipes, and cost nothing
/// until they are read.
HostValues EvaluateOnHost(const graph::Graph& graph, HostValues known,
                          const std::vector<bool>& wanted);

}  // namespace tonnage::plugin
