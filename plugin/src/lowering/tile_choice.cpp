#include "lowering/tile_choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

const std::vector<Tile>& TilesOf(std::string_view kernel) {
  return KnownTiles().at(std::string(kernel));
}

/// Empty if the device can run it.
std::string Obstacle(const runtime::DeviceInfo& device, const TileDemand& demand) {
  if (!demand.broken_rule.empty()) return std::string(demand.broken_rule);
  if (demand.group_size > device.max_work_group_size) {
    return fmt::format("it needs work-groups of {}, and the device allows {}", demand.group_size,
                       device.max_work_group_size);
  }
  if (!HoldsLocally(device, demand.local_memory)) {
    return fmt::format("it needs {} bytes of local memory, and the device has under {}",
                       demand.local_memory, device.local_memory);
  }
  return {};
}

/// The tiles suit NVIDIA's registers. The limits for others come from scripts/test-offline. Intel
/// has half as many, of which a kernel with local memory needs most for its operands.
std::int64_t SpilledFloats(const runtime::DeviceInfo& device, const TileDemand& demand) {
  std::int64_t most = demand.held_floats;
  if (device.vendor == runtime::Vendor::kIntel) most = demand.local_memory ? 48 : 72;
  if (device.vendor == runtime::Vendor::kAmd) most = 104;
  return std::max<std::int64_t>(0, demand.held_floats - most);
}

/// The time of the busiest compute unit, which is bound by its throughput or by a step's latency.
double EstimateTime(const runtime::DeviceInfo& device, const Tile& tile, const TileDemand& demand) {
  const std::int64_t tiles = CeilDiv(demand.tiles, device.compute_units);
  std::int64_t at_once = demand.resident;
  // On NVIDIA's cards, one work-group may have all the local memory of a unit.
  if (device.compute_capability && demand.local_memory > 0) {
    at_once =
        std::min(at_once, static_cast<std::int64_t>(device.local_memory) / demand.local_memory);
  }
  const bool has_teams = tile.hidden > 0;
  const std::int64_t waves = CeilDiv(tiles, at_once * (has_teams ? 2 : 1));
  const double more = tile.hidden + (demand.has_residual ? tile.residual : 0) +
                      (demand.has_exponential ? tile.activation : 0);
  return std::max(tiles * (demand.steps * tile.step + tile.finish) + more * (has_teams ? 1 : tiles),
                  waves * (demand.steps * tile.lone_step + tile.finish + more));
}

/// Adds the sizes named "<prefix>.<size>", where `into` does not have them yet.
void Collect(const Sizes& tuning, std::string prefix, Sizes& into) {
  prefix += '.';
  for (auto at = tuning.lower_bound(prefix); at != tuning.end() && at->first.starts_with(prefix);
       ++at) {
    into.emplace(at->first.substr(prefix.size()), at->second);
  }
}

std::string Describe(const Sizes& sizes) {
  std::string text;
  for (const auto& [name, value] : sizes) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", name, value);
  }
  return text;
}

}  // namespace

bool HoldsLocally(const runtime::DeviceInfo& device, std::int64_t bytes) {
  // Drivers keep a few bytes for themselves, so a kernel cannot have quite all of it.
  return static_cast<std::uint64_t>(bytes) < device.local_memory;
}

bool TileChoice::Exists(const Lowering& lowering, std::string_view kernel, const Demand& demand) {
  return std::ranges::any_of(TilesOf(kernel), [&](const Tile& tile) {
    return Obstacle(lowering.device(), demand(tile.sizes)).empty();
  });
}

TileChoice::TileChoice(const Lowering& lowering, std::string_view kernel, std::string_view shape,
                       const Demand& demand, bool follows_tuning, const Sizes& preferred)
    : name_(fmt::format("{}@{}", kernel, shape)) {
  const runtime::DeviceInfo& device = lowering.device();
  Sizes wanted;
  if (follows_tuning) {
    Collect(lowering.options().tuning, name_, wanted);
    Collect(lowering.options().tuning, std::string(kernel), wanted);
  }
  is_tuned_ = !wanted.empty();
  if (!is_tuned_) wanted = preferred;

  // Sizes that nobody asked for come from the tile that is closest to those that were.
  std::optional<std::tuple<bool, int, std::int64_t, double>> best;
  for (const Tile& tile : TilesOf(kernel)) {
    Sizes sizes = tile.sizes;
    int changes = 0;
    for (const auto& [name, value] : wanted) changes += std::exchange(sizes[name], value) != value;
    const TileDemand needs = demand(sizes);
    const bool blocked = !Obstacle(device, needs).empty();
    const std::tuple rank = {blocked, changes, SpilledFloats(device, needs),
                             blocked ? 0 : EstimateTime(device, tile, needs)};
    if (!best || rank < *best) {
      best = rank;
      time_ = std::get<double>(rank);
      sizes_ = std::move(sizes);
    }
  }
  if (const std::string obstacle = Obstacle(device, demand(sizes_)); !obstacle.empty()) {
    throw InvalidArgument(fmt::format("{} cannot run with {}: {}. Change or remove its tuning",
                                      name_, Describe(sizes_), obstacle));
  }
}

std::string TileChoice::Label() const { return name_ + " " + Describe(sizes_); }

void TileChoice::AddTo(KernelCall& call) const {
  for (const auto& [name, value] : sizes_) {
    std::string macro = name;
    std::ranges::transform(macro, macro.begin(), [](unsigned char c) { return std::toupper(c); });
    call.Define(macro, value);
  }
  call.Label(Label());
}

}  // namespace tonnage::plugin
