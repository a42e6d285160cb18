#pragma once

#include "passes/graph_index.hpp"

/// Comparing graphs of one model at different lengths.
namespace tonnage::plugin {

/// The first node of `a` at which `b` has another op or reads other values, or null. Where there is
/// none, `counterparts` has b's value for each of a's.
const Node* FirstDifference(const graph::Graph& a, const graph::Graph& b,
                            std::vector<ValueId>& counterparts);

/// Whether the node treats the positions along this axis of one input alike and apart, so that
/// those of any first stretch give the results that they would give alone.
bool KeepsApart(const graph::Graph& graph, const Node& node, int input, int axis);

}  // namespace tonnage::plugin
