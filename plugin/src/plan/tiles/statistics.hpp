#pragma once

#include "graph/functions.hpp"

/// Statistics of a whole image, which are gathered from its tiles.
namespace tonnage::plugin::tiles {

/// Says each norm, softmax and pool of a whole image as reductions and elementwise ops. One of
/// those reductions is no core op, and only StatisticsOf can emit it.
graph::Graph ExposeStatistics(graph::Graph graph);

/// Whether the op reduces that axis of its input, and can be put together from parts.
bool GathersAlong(const graph::Op& op, const graph::TensorType& input, int axis);

/// The outputs of such an op for `x`, or nothing if it is not one.
std::vector<graph::Value> StatisticsOf(const graph::Op& op, graph::Value x);

/// The same for one tile, in the type in which PartType says that they wait to be merged.
std::vector<graph::Value> PartialStatistics(const graph::Op& op, graph::Value x);
ElementType PartType(ElementType type);

/// Merges the parts of each output, which lie along axis 0. `shares` has the fraction of the
/// elements that went into each.
std::vector<graph::Value> MergeStatistics(const graph::Op& op,
                                          const std::vector<graph::Value>& parts,
                                          const std::vector<double>& shares);

}  // namespace tonnage::plugin::tiles
