#pragma once

#include "plan/network_plan.hpp"

namespace tonnage::plugin {

/// For an estimate without MAX_CONTEXT. Nothing bounds a state that grows, so a load reserves
/// nothing for it. But a bounded mask tells how long its user means it to get, and this is the plan
/// with room for that. Nothing if the model has no such state or no such input.
std::optional<NetworkPlan> AtFullContext(const NetworkPlan& plan);

}  // namespace tonnage::plugin
