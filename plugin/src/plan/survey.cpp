#include "plan/survey.hpp"

#include <algorithm>
#include <deque>
#include <random>

#include "plan/shape_line.hpp"

namespace tonnage::plugin {
namespace {

using Point = ShapeSpace::Point;
using Direction = ShapeSpace::Direction;
using Turn = graph::TraceLog::Turn;

// Work is counted in translated nodes, not timed, so that every machine makes the same plan.
// Any survey may plan this much, which is some tens of milliseconds.
constexpr std::int64_t kSpareWork = 4'000;
// One that would trace more than this, which is a second or two, gives up.
constexpr std::int64_t kMostWork = 500'000;

constexpr std::size_t kMostDirectionsCombined = 4;
// Kernels and layouts take their short cuts at multiples of these.
constexpr std::int64_t kRoundExtents[] = {8, 64};

class Surveyor {
 public:
  Surveyor(ShapeSpace& space, const graph::Model& model, std::int64_t work)
      : space_(space),
        model_(model),
        top_(space.start()),
        spare_points_(kSpareWork / std::max<std::int64_t>(work, 1)),
        most_work_(space.work() + kMostWork) {}

  Survey Run() && {
    if (!AddEveryPoint()) {
      directions_ = space_.DirectionsFrom(top_);
      AddNeighbours();
      AddCorners();
      AddRandomPoints();
      Climb();
      CheckThatTheTopIsAlone();
    }
    chosen_.erase(top_);
    survey_.points.assign(chosen_.rbegin(), chosen_.rend());
    return std::move(survey_);
  }

 private:
  void Add(const Point& point) {
    if (space_.Trace(point)) chosen_.insert(point);
  }

  bool AddEveryPoint() {
    const auto& coordinates = space_.coordinates();
    double count = 1;
    for (const auto& bounds : coordinates)
      count *= static_cast<double>(bounds.max - bounds.min) + 1;
    if (count > static_cast<double>(std::max<std::int64_t>(spare_points_, 1))) return false;
    Point point(coordinates.size());
    for (std::int64_t number = 0; number < static_cast<std::int64_t>(count); ++number) {
      std::int64_t rest = number;
      for (std::size_t i = 0; i < point.size(); ++i) {
        const std::int64_t values = coordinates[i].max - coordinates[i].min + 1;
        point[i] = coordinates[i].min + rest % values;
        rest /= values;
      }
      chosen_.insert(point);
    }
    return true;
  }

  /// Nearly the largest sizes, but of the other parity and alignment, where copies appear.
  void AddNeighbours() {
    Point all_lower = top_;
    for (const auto& [coordinates, step] : directions_) {
      all_lower = ShapeSpace::Lowered(all_lower, coordinates, step);
      Add(ShapeSpace::Lowered(top_, coordinates, step));
      const std::int64_t extent = top_[coordinates.front()];
      for (const std::int64_t round : kRoundExtents) {
        if (extent > round) Add(ShapeSpace::Lowered(top_, coordinates, extent % round));
      }
    }
    Add(all_lower);
  }

  /// Extents of 1 and 0 change the kernels, and a size may fall as an extent rises.
  void AddCorners() {
    for (const Direction& direction : directions_) {
      ShapeLine line(space_, top_, direction);
      drops_.push_back(line.Deepest(1));
      Add(line.At(line.Deepest(0)));
    }
    const std::size_t count = directions_.size();
    if (count <= kMostDirectionsCombined) {
      for (unsigned bits = 0; bits < 1U << count; ++bits)
        Add(Corner([&](std::size_t i) { return (bits >> i & 1) != 0; }));
      return;
    }
    for (std::size_t odd = 0; odd <= count && space_.work() < most_work_; ++odd) {
      Add(Corner([&](std::size_t i) { return i == odd; }));
      space_.Trace(Corner([&](std::size_t i) { return i != odd; }));
    }
  }

  template <class IsLow>
  Point Corner(const IsLow& is_low) const {
    Point point = top_;
    for (std::size_t i = 0; i < directions_.size(); ++i) {
      if (is_low(i)) point = ShapeSpace::Lowered(point, directions_[i].coordinates, drops_[i]);
    }
    return point;
  }

  /// A small model has little slack in its arena, and time to spare for more combinations.
  void AddRandomPoints() {
    constexpr std::int64_t kNearby = 9;
    std::mt19937_64 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): a plan is a pure function.
    const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
    for (std::int64_t left = spare_points_ - std::ssize(chosen_); left > 0; --left) {
      Point point = top_;
      for (std::size_t i = 0; i < directions_.size(); ++i) {
        const auto& [coordinates, step] = directions_[i];
        const std::int64_t steps = drops_[i] / step;
        const std::int64_t near = below(std::min(steps, kNearby) + 1);
        const std::int64_t choices[] = {0, near, near, steps, below(steps + 1)};
        point = ShapeSpace::Lowered(point, coordinates, step * choices[below(std::ssize(choices))]);
      }
      // One extent alone may be 1 and broadcast, or be 0.
      if (below(4) == 0) point[below(std::ssize(point))] = below(2);
      Add(point);
    }
  }

  /// Follows every direction from the top, and from each point where a tensor is at its largest or
  /// a comparison is about to change, until there is no new one.
  void Climb() {
    std::set<Point> seen = {top_};
    std::set<std::pair<Point, std::size_t>> followed;
    std::map<Turn, std::size_t> direction_of_test;
    for (std::deque bases = {top_}; !bases.empty(); bases.pop_front()) {
      std::vector<Point> found;
      for (std::size_t i = 0; i < directions_.size(); ++i) {
        ShapeLine line(space_, bases.front(), directions_[i]);
        if (!followed.emplace(line.At(0), i).second) continue;
        const ShapeLine::Findings findings = line.Follow(most_work_);
        found.insert(found.end(), findings.borders.begin(), findings.borders.end());
        chosen_.insert(findings.bends.begin(), findings.bends.end());
        for (const Turn& test : findings.changing_tests) {
          if (direction_of_test.emplace(test, i).first->second == i) continue;
          Doubt(test.node->outputs.front(), i, "it compares sizes that follow several extents");
        }
        if (!findings.is_complete) {
          return Doubt(findings.erratic_tensor, i,
                       "sizes rise and fall with it over too many shapes to try them all");
        }
      }
      for (const Point& point : RecordHolders()) {
        survey_.peaks_at_start = false;
        found.push_back(point);
      }
      for (const Point& point : found) {
        if (!seen.insert(point).second) continue;
        bases.push_back(point);
        chosen_.insert(point);
        // A size often peaks just where an op has nothing to do, and so needs no memory.
        for (const auto& [coordinates, step] : directions_) {
          Add(ShapeSpace::Lowered(point, coordinates, step));
          Add(ShapeSpace::Lowered(point, coordinates, -step));
        }
      }
    }
  }

  /// For each size, a point where it is the largest that was seen, by choice the top.
  std::set<Point> RecordHolders() const {
    std::set<Point> holders;
    for (const auto sizes : {&graph::TraceLog::elements, &graph::TraceLog::transformed}) {
      std::vector<std::int64_t> largest = space_.Trace(top_)->*sizes;
      std::map<std::size_t, const Point*> holder;
      for (auto entry = space_.traced().rbegin(); entry != space_.traced().rend(); ++entry) {
        const auto& [point, log] = *entry;
        if (!log) continue;
        const std::vector<std::int64_t>& here = *log.*sizes;
        largest.resize(std::max(largest.size(), here.size()));
        for (std::size_t i = 0; i < here.size(); ++i) {
          if (here[i] <= largest[i]) continue;
          largest[i] = here[i];
          holder[i] = &point;
        }
      }
      for (const auto& [size, point] : holder) holders.insert(*point);
    }
    return holders;
  }

  /// Below the bounds, one extent may be free to rise once another falls, as under a limit on their
  /// sum. No one point is then the largest.
  void CheckThatTheTopIsAlone() {
    const auto& coordinates = space_.coordinates();
    for (int c = 0; c < std::ssize(top_); ++c) {
      if (top_[c] == coordinates[c].max) continue;
      bool is_alone = false;
      for (std::size_t i = 0; i < directions_.size(); ++i) {
        const auto& [members, step] = directions_[i];
        if (!std::ranges::count(members, c)) continue;
        const Point others_low = Corner([&](std::size_t other) { return other != i; });
        is_alone = !space_.Trace(ShapeSpace::Lowered(others_low, members, -step));
      }
      if (is_alone || top_.size() == 1) continue;
      survey_.doubts.emplace(coordinates[c].name,
                             "which of its extents are valid depends on other extents");
    }
  }

  /// Names the tensor if it can, and else the input that the direction is of.
  void Doubt(graph::TensorId tensor, std::size_t direction, const std::string& why) {
    std::string name = space_.coordinates()[directions_[direction].coordinates.front()].name;
    if (tensor != graph::kNoTensor && !model_.tensors->at(tensor).names.empty())
      name = model_.tensors->at(tensor).names.front();
    survey_.doubts.emplace(name, why);
  }

  ShapeSpace& space_;
  const graph::Model& model_;
  const Point top_;
  const std::int64_t spare_points_;
  const std::int64_t most_work_;
  std::vector<Direction> directions_;
  std::vector<std::int64_t> drops_;  // by direction: from the top to the least extent but 0
  std::set<Point> chosen_;
  Survey survey_;
};

}  // namespace

Survey SurveyShapes(ShapeSpace& space, const graph::Model& model, std::int64_t work) {
  return Surveyor(space, model, work).Run();
}

}  // namespace tonnage::plugin
