#pragma once

#include "plan/room.hpp"

namespace tonnage::plugin {

/// The plan that the settings ask for, or under OVER_BUDGET=ADAPT the one that Adapt chooses.
NetworkPlan PlanNetwork(const std::shared_ptr<const graph::Model>& model,
                        const runtime::DeviceInfo& device, const Settings& settings,
                        const Room& room);

/// What loading these networks in turn would take.
DeviceEstimate Estimate(const std::vector<std::shared_ptr<const graph::Model>>& models,
                        const runtime::DeviceInfo& device, const Settings& settings, Room room);

}  // namespace tonnage::plugin
