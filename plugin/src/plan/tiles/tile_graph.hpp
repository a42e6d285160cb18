#pragma once

#include "plan/tiles/region.hpp"

namespace tonnage::plugin::tiles {

/// Where a tile lies along one of the axes that divide its region.
struct Position {
  const RegionAxis* axis;
  const Stripe* stripe;
};

/// The graph of one tile. Its inputs are parts of the region's sources, and then the offsets if
/// there are any. Its outputs are its shares of the sinks, or its part of their statistics.
graph::Graph TileGraph(const Region& region, const std::vector<Position>& positions);

/// The order of axes in which a source or a sink is kept. Between regions, channels are last.
graph::Axes StoredOrder(const WholeGraph& whole, ValueId value);

}  // namespace tonnage::plugin::tiles
