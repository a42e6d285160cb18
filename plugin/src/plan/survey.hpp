#pragma once

#include "plan/shape_space.hpp"

namespace tonnage::plugin {

/// The points of a space that between them need the memory of any other.
struct Survey {
  std::vector<ShapeSpace::Point> points;
  /// Whether every tensor is at its largest at the space's start.
  bool peaks_at_start = true;
  /// The tensors for whose sizes that could not be established, and why.
  std::map<std::string, std::string> doubts;
};

/// A small space is taken whole. In a large one, sizes are followed along each direction from the
/// space's start, which is its largest valid point, and then from wherever a tensor is larger
/// still. `work` is that of one trace there.
Survey SurveyShapes(ShapeSpace& space, const graph::Model& model, std::int64_t work);

}  // namespace tonnage::plugin
