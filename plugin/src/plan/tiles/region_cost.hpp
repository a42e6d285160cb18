#pragma once

#include "plan/plan_time.hpp"
#include "plan/tiles/region.hpp"

namespace tonnage::plugin::tiles {

/// What the model of a region's cost needs to know of the device and the settings.
struct Machine {
  Rates rates;
  bool is_half = false;  ///< whether floats take 16 bits between layers
  int buffers = 1;       ///< as StageNode::tile_buffers
};

/// Guesses what a region takes on a grid, without compiling it. That only guides the search: what
/// a plan holds is read from its stages.
class RegionCost {
 public:
  struct Cost {
    double bytes = 0;
    double seconds = 0;
  };

  RegionCost(const Region& region, const Machine& machine);

  Cost Of(const Grid& grid) const;
  /// The grid of one tile.
  Grid Whole() const;
  /// The grid that needs the least memory.
  Grid Smallest() const;
  /// Nothing if no grid is within `bytes`.
  std::optional<Grid> FastestWithin(double bytes) const;

 private:
  /// Of a value along one axis, in its own positions. The extent is 0 if it has no track.
  struct Span {
    double extent = 0, ratio = 0, halo = 0;
  };

  struct Value {
    std::vector<Span> spans;
    double bytes = 0;
    double seconds = 0;        ///< to compute it once
    bool is_moved = false;     ///< to or from the host
    double merged_bytes = 0;   ///< for each part, if it is a statistic
    int first = 0, last = -1;  ///< the nodes between which it has memory of its own
  };

  void AddNode(std::size_t i, const std::unordered_map<ValueId, int>& places,
               std::vector<int>& owners);
  /// The next shorter step along an axis, if there is one.
  std::optional<Grid> Finer(Grid grid, std::size_t axis) const;
  Grid Coarser(Grid grid, std::size_t axis) const;
  /// Divides the axis that frees the most memory for the time that it adds, until `bytes` suffice
  /// or nothing frees any.
  Grid Refined(double bytes) const;

  const Region& region_;
  const Machine machine_;
  std::vector<Value> values_;
  Grid least_;
  double launches_ = 0;
};

}  // namespace tonnage::plugin::tiles
