#include "plan/shape_space.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace tonnage::plugin {
namespace {

// Whatever strides and windows a model has, its valid extents repeat after one of these.
constexpr std::int64_t kSteps[] = {1, 2, 4, 8, 16, 32, 64, 3, 5, 7, 12, 28, 60, 128, 224, 256, 320};

}  // namespace

ShapeSpace::ShapeSpace(PathFinder& finder, const graph::Model& model, graph::TraceInputs inputs,
                       bool inputs_vary, const Counts& largest_counts)
    : finder_(finder), inputs_(std::move(inputs)) {
  for (int input = 0; inputs_vary && input < std::ssize(model.inputs); ++input) {
    const graph::Port& port = model.inputs[input];
    const PartialShape bounds = port.shape.value_or(PartialShape());
    for (int axis = 0; axis < std::ssize(bounds); ++axis) {
      if (bounds[axis].IsStatic()) continue;
      const std::string symbol = axis < std::ssize(port.symbols) ? port.symbols[axis] : "";
      coordinates_.push_back({port.name, input, axis, symbol, bounds[axis].min, bounds[axis].max});
      start_.push_back(inputs_.inputs[input][axis]);
    }
  }
  for (const auto& [name, most] : largest_counts) {
    coordinates_.push_back({.name = name, .axis = -1, .max = most});
    start_.push_back(most);
  }
}

graph::TraceInputs ShapeSpace::InputsAt(const Point& point) const {
  graph::TraceInputs inputs = inputs_;
  for (std::size_t i = 0; i < point.size(); ++i) {
    const Coordinate& coordinate = coordinates_[i];
    if (coordinate.input >= 0) inputs.inputs[coordinate.input][coordinate.axis] = point[i];
  }
  return inputs;
}

Counts ShapeSpace::CountsAt(const Point& point) const {
  Counts counts;
  for (std::size_t i = 0; i < point.size(); ++i) {
    const Coordinate& coordinate = coordinates_[i];
    // At its top a count follows its bound, which other shapes may raise.
    if (coordinate.input < 0 && point[i] < coordinate.max) counts[coordinate.name] = point[i];
  }
  return counts;
}

bool ShapeSpace::Contains(const Point& point) const {
  return std::ranges::equal(point, coordinates_, [](std::int64_t value, const Coordinate& bounds) {
    return bounds.min <= value && value <= bounds.max;
  });
}

ShapeSpace::Point ShapeSpace::Lowered(Point point, const std::vector<int>& coordinates,
                                      std::int64_t by) {
  for (const int coordinate : coordinates) point[coordinate] -= by;
  return point;
}

const graph::TraceLog* ShapeSpace::Trace(const Point& point) {
  if (!Contains(point)) return nullptr;
  const auto [entry, is_new] = traced_.try_emplace(point);
  std::optional<graph::TraceLog>& log = entry->second;
  if (is_new) {
    Paths paths = finder_.Try(nullptr, InputsAt(point), CountsAt(point));
    if (paths.is_valid) log = std::move(paths.log);
  }
  return log ? &*log : nullptr;
}

std::vector<std::vector<int>> ShapeSpace::LikelyTies(int coordinate) const {
  const Coordinate& one = coordinates_[coordinate];
  const std::function<bool(const Coordinate&)> likenesses[] = {
      [&](const Coordinate& other) { return &other == &one; },
      [&](const Coordinate& other) { return !one.symbol.empty() && other.symbol == one.symbol; },
      [&](const Coordinate& other) { return other.max == one.max && other.axis == one.axis; },
      [&](const Coordinate& other) { return other.max == one.max; },
      [&](const Coordinate& other) { return other.axis == one.axis; }};
  std::vector<std::vector<int>> sets;
  for (const auto& is_like : likenesses) {
    std::vector<int> set;
    for (int i = 0; i < std::ssize(coordinates_); ++i) {
      if (is_like(coordinates_[i])) set.push_back(i);
    }
    if (!set.empty() && !std::ranges::count(sets, set)) sets.push_back(std::move(set));
  }
  std::ranges::stable_sort(sets, {}, &std::vector<int>::size);
  return sets;
}

bool ShapeSpace::Raise(Point& point, std::int64_t most_work) {
  std::vector<std::vector<int>> sets;
  for (int i = 0; i < std::ssize(point); ++i) {
    for (std::vector<int>& set : LikelyTies(i)) {
      if (!std::ranges::count(sets, set)) sets.push_back(std::move(set));
    }
  }
  std::ranges::stable_sort(sets, std::greater(), &std::vector<int>::size);

  const std::int64_t limit = work() + most_work;
  for (const std::vector<int>& set : sets) {
    const auto is_valid = [&](std::int64_t by) { return Trace(Lowered(point, set, -by)); };
    std::int64_t rise = INT64_MAX;
    for (const int i : set) rise = std::min(rise, coordinates_[i].max - point[i]);
    while (rise > 0 && !is_valid(rise) && work() < limit) --rise;
    if (rise > 0 && !is_valid(rise)) {
      // So long a run of invalid extents most likely lies past the end of a table.
      std::int64_t too_far = std::exchange(rise, 0);
      while (too_far - rise > 1) {
        const std::int64_t middle = rise + (too_far - rise) / 2;
        (is_valid(middle) ? rise : too_far) = middle;
      }
    }
    point = Lowered(point, set, -rise);
  }
  return work() < limit;
}

std::optional<ShapeSpace::Direction> ShapeSpace::DirectionOf(int coordinate, const Point& point) {
  const std::vector<std::vector<int>> ties = LikelyTies(coordinate);
  const auto leads_down = [&](const std::vector<int>& set, std::int64_t step) {
    const Point lower = Lowered(point, set, step);
    // An extent of 1 broadcasts, so it says nothing of what the others are tied to.
    return (lower[coordinate] > 1 || point[coordinate] <= 2) && Trace(lower);
  };
  for (const std::int64_t step : kSteps) {
    for (const std::vector<int>& set : ties) {
      if (leads_down(set, step)) return Direction{set, step};
    }
  }
  // It may be a term of another extent, as a cache's length is of its mask's.
  for (int other = 0; other < std::ssize(point); ++other) {
    for (std::vector<int> set : ties) {
      if (coordinates_[other].max <= coordinates_[coordinate].max) continue;
      if (!std::ranges::count(set, other)) set.push_back(other);
      if (leads_down(set, 1)) return Direction{set, 1};
    }
  }
  const std::int64_t range = point[coordinate] - coordinates_[coordinate].min;
  for (const std::int64_t step : {point[coordinate] / 2, range / 2, range}) {
    for (const std::vector<int>& set : ties) {
      if (step > 0 && Trace(Lowered(point, set, step))) return Direction{set, step};
    }
  }
  return std::nullopt;
}

std::vector<ShapeSpace::Direction> ShapeSpace::DirectionsFrom(const Point& point) {
  std::vector<Direction> directions;
  std::vector<bool> is_settled(point.size());
  for (int coordinate = 0; coordinate < std::ssize(point); ++coordinate) {
    if (is_settled[coordinate]) continue;
    if (auto direction = DirectionOf(coordinate, point)) {
      for (const int member : direction->coordinates) is_settled[member] = true;
      directions.push_back(std::move(*direction));
    }
  }
  return directions;
}

}  // namespace tonnage::plugin
