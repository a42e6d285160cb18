#pragma once

#include "plan/network_plan.hpp"

namespace tonnage::plugin {

/// About how many seconds one inference takes, from host to host. It serves to compare the plans of
/// one network, and is a pure function. `is_pinned` says where streamed weights wait.
double ModelledSeconds(const NetworkPlan& plan, bool is_pinned);

}  // namespace tonnage::plugin
