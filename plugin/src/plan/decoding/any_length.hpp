#pragma once

#include "passes/rewriter.hpp"

namespace tonnage::plugin {

/// A detached graph, traced with so many tokens in its caches.
struct GraphAtLength {
  graph::Graph graph;
  std::int64_t past = 0;
};

/// Makes one graph for every length of the past from traces at several, the longest first.
///
/// The result has the shapes of the longest. Of an axis that grows with the past, only the first
/// entries then mean anything, so no op may mix the others into them. A number that follows the
/// past must do so along a straight line, and is computed from `past`, an i32 input of the longest
/// graph whose first element is the length. Throws Unsupported, naming the layer, where that cannot
/// be done.
///
/// `attach` gives the result of each DetachedAttention, from its inputs in the new graph.
graph::Graph ForAnyLength(
    const std::vector<GraphAtLength>& traces, ValueId past,
    const std::function<Value(Rewriter&, const Node&, const std::vector<Value>&)>& attach);

}  // namespace tonnage::plugin
