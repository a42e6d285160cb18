#pragma once

#include "execution/network.hpp"

namespace tonnage::plugin {

/// Runs a stage on the places that the stream has, and waits for it.
using RunAndWait = std::function<void(LoadedStagePtr)>;

/// Finds out, for a stage that has just raised its alarm, whether the overflow matters. If an
/// output depends on it, this throws PrecisionOverflow. If not, the right outputs are left in their
/// places on the device. It takes no device memory.
void InquireIntoOverflow(Network& network, const LoadedStage& stage, Stream& stream,
                         const RunAndWait& run);

}  // namespace tonnage::plugin
