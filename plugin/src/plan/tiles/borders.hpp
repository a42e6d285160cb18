#pragma once

#include "plan/tiles/region_cost.hpp"

namespace tonnage::plugin::tiles {

/// Where regions start, as positions of nodes in order, and then where the last one ends.
using Borders = std::vector<int>;

/// Chooses the regions of a graph, by the model of their cost. A region must end at statistics of
/// the whole image, and around what cannot be tiled. It may also end where its halo has grown so
/// wide that a stay on the host costs less than computing the halo again.
class BorderFinder {
 public:
  struct Choice {
    Borders borders;
    double seconds = 0;
  };

  BorderFinder(const WholeGraph& whole, std::span<const Course> courses);

  /// Every place at which a region may end.
  const Borders& All() const { return all_; }
  /// Nothing if no regions seem to fit in `bytes`.
  std::optional<Choice> FastestWithin(double bytes, const Machine& machine) const;
  /// What the graph would take if it were not tiled.
  double WholeSeconds(const Machine& machine) const;

 private:
  std::optional<Choice> FastestAmong(const Borders& places, double bytes,
                                     const Machine& machine) const;
  /// The bytes that would wait on the host at a border.
  std::uint64_t BytesAcross(int border) const;

  const WholeGraph& whole_;
  const std::span<const Course> courses_;
  Borders all_;
  Borders forced_;  // those at statistics, and around what cannot be tiled
};

}  // namespace tonnage::plugin::tiles
