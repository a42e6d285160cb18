#pragma once

#include <unordered_map>

#include "plan/tiles/course.hpp"

namespace tonnage::plugin::tiles {

using graph::Interval;

/// What the tiles at one place along one axis hold and do.
struct Stripe {
  std::unordered_map<ValueId, Interval> held;   ///< of each value that has a track
  std::unordered_map<ValueId, Interval> owned;  ///< of each anchor: what no other stripe gives
  std::vector<graph::Footprint> footprints;     ///< by node of the region
  Shape offsets;                                ///< of those footprints that have one
  Shape signature;                              ///< stripes with equal ones make equal graphs
};

/// A course that can divide a region. Steps count the positions of its finest tensor there.
struct RegionAxis {
  /// A tensor that the tiles share out among them: a sink, or what statistics are gathered of.
  struct Anchor {
    ValueId value;
    std::int64_t extent;
    double ratio;  ///< its positions for each one of a step
  };

  double RatioOf(ValueId value) const { return course->scales[value] / finest_scale; }
  std::int64_t Count(std::int64_t step) const;
  /// The shortest step that gives at most so many tiles.
  std::int64_t StepFor(std::int64_t count) const;

  const Course* course = nullptr;
  double finest_scale = 0;
  std::vector<Anchor> anchors;
  std::int64_t extent = 0;
  /// Tiles that are a multiple of this apart meet every stride alike.
  std::int64_t period = 1;
  /// Whether every position is computed apart and alike, as the rows of a batch are.
  bool is_uniform = true;
};

/// A run of nodes that goes through a tile together.
struct Region {
  /// Of the nodes from `first` up to `stop`.
  Region(const WholeGraph& whole_graph, std::span<const Course> courses, int first, int stop);

  const Node& NodeAt(std::size_t i) const { return whole->NodeAt(nodes[i]); }
  const Link& LinkAt(const RegionAxis& axis, std::size_t i) const {
    return axis.course->links[nodes[i]];
  }
  /// Works back from the share of tile `index`, to all that it takes.
  Stripe StripeAt(const RegionAxis& axis, std::int64_t step, std::int64_t index) const;

  const WholeGraph* whole;
  int begin, end;
  std::vector<int> nodes;  ///< their positions; with earlier reshapes, and without tables
  std::vector<ValueId> sources, sinks;
  std::vector<ValueId> values;  ///< the sources, and what the nodes make
  std::vector<RegionAxis> axes;
};

/// A step for each axis of a region.
using Grid = Shape;

}  // namespace tonnage::plugin::tiles
