#pragma once

#include <atomic>

#include "execution/request_tensors.hpp"

namespace tonnage::plugin {

/// Runs one inference on the caller's thread, as soon as a stream is free. It gives the profile,
/// which is empty without PERF_COUNT. A failure leaves the variables and the figures as they were;
/// if the driver refuses a larger arena, the network is left as after ReleaseMemory.
std::vector<ProfileInfo> RunInference(Network& network, RequestTensors& tensors,
                                      const std::atomic<bool>& cancelled,
                                      const InferenceProgress& progress);

}  // namespace tonnage::plugin
