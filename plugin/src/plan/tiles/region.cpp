#include "plan/tiles/region.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "stage/tensor.hpp"

namespace tonnage::plugin::tiles {
namespace {

using Role = Link::Role;

constexpr std::size_t kMostAxes = 4;
constexpr double kRoundingSlack = 1e-6;

std::int64_t Floor(double value) {
  return static_cast<std::int64_t>(std::floor(value + kRoundingSlack));
}

std::int64_t Ceiling(double value) { return -Floor(-value); }

void Include(Interval& hull, Interval more) {
  hull =
      hull.size() ? Interval{std::min(hull.begin, more.begin), std::max(hull.end, more.end)} : more;
}

/// The fewest steps that move a whole number of positions at this ratio, or 1 if that is too many.
std::int64_t PeriodOf(double ratio) {
  constexpr int kMostPositions = 8;
  for (int positions = 1; positions <= kMostPositions; ++positions) {
    if (Floor(positions / ratio) == Ceiling(positions / ratio)) return Floor(positions / ratio);
  }
  return 1;
}

void FindNodes(Region& region) {
  const WholeGraph& whole = *region.whole;
  std::set<int> nodes;
  std::set<ValueId> sources;
  const auto need = [&](ValueId value) {
    for (; whole.ReshapeOf(value); value = whole.ReshapeOf(value)->inputs[0])
      nodes.insert(whole.index().PositionOf(whole.ReshapeOf(value)));
    const Node* producer = whole.index().Producer(value);
    if (!whole.IsTable(value) && (!producer || whole.index().PositionOf(producer) < region.begin))
      sources.insert(value);
  };
  for (int position = region.begin; position < region.end; ++position) {
    const Node& node = whole.NodeAt(position);
    const ValueId first = node.outputs[0];
    if (whole.IsTable(first) || (whole.ReshapeOf(first) && !whole.index().IsOutput(first)))
      continue;
    nodes.insert(position);
    std::ranges::for_each(node.inputs, need);
    for (const ValueId output : node.outputs) {
      if (whole.index().IsOutput(output) || whole.LastUse(output) >= region.end)
        region.sinks.push_back(output);
    }
  }
  region.nodes.assign(nodes.begin(), nodes.end());
  region.sources.assign(sources.begin(), sources.end());
  region.values = region.sources;
  for (const int position : nodes) {
    const std::vector<ValueId>& outputs = whole.NodeAt(position).outputs;
    region.values.insert(region.values.end(), outputs.begin(), outputs.end());
  }
}

/// The tensors that the tiles would share out. None if the course cannot divide the region.
std::vector<ValueId> AnchorsOf(const Region& region, const Course& course) {
  std::vector<ValueId> anchors;
  for (const int position : region.nodes) {
    const Node& node = region.whole->NodeAt(position);
    const Role role = course.links[position].role;
    if (role == Role::kBlocks) return {};
    if (role != Role::kGathers) continue;
    for (const ValueId output : node.outputs) {
      for (const Node* reader : region.whole->index().Readers(output)) {
        if (std::ranges::binary_search(region.nodes, region.whole->index().PositionOf(reader)))
          return {};
      }
    }
    anchors.push_back(node.inputs[0]);
  }
  std::ranges::copy_if(region.sinks, std::back_inserter(anchors),
                       [&](ValueId sink) { return course.tracks[sink].has_value(); });
  return anchors;
}

RegionAxis AxisOf(const Region& region, const Course& course, const std::vector<ValueId>& anchors) {
  RegionAxis axis{&course};
  for (const ValueId value : region.values)
    axis.finest_scale = std::max(axis.finest_scale, course.scales[value]);
  double longest = 0;
  for (const ValueId value : anchors) {
    axis.anchors.push_back({value, course.tracks[value]->extent, axis.RatioOf(value)});
    longest =
        std::max(longest, static_cast<double>(axis.anchors.back().extent) / axis.RatioOf(value));
  }
  axis.extent = Ceiling(longest);
  for (const ValueId value : region.values) {
    if (course.tracks[value]) axis.period = std::lcm(axis.period, PeriodOf(axis.RatioOf(value)));
    axis.period = std::min(axis.period, axis.extent);
  }
  for (RegionAxis::Anchor& anchor : axis.anchors) {
    // A small crop would run out before the others, and leave the last tile all the rest of those.
    const double spread = static_cast<double>(anchor.extent) / longest;
    if (spread < 0.75 * anchor.ratio) anchor.ratio = spread;
  }
  for (const int position : region.nodes) {
    const Link& link = course.links[position];
    axis.is_uniform = axis.is_uniform && !link.rule.footprint && !link.reads_table;
  }
  for (const RegionAxis::Anchor& anchor : axis.anchors)
    axis.is_uniform = axis.is_uniform && anchor.ratio == 1 && anchor.extent == axis.extent;
  return axis;
}

/// Whether each tensor that has both can be cut along both.
bool AreApart(const Region& region, const Course& a, const Course& b) {
  return std::ranges::all_of(region.values, [&](ValueId value) {
    const std::optional<Track>&x = a.tracks[value], &y = b.tracks[value];
    return !x || !y || x->axis != y->axis || x->inner % (y->inner * y->extent) == 0 ||
           y->inner % (x->inner * x->extent) == 0;
  });
}

void Sign(const Region& region, Stripe& stripe) {
  const auto place = [&](ValueId value, Interval part) {
    const auto held = stripe.held.find(value);
    if (held == stripe.held.end()) return;
    stripe.signature.insert(stripe.signature.end(),
                            {held->second.size(), part.begin - held->second.begin, part.size()});
  };
  for (std::size_t i = 0; i < region.nodes.size(); ++i) {
    const graph::Footprint& footprint = stripe.footprints[i];
    stripe.signature.insert(
        stripe.signature.end(),
        {footprint.output.size(), footprint.input.size(), footprint.before, footprint.after});
    for (const ValueId input : region.NodeAt(i).inputs) place(input, footprint.input);
    if (footprint.offset) stripe.offsets.push_back(*footprint.offset);
  }
  for (const ValueId sink : region.sinks) {
    if (stripe.owned.contains(sink)) place(sink, stripe.owned.at(sink));
  }
}

}  // namespace

std::int64_t RegionAxis::Count(std::int64_t step) const {
  std::int64_t count = INT64_MAX;
  for (const Anchor& anchor : anchors) {
    const double share = static_cast<double>(step) * anchor.ratio;
    std::int64_t own = Floor(static_cast<double>(anchor.extent) / share) + 1;
    while (own > 1 && Floor(static_cast<double>(own - 1) * share) >= anchor.extent) --own;
    count = std::min(count, own);
  }
  return count;
}

std::int64_t RegionAxis::StepFor(std::int64_t count) const {
  std::int64_t step = CeilDiv(extent, count);
  for (const Anchor& anchor : anchors) step = std::max(step, Ceiling(1 / anchor.ratio));
  return RoundUp(step, period);
}

Region::Region(const WholeGraph& whole_graph, std::span<const Course> courses, int first, int stop)
    : whole(&whole_graph), begin(first), end(stop) {
  FindNodes(*this);
  for (const Course& course : courses) {
    const std::vector<ValueId> anchors = AnchorsOf(*this, course);
    const auto is_apart = [&](const RegionAxis& other) {
      return AreApart(*this, course, *other.course);
    };
    if (anchors.empty() || !std::ranges::all_of(axes, is_apart)) continue;
    axes.push_back(AxisOf(*this, course, anchors));
  }
  while (axes.size() > kMostAxes)
    axes.erase(std::ranges::min_element(axes, {}, &RegionAxis::extent));
}

Stripe Region::StripeAt(const RegionAxis& axis, std::int64_t step, std::int64_t index) const {
  Stripe stripe;
  const bool is_last = index + 1 == axis.Count(step);
  for (const auto& [value, extent, ratio] : axis.anchors) {
    const double share = static_cast<double>(step) * ratio;
    stripe.owned[value] = {Floor(static_cast<double>(index) * share),
                           is_last ? extent : Floor(static_cast<double>(index + 1) * share)};
  }
  stripe.held = stripe.owned;
  stripe.footprints.resize(nodes.size());
  for (std::size_t i = nodes.size(); i-- > 0;) {
    const Node& node = NodeAt(i);
    const Link& link = LinkAt(axis, i);
    graph::Footprint& footprint = stripe.footprints[i];
    if (link.role == Role::kGathers) footprint.input = stripe.owned.at(node.inputs[0]);
    if (link.role != Role::kFollows) continue;
    Interval wanted;
    for (const ValueId output : node.outputs) {
      if (stripe.held.contains(output)) Include(wanted, stripe.held.at(output));
    }
    footprint =
        link.rule.footprint ? link.rule.footprint(wanted) : graph::Footprint{wanted, wanted};
    if (link.reads_table) footprint.offset = footprint.input.begin;
    for (const ValueId output : node.outputs) stripe.held[output] = footprint.output;
    for (const ValueId input : node.inputs) {
      if (axis.course->tracks[input]) Include(stripe.held[input], footprint.input);
    }
  }
  Sign(*this, stripe);
  return stripe;
}

}  // namespace tonnage::plugin::tiles
