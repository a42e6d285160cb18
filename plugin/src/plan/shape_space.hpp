#pragma once

#include "plan/paths.hpp"

namespace tonnage::plugin {

/// All the sizes that a bounded network may meet: each dynamic extent of an input is a coordinate,
/// and so is each count that comes from data. Whether a point is valid is found by tracing it.
class ShapeSpace {
 public:
  using Point = std::vector<std::int64_t>;

  struct Coordinate {
    std::string name;  ///< of the input or the count
    int input = -1;    ///< -1 for a count
    int axis = 0;
    std::string symbol;
    std::int64_t min = 0;
    std::int64_t max = 0;
  };

  /// Coordinates that can fall together by multiples of `step`, as the lengths of ids and mask do.
  struct Direction {
    std::vector<int> coordinates;
    std::int64_t step = 1;
  };

  /// With `inputs_vary`, the extents range over their bounds. Otherwise they stay as in `inputs`.
  ShapeSpace(PathFinder& finder, const graph::Model& model, graph::TraceInputs inputs,
             bool inputs_vary, const Counts& largest_counts = {});

  const std::vector<Coordinate>& coordinates() const { return coordinates_; }
  /// The point that it was made with.
  const Point& start() const { return start_; }
  graph::TraceInputs InputsAt(const Point& point) const;
  Counts CountsAt(const Point& point) const;
  bool Contains(const Point& point) const;
  static Point Lowered(Point point, const std::vector<int>& coordinates, std::int64_t by);

  /// Null if the point is outside the bounds, or the model is invalid there. Each is traced once.
  const graph::TraceLog* Trace(const Point& point);
  const std::map<Point, std::optional<graph::TraceLog>>& traced() const { return traced_; }
  std::int64_t work() const { return finder_.work(); }

  /// Raises a valid point as far as the bounds allow. False if that was too much work, so that a
  /// larger one may have been missed.
  bool Raise(Point& point, std::int64_t most_work);
  /// The ways down from a valid point. A coordinate that is in none has no other valid value
  /// nearby.
  std::vector<Direction> DirectionsFrom(const Point& point);

 private:
  /// The sets of coordinates that this one may have to be equal to, the smallest first.
  std::vector<std::vector<int>> LikelyTies(int coordinate) const;
  std::optional<Direction> DirectionOf(int coordinate, const Point& point);

  PathFinder& finder_;
  const graph::TraceInputs inputs_;
  std::vector<Coordinate> coordinates_;
  Point start_;
  std::map<Point, std::optional<graph::TraceLog>> traced_;
};

}  // namespace tonnage::plugin
