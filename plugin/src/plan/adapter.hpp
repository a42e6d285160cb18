#pragma once

#include "plan/room.hpp"

namespace tonnage::plugin {

/// The plan of OVER_BUDGET=ADAPT: the one that the settings ask for if that fits, or else the
/// smallest within 10% of the fastest that does, or else the smallest that there is.
NetworkPlan Adapt(const StageCompiler& compiler, const Settings& settings, const Room& room);

/// Whether Adapt would find a plan that fits, given the one that does not.
bool CanAdapt(const NetworkPlan& plan, const Room& room);

/// A loaded plan with more of its weights streamed, so that it leaves `bytes` more for running
/// `node`. Nothing if no choice of weights leaves that much.
std::optional<NetworkPlan> StreamToMakeRoom(const NetworkPlan& plan, const StageNodePtr& node,
                                            std::uint64_t bytes);

}  // namespace tonnage::plugin
