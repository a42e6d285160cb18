#pragma once

#include "plan/tiles/tile_graph.hpp"
#include "plan/tiling.hpp"

namespace tonnage::plugin::tiles {

/// One axis of a region, cut into stripes. Those in the middle are usually all alike.
struct Division {
  const RegionAxis* axis = nullptr;
  std::int64_t step = 0;
  std::vector<Stripe> variants;
  Pass::Axis strips;  ///< with boxes for the region's sources, and then its sinks
};

/// For each axis that has more than one tile on this grid.
std::vector<Division> Divide(const Region& region, const Grid& grid);

/// Whether a sink holds statistics that are gathered along the axis.
bool IsGathered(const Region& region, const RegionAxis& axis, ValueId sink);

}  // namespace tonnage::plugin::tiles
