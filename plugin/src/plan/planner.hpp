#pragma once

#include "plan/network_plan.hpp"

namespace tonnage::plugin {

/// What a device has left for a network, read once so that planning stays pure.
struct Room {
  /// The tightest of these and a network's own budget.
  std::uint64_t Available(const Settings& settings) const;
  void Take(std::uint64_t bytes);

  std::uint64_t free = 0;
  std::optional<std::uint64_t> within_budget;
};

/// The plan that the settings ask for. Under OVER_BUDGET=ADAPT, it is the fastest that fits, or
/// else the smallest that there is.
NetworkPlan PlanNetwork(const std::shared_ptr<const graph::Model>& model,
                        const runtime::DeviceInfo& device, const Settings& settings,
                        const Room& room);

/// What loading these networks in turn would take.
DeviceEstimate Estimate(const std::vector<std::shared_ptr<const graph::Model>>& models,
                        const runtime::DeviceInfo& device, const Settings& settings, Room room);

}  // namespace tonnage::plugin
