#include <fmt/format.h>

#include <algorithm>

#include "report/markup.hpp"
#include "tonnage/shape.hpp"

namespace tonnage::cli {
namespace {

constexpr double kLongestSide = 300;
constexpr double kShortestSide = 24;
// More lines than this would run together.
constexpr std::int64_t kMostLines = 100;

/// One side of the drawing. It may stand for no axis, and is then one tile long.
struct Side {
  double At(std::int64_t position) const {
    return length * static_cast<double>(std::clamp<std::int64_t>(position, 0, extent)) /
           static_cast<double>(extent);
  }
  /// Where the middle tile starts and how long it is, with so much more on both sides together.
  std::pair<double, double> Middle(std::int64_t halo) const {
    const std::int64_t index = axis.tiles / 2;
    const std::int64_t end = index + 1 == axis.tiles ? extent : (index + 1) * axis.step;
    const double start = At(index * axis.step - halo / 2);
    return {start, At(end + halo - halo / 2) - start};
  }
  std::vector<double> Borders() const {
    std::vector<double> borders;
    for (std::int64_t i = 1; i < axis.tiles; i += 1 + axis.tiles / kMostLines)
      borders.push_back(At(i * axis.step));
    return borders;
  }

  TiledAxis axis = {.step = 1};
  std::int64_t extent = 1;
  double length = kShortestSide;
};

/// The last two axes of the tensor, unless fewer of those are divided than of two others.
std::pair<Side, Side> SidesOf(const TiledRegion& region) {
  std::vector<TiledAxis> axes = region.axes;
  for (int axis = static_cast<int>(region.shape.size()) - 1; axis >= 2 && axes.size() < 2; --axis) {
    if (!std::ranges::count(axes, axis, &TiledAxis::axis))
      axes.push_back({axis, 1, region.shape[axis]});
  }
  std::ranges::sort(axes, std::greater(), &TiledAxis::axis);
  Side sides[2];
  std::int64_t longest = 1;
  for (std::size_t i = 0; i < std::min<std::size_t>(axes.size(), 2); ++i) {
    sides[i] = {axes[i], std::max<std::int64_t>(region.shape[axes[i].axis], 1)};
    longest = std::max(longest, sides[i].extent);
  }
  for (Side& side : sides) {
    side.length = std::max(kShortestSide, kLongestSide * static_cast<double>(side.extent) /
                                              static_cast<double>(longest));
  }
  return {sides[0], sides[1]};
}

std::string Drawing(const TiledRegion& region) {
  const std::pair<Side, Side> sides = SidesOf(region);
  const Side &across = sides.first, &down = sides.second;
  const auto middle = [&](const char* style, std::int64_t halo_across, std::int64_t halo_down) {
    const auto [x, width] = across.Middle(halo_across);
    const auto [y, height] = down.Middle(halo_down);
    return fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)",
                       style, x, y, width, height);
  };
  std::string lines;
  for (const double x : across.Borders()) lines += fmt::format("M{:.1f} 0V{:.1f}", x, down.length);
  for (const double y : down.Borders()) lines += fmt::format("M0 {:.1f}H{:.1f}", y, across.length);
  return fmt::format(
      R"(<svg role="img" style="width:{0:.0f}px" viewBox="0 0 {0:.1f} {1:.1f}">)"
      R"(<rect class="well" width="{0:.1f}" height="{1:.1f}"/>{2}{3}<path d="{4}"/></svg>)",
      across.length, down.length, middle("workspace", across.axis.halo, down.axis.halo),
      middle("activations", 0, 0), lines);
}

std::string Caption(const TiledRegion& region) {
  std::string caption =
      fmt::format("{} to {}: {} {}", region.first_layer, region.last_layer, ToString(region.shape),
                  region.tiles == 1 ? "runs whole" : fmt::format("in {} tiles", region.tiles));
  for (const auto& [axis, tiles, step, halo] : region.axes) {
    caption += fmt::format("; along axis {}, {} of {} with a halo of {}", axis, tiles, step, halo);
  }
  if (!region.ending.empty()) caption += ". It ends since " + region.ending;
  return Text(caption + ".");
}

}  // namespace

std::string TilesSection(const MemoryEstimate& network) {
  if (network.plan.regions.empty()) return {};
  std::string figures;
  for (const TiledRegion& region : network.plan.regions) {
    figures += fmt::format("<figure>{}<figcaption>{}</figcaption></figure>\n", Drawing(region),
                           Caption(region));
  }
  return fmt::format(
      "<h2>The tiles of {}</h2><p>Each picture is the largest tensor that a region reads. One tile "
      "is coloured, within the halo that it reads too.</p><div class=\"tiles\">{}</div>\n",
      Text(network.name), figures);
}

}  // namespace tonnage::cli
