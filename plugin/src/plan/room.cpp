#include "plan/room.hpp"

#include <algorithm>

#include "memory/granularity.hpp"

namespace tonnage::plugin {
namespace {

std::uint64_t Minus(std::uint64_t from, std::uint64_t bytes) {
  return from - std::min(from, bytes);
}

std::vector<std::uint64_t> KeysOf(const WeightBlock& block) {
  std::vector<std::uint64_t> keys;
  keys.reserve(block.weights.size());
  for (const PlacedWeight& weight : block.weights) keys.push_back(weight.contents.Key());
  return keys;
}

Demand DemandAlone(const NetworkPlan& plan) {
  const std::uint64_t bytes = plan.DeviceBytes();
  return {bytes, bytes, plan.CommittedBytes(), plan.LargestBlock()};
}

}  // namespace

std::vector<std::string> PoolView::NamesOf(const std::vector<WeightBlock>& blocks) {
  std::vector<WeightBlock> unread;
  for (const WeightBlock& block : blocks) {
    if (!names_.contains(KeysOf(block))) unread.push_back(block);
  }
  const std::vector<std::string> read = NameByContents(unread);
  for (std::size_t i = 0; i < unread.size(); ++i) names_[KeysOf(unread[i])] = read[i];

  std::vector<std::string> names;
  names.reserve(blocks.size());
  for (const WeightBlock& block : blocks) names.push_back(names_.at(KeysOf(block)));
  return names;
}

std::vector<bool> PoolView::Holds(const std::vector<WeightBlock>& blocks) {
  std::vector<bool> held(blocks.size());
  if (!keeps_ && added_.empty()) return held;
  const std::vector<std::string> names = NamesOf(blocks);
  for (std::size_t i = 0; i < names.size(); ++i)
    held[i] = added_.contains(names[i]) || (keeps_ && keeps_(names[i]));
  return held;
}

void PoolView::Add(const std::vector<WeightBlock>& blocks) {
  for (std::string& name : NamesOf(blocks)) added_.insert(std::move(name));
}

std::int64_t Verdict::Headroom() const {
  const auto capped = [](std::uint64_t bytes) {
    return static_cast<std::int64_t>(std::min<std::uint64_t>(bytes, INT64_MAX));
  };
  return Fits() ? capped(available - needed) : -capped(Shortfall());
}

std::uint64_t Room::Available(const Settings& settings) const {
  return std::min({free, within_budget.value_or(free), settings.budget.value_or(free)});
}

std::vector<bool> Room::SharedBlocks(const NetworkPlan& plan) const {
  return plan.settings.share_weights ? pool->Holds(plan.weights)
                                     : std::vector<bool>(plan.weights.size());
}

Demand Room::DemandOf(const NetworkPlan& plan) const {
  Demand demand = DemandAlone(plan);
  const auto granularity = runtime::Granularity::Of(plan.device());
  const std::vector<bool> shared = SharedBlocks(plan);
  for (std::size_t i = 0; i < shared.size(); ++i) {
    if (!shared[i]) continue;
    demand.added -= plan.weights[i].size;
    demand.committed -= granularity.Committed(plan.weights[i].size);
  }
  return demand;
}

Verdict Room::Judge(const Demand& demand, const Settings& settings) const {
  using enum Verdict::Limit;
  std::vector<Verdict> all;
  if (settings.budget) all.push_back({kOwnBudget, "MEMORY_BUDGET", demand.own, *settings.budget});
  if (within_budget) all.push_back({kDeviceBudget, budget_key, demand.added, *within_budget});
  all.push_back({kFreeMemory, "free memory", demand.committed, free});
  if (demand.largest > settings.max_allocation)
    all.push_back({kLargestAllocation, "MAX_ALLOCATION", demand.largest, settings.max_allocation});
  return std::ranges::min(all, {}, &Verdict::Headroom);
}

bool Room::Fits(const NetworkPlan& plan) const {
  const Demand alone = DemandAlone(plan);
  if (Judge(alone, plan.settings).Fits()) return true;
  return Judge({.own = alone.own, .largest = alone.largest}, plan.settings).Fits() &&
         Judge(plan).Fits();
}

bool Room::Pins(std::uint64_t bytes, const runtime::DeviceInfo& device) const {
  return device.is_discrete && bytes <= std::min(pinned, device.max_allocation);
}

void Room::Take(const Demand& demand) {
  free = Minus(free, demand.committed);
  if (within_budget) within_budget = Minus(*within_budget, demand.added);
  held_by_others += demand.added;
}

}  // namespace tonnage::plugin
