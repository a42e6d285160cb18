#include "plan/shape_line.hpp"

#include <algorithm>
#include <utility>

namespace tonnage::plugin {
namespace {

using Kind = graph::TraceLog::Turn::Kind;

/// How many of its changes, from the high end, show all that a turn does.
int ChangesToVisit(Kind kind) {
  // Two enclose a whole period of a remainder. A transform is dearest at a length with a large
  // prime factor, and those are never far apart.
  if (kind == Kind::kDivision) return 2;
  return kind == Kind::kTransform ? 24 : INT32_MAX;
}

/// Whether two traces lie on the same side of every comparison.
bool OnOnePiece(const graph::TraceLog& a, const graph::TraceLog& b) {
  return std::ranges::all_of(a.regimes, [&](const auto& entry) {
    const auto& [turn, regime] = entry;
    if (turn.kind != Kind::kTest && turn.kind != Kind::kBend) return true;
    const auto other = b.regimes.find(turn);
    return other != b.regimes.end() && other->second == regime;
  });
}

}  // namespace

ShapeLine::ShapeLine(ShapeSpace& space, const ShapeSpace::Point& through,
                     ShapeSpace::Direction direction)
    : space_(space), direction_(std::move(direction)) {
  std::int64_t rise = INT64_MAX;
  for (const int i : direction_.coordinates) rise = std::min(rise, space.start()[i] - through[i]);
  highest_ = ShapeSpace::Lowered(through, direction_.coordinates, -std::max<std::int64_t>(rise, 0));
  for (const int i : direction_.coordinates)
    length_ = std::min(length_, highest_[i] - space.coordinates()[i].min);
}

ShapeSpace::Point ShapeLine::At(std::int64_t depth) const {
  return ShapeSpace::Lowered(highest_, direction_.coordinates, depth);
}

bool ShapeLine::Sample(std::int64_t depth) {
  const graph::TraceLog* log = space_.Trace(At(depth));
  if (log) samples_[depth] = log;
  return log != nullptr;
}

std::int64_t ShapeLine::Deepest(std::int64_t least) {
  const std::int64_t step = direction_.step;
  const std::int64_t end = std::min(length_, highest_[direction_.coordinates.front()] - least);
  if (end <= 0) return 0;
  if (Sample(end)) return end;
  std::int64_t valid = 0;
  std::int64_t invalid = end / step + 1;
  while (invalid - valid > 1) {
    const std::int64_t middle = valid + (invalid - valid) / 2;
    (Sample(middle * step) ? valid : invalid) = middle;
  }
  return valid * step;
}

std::optional<std::int64_t> ShapeLine::RegimeAt(const Turn& turn, std::int64_t depth) const {
  const auto& regimes = samples_.at(depth)->regimes;
  const auto found = regimes.find(turn);
  return found == regimes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::pair<std::int64_t, std::int64_t>> ShapeLine::NextChange(const Turn& turn,
                                                                           std::int64_t depth) {
  const auto regime = RegimeAt(turn, depth);
  auto next = samples_.upper_bound(depth);
  for (; next != samples_.end() && RegimeAt(turn, next->first) == regime; ++next)
    depth = next->first;
  if (next == samples_.end()) return std::nullopt;
  std::int64_t changed = next->first;
  const std::int64_t step = direction_.step;
  while (changed - depth > step) {
    std::int64_t middle = depth + std::max((changed - depth) / step / 2, std::int64_t{1}) * step;
    if (!Sample(middle) && !Sample(middle += step)) break;
    if (middle >= changed) break;
    (RegimeAt(turn, middle) == regime ? depth : changed) = middle;
  }
  return std::pair(depth, changed);
}

std::vector<ShapeLine::Piece> ShapeLine::Pieces() const {
  std::vector<Piece> pieces;
  std::vector<int> trends;
  const graph::TraceLog* before = nullptr;
  for (const auto& [depth, log] : samples_) {
    if (!before || !OnOnePiece(*before, *log) || !OnOnePiece(*log, *before)) {
      pieces.push_back({depth});
      trends.assign(log->elements.size(), 0);
      before = log;
    }
    pieces.back().last = depth;
    for (std::size_t i = 0; i < trends.size(); ++i) {
      const std::int64_t then = before->elements[i];
      const std::int64_t now = log->elements[i];
      if (now == then || now < 0 || then < 0) continue;
      const int trend = now > then ? 1 : -1;
      if (std::exchange(trends[i], trend) == -trend)
        pieces.back().erratic_tensor = static_cast<graph::TensorId>(i);
    }
    before = log;
  }
  return pieces;
}

ShapeLine::Findings ShapeLine::Follow(std::int64_t most_work) {
  Findings findings;
  const auto has_work_left = [&] { return findings.is_complete = space_.work() < most_work; };
  if (!has_work_left()) return findings;
  Sample(0);
  Deepest(0);
  const std::int64_t deepest = Deepest(1);
  for (std::int64_t depth = direction_.step; depth < deepest; depth *= 2) {
    Sample(depth);
    if (depth > deepest / 2) break;
  }
  // The ladder is coarse at the low end, where a size that is clamped further up shows its slope.
  if (deepest > direction_.step) Sample(deepest - direction_.step);

  std::set<Turn> visited;
  for (std::size_t known = 0; std::exchange(known, samples_.size()) != samples_.size();) {
    std::set<Turn> turns;
    for (const auto& [depth, log] : samples_) {
      for (const auto& [turn, regime] : log->regimes) {
        if (visited.insert(turn).second) turns.insert(turn);
      }
    }
    for (const Turn& turn : turns) {
      std::int64_t depth = samples_.begin()->first;
      for (int left = ChangesToVisit(turn.kind); left > 0; --left) {
        if (!has_work_left()) return findings;
        const auto change = NextChange(turn, depth);
        if (!change) break;
        depth = change->second;
        if (turn.kind == Kind::kBend)
          findings.bends.insert(findings.bends.end(), {At(change->first), At(depth)});
        if (turn.kind != Kind::kTest || !RegimeAt(turn, change->first) || !RegimeAt(turn, depth))
          continue;
        findings.borders.insert(findings.borders.end(), {At(change->first), At(depth)});
        findings.changing_tests.insert(turn);
      }
    }
  }

  for (const Piece& piece : Pieces()) {
    if (piece.erratic_tensor == graph::kNoTensor) continue;
    findings.erratic_tensor = piece.erratic_tensor;
    for (std::int64_t depth = piece.first; depth < piece.last; ++depth) {
      if (!has_work_left()) return findings;
      Sample(depth);
    }
  }
  return findings;
}

}  // namespace tonnage::plugin
