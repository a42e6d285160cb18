#include "plan/tiles/region_cost.hpp"

#include <cmath>
#include <utility>

#include "stage/tensor.hpp"

namespace tonnage::plugin::tiles {
namespace {

namespace ops = graph::ops;

// Smaller or more tiles than these would save next to nothing, and take very long.
constexpr std::int64_t kShortestStep = 4;
constexpr double kMostTiles = 1 << 16;
constexpr std::int64_t kMostAlongAnAxis = 1 << 12;
// What it costs to start on another row of a box, in bytes that could have been copied.
constexpr double kRowBytes = 256;

bool IsView(const graph::Op& op) {
  return op.As<ops::Reshape>() || op.As<ops::Transpose>() || op.As<ops::Slice>() ||
         op.As<ops::Expand>();
}

double FlopsOf(const WholeGraph& whole, const Node& node) {
  const auto count = [&](ValueId value) {
    return static_cast<double>(whole.TypeOf(value).Count());
  };
  if (node.op.As<ops::MatMul>())
    return 2 * count(node.outputs[0]) *
           static_cast<double>(whole.TypeOf(node.inputs[0]).shape.back());
  const bool is_transposed = node.op.As<ops::TransposedConvolution>() != nullptr;
  if (!is_transposed && !node.op.As<ops::Convolution>()) return 0;
  const auto filters = std::max<std::int64_t>(whole.TypeOf(node.inputs[1]).shape[0], 1);
  return 2 * count(is_transposed ? node.inputs[0] : node.outputs[0]) * count(node.inputs[1]) /
         static_cast<double>(filters);
}

}  // namespace

RegionCost::RegionCost(const Region& region, const Machine& machine)
    : region_(region), machine_(machine), values_(region.values.size()) {
  std::unordered_map<ValueId, int> places;
  std::vector<int> owners(values_.size());
  for (int i = 0; i < std::ssize(values_); ++i) {
    places[region.values[i]] = owners[i] = i;
    values_[i].bytes = static_cast<double>(region.whole->TypeOf(region.values[i]).Bytes());
  }
  for (const auto* moved : {&region.sources, &region.sinks}) {
    for (const ValueId value : *moved) values_[places.at(value)].is_moved = true;
  }
  for (std::size_t i = 0; i < region.nodes.size(); ++i) AddNode(i, places, owners);

  const double most = std::pow(kMostTiles, 1 / std::max<double>(region.axes.size(), 1));
  for (const RegionAxis& axis : region.axes) {
    const std::int64_t count = std::min(kMostAlongAnAxis, std::lround(most));
    const std::int64_t step = std::max(axis.StepFor(count), RoundUp(kShortestStep, axis.period));
    least_.push_back(step);
    const Stripe middle = region.StripeAt(axis, step, axis.Count(step) / 2);
    for (std::size_t i = 0; i < values_.size(); ++i) {
      Span& span = values_[i].spans.emplace_back();
      const ValueId value = region.values[i];
      if (!axis.course->tracks[value]) continue;
      span = {static_cast<double>(axis.course->tracks[value]->extent), axis.RatioOf(value)};
      const auto held = static_cast<double>(middle.held.at(value).size());
      span.halo = std::max(0.0, held - static_cast<double>(step) * span.ratio);
    }
  }
}

/// A view, and an elementwise op that is the last to read a tensor, need no memory of their own.
void RegionCost::AddNode(std::size_t i, const std::unordered_map<ValueId, int>& places,
                         std::vector<int>& owners) {
  const WholeGraph& whole = *region_.whole;
  const Node& node = region_.NodeAt(i);
  const int position = static_cast<int>(i);
  Value& result = values_[places.at(node.outputs[0])];
  std::optional<int> reused;
  double bytes_read = 0;
  for (const ValueId input : node.inputs) {
    if (whole.IsTable(input)) continue;
    const int owner = owners[places.at(input)];
    if (values_[owner].last >= 0) values_[owner].last = position;
    bytes_read += values_[places.at(input)].bytes;
    const bool is_spent = node.op.As<ops::Elementwise>() && values_[owner].last >= 0 &&
                          whole.LastUse(input) == region_.nodes[i] &&
                          whole.TypeOf(input).shape == whole.TypeOf(node.outputs[0]).shape;
    if (IsView(node.op) || is_spent) reused = owner;
  }
  if (reused) {
    owners[places.at(node.outputs[0])] = *reused;
    return;
  }
  ++launches_;
  result.seconds = FlopsOf(whole, node) / machine_.rates.flops +
                   (bytes_read + result.bytes) / (machine_.is_half ? 2 : 1) / machine_.rates.memory;
  const bool gathers = std::ranges::any_of(region_.axes, [&](const RegionAxis& axis) {
    return region_.LinkAt(axis, i).role == Link::Role::kGathers;
  });
  if (gathers) values_[places.at(node.inputs[0])].seconds += std::exchange(result.seconds, 0);
  for (const ValueId output : node.outputs) {
    Value& value = values_[places.at(output)];
    value.first = value.last = position;
    if (gathers) value.merged_bytes = 2 * value.bytes;
  }
}

RegionCost::Cost RegionCost::Of(const Grid& grid) const {
  std::vector<double> counts;
  double tiles = 1;
  for (std::size_t axis = 0; axis < grid.size(); ++axis)
    tiles *= counts.emplace_back(static_cast<double>(region_.axes[axis].Count(grid[axis])));

  std::vector<double> changes(region_.nodes.size() + 1);
  double buffer = 0, merged = 0, computing = 0, moved = 0;
  for (const Value& value : values_) {
    double share = 1, repeats = 1, parts = 1, row = value.bytes;
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
      const auto& [extent, ratio, halo] = value.spans[axis];
      const double count = counts[axis];
      repeats *= extent > 0 ? std::min(count, 1 + (count - 1) * halo / extent) : count;
      if (extent == 0) parts *= count;
      if (extent == 0 || count == 1) continue;
      const double held = static_cast<double>(grid[axis]) * ratio + (count == 2 ? halo / 2 : halo);
      share *= std::min(1.0, held / extent);
      row = held * sizeof(float);
    }
    const double bytes = value.bytes * share;
    if (value.last >= 0) {
      changes[value.first] += bytes;
      changes[value.last + 1] -= bytes;
    }
    computing += value.seconds * repeats;
    merged += value.merged_bytes * parts;
    if (!value.is_moved) continue;
    buffer += bytes;
    moved += value.bytes * repeats * (1 + kRowBytes / std::max(row, 1.0));
  }
  double live = 0, peak = 0;
  for (const double change : changes) peak = std::max(peak, live += change);

  const Rates& rates = machine_.rates;
  computing += tiles * launches_ * rates.launch;
  return {std::max(peak / (machine_.is_half ? 2 : 1) + buffer * machine_.buffers, merged),
          rates.OfTiles(computing, moved, tiles, machine_.buffers)};
}

Grid RegionCost::Whole() const {
  Grid grid;
  for (const RegionAxis& axis : region_.axes) grid.push_back(axis.StepFor(1));
  return grid;
}

std::optional<Grid> RegionCost::Finer(Grid grid, std::size_t axis) const {
  const RegionAxis& along = region_.axes[axis];
  if (grid[axis] <= least_[axis]) return std::nullopt;
  const std::int64_t count = along.Count(grid[axis]);
  const std::int64_t step = along.StepFor(count + CeilDiv(count, 10));
  grid[axis] = std::max(least_[axis], std::min(step, grid[axis] - along.period));
  return grid;
}

Grid RegionCost::Coarser(Grid grid, std::size_t axis) const {
  const RegionAxis& along = region_.axes[axis];
  grid[axis] = along.StepFor(std::max<std::int64_t>(along.Count(grid[axis]) - 1, 1));
  return grid;
}

Grid RegionCost::Refined(double bytes) const {
  Grid grid = Whole();
  for (Cost cost = Of(grid); cost.bytes > bytes;) {
    std::optional<Grid> best;
    double best_gain = 0;
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
      // Going from two tiles to three may free nothing, since the middle one has two halos.
      std::optional<Grid> finer = Finer(grid, axis);
      while (finer && Of(*finer).bytes >= cost.bytes) finer = Finer(*finer, axis);
      // Fewer tiles have fewer parts of statistics to merge.
      if (!finer) finer = Coarser(grid, axis);
      if (Of(*finer).bytes >= cost.bytes) continue;
      const Cost then = Of(*finer);
      const double gain =
          std::log(cost.bytes / then.bytes) / std::max(std::log(then.seconds / cost.seconds), 1e-9);
      if (best && gain <= best_gain) continue;
      best = std::move(finer);
      best_gain = gain;
    }
    if (!best) break;
    grid = std::move(*best);
    cost = Of(grid);
  }
  return grid;
}

Grid RegionCost::Smallest() const { return Refined(0); }

std::optional<Grid> RegionCost::FastestWithin(double bytes) const {
  Grid best = Refined(bytes);
  if (Of(best).bytes > bytes) return std::nullopt;
  // The last division may have freed more than was needed, so each axis tries to give some back,
  // alone and at the cost of another.
  for (bool has_improved = true; std::exchange(has_improved, false);) {
    for (std::size_t axis = 0; axis < best.size(); ++axis) {
      const Grid coarser = Coarser(best, axis);
      for (std::size_t other = 0; other < best.size(); ++other) {
        const std::optional<Grid> grid = other == axis ? coarser : Finer(coarser, other);
        if (!grid || Of(*grid).bytes > bytes || Of(*grid).seconds >= Of(best).seconds) continue;
        best = *grid;
        has_improved = true;
      }
    }
  }
  return best;
}

}  // namespace tonnage::plugin::tiles
