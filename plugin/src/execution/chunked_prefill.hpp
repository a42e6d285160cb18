#pragma once

#include <atomic>

#include "execution/request_tensors.hpp"

namespace tonnage::plugin {

/// RunInference for a network with a Prefill: once for each chunk of the tokens. A failure leaves
/// the variables as they were before the first.
std::vector<ProfileInfo> RunInChunks(Network& network, RequestTensors& tensors,
                                     const std::atomic<bool>& cancelled,
                                     const InferenceProgress& progress);

}  // namespace tonnage::plugin
