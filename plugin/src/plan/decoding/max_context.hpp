#pragma once

#include "plan/planner.hpp"

namespace tonnage::plugin {

/// The MAX_CONTEXT at which the network's estimate fits, while at one more it does not, or the
/// model cannot take it; 0 if none fits.
std::uint64_t MaxContextSize(const std::shared_ptr<const graph::Model>& model,
                             const runtime::DeviceInfo& device, Settings settings,
                             const Room& room);

}  // namespace tonnage::plugin
