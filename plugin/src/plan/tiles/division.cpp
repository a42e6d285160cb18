#include "plan/tiles/division.hpp"

#include "tonnage/interruption.hpp"

namespace tonnage::plugin::tiles {
namespace {

void AddStrip(const Region& region, std::int64_t index, std::int64_t count, Division& division) {
  InterruptionScope::Poll();
  Stripe stripe = region.StripeAt(*division.axis, division.step, index);
  Pass::Strip strip = {.count = count, .offsets = stripe.offsets};
  const auto part_of = [](const auto& intervals, ValueId value) {
    return intervals.contains(value) ? intervals.at(value) : Interval();
  };
  for (const ValueId source : region.sources) strip.boxes.push_back(part_of(stripe.held, source));
  for (const ValueId sink : region.sinks) {
    strip.boxes.push_back(IsGathered(region, *division.axis, sink) ? Interval{index, index + 1}
                                                                   : part_of(stripe.owned, sink));
  }
  std::vector<Stripe>& variants = division.variants;
  strip.variant = static_cast<int>(
      std::ranges::find(variants, stripe.signature, &Stripe::signature) - variants.begin());
  if (strip.variant == std::ssize(variants)) variants.push_back(std::move(stripe));
  division.strips.variants = static_cast<int>(variants.size());
  division.strips.strips.push_back(std::move(strip));
}

}  // namespace

std::vector<Division> Divide(const Region& region, const Grid& grid) {
  std::vector<Division> divisions;
  for (std::size_t i = 0; i < grid.size(); ++i) {
    const RegionAxis& axis = region.axes[i];
    const std::int64_t count = axis.Count(grid[i]);
    if (count == 1) continue;
    Division& division = divisions.emplace_back(Division{&axis, grid[i]});
    const std::int64_t alike = axis.is_uniform ? count - 1 : 1;
    for (std::int64_t index = 0; index < count - 1; index += alike)
      AddStrip(region, index, alike, division);
    AddStrip(region, count - 1, 1, division);
  }
  return divisions;
}

bool IsGathered(const Region& region, const RegionAxis& axis, ValueId sink) {
  const GraphIndex& index = region.whole->index();
  return axis.course->links[index.PositionOf(index.Producer(sink))].role == Link::Role::kGathers;
}

}  // namespace tonnage::plugin::tiles
