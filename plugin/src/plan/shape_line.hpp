#pragma once

#include "plan/shape_space.hpp"

namespace tonnage::plugin {

/// The points of a space along one direction. A depth is how far one lies below the highest.
class ShapeLine {
 public:
  struct Findings {
    /// The points on both sides of where a comparison changes.
    std::vector<ShapeSpace::Point> borders;
    /// The same for a bend, past which a step may be gone.
    std::vector<ShapeSpace::Point> bends;
    std::set<graph::TraceLog::Turn> changing_tests;
    /// A tensor that both grows and shrinks along the line, with no comparison to say where.
    graph::TensorId erratic_tensor = graph::kNoTensor;
    /// False if it ran out of work.
    bool is_complete = true;
  };

  ShapeLine(ShapeSpace& space, const ShapeSpace::Point& through, ShapeSpace::Direction direction);

  ShapeSpace::Point At(std::int64_t depth) const;
  /// The depth of a valid point near the low end, with an extent of at least `least`.
  std::int64_t Deepest(std::int64_t least);

  /// Traces enough points for the space to hold the largest size of each tensor on this line: its
  /// ends, a ladder between them, both sides of the changes of regime, and every point of a piece
  /// in which a tensor is erratic. It stops once the space's work is `most_work`.
  Findings Follow(std::int64_t most_work);

 private:
  using Turn = graph::TraceLog::Turn;

  /// Samples in a row that lie on the same side of every comparison.
  struct Piece {
    std::int64_t first = 0;
    std::int64_t last = 0;
    graph::TensorId erratic_tensor = graph::kNoTensor;
  };

  bool Sample(std::int64_t depth);
  std::optional<std::int64_t> RegimeAt(const Turn& turn, std::int64_t depth) const;
  /// The depths on both sides of the first change of regime after `depth`.
  std::optional<std::pair<std::int64_t, std::int64_t>> NextChange(const Turn& turn,
                                                                  std::int64_t depth);
  std::vector<Piece> Pieces() const;

  ShapeSpace& space_;
  const ShapeSpace::Direction direction_;
  ShapeSpace::Point highest_;
  std::int64_t length_ = INT64_MAX;
  std::map<std::int64_t, const graph::TraceLog*> samples_;  // the valid ones, by depth
};

}  // namespace tonnage::plugin
