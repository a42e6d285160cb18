#pragma once

#include "plan/room.hpp"

namespace tonnage::plugin {

/// For a plan that does not fit: the changes that would make it, and under OVER_BUDGET=ADAPT why
/// that could do no more. A sentence each.
std::vector<std::string> AdviceFor(const NetworkPlan& plan, const Room& room);

/// The sentences as the end of an error's message.
std::string AsRemedy(const std::vector<std::string>& advice);

}  // namespace tonnage::plugin
