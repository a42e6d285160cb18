#pragma once

#include "memory/device_info.hpp"
#include "passes/passes.hpp"
#include "stage/stage.hpp"

namespace tonnage::plugin {

/// Passes, kernel choice and offset planning. Pure: it calls no driver and reads no large constant.
/// The stage's inputs and outputs are the graph's. Throws Unsupported.
Stage CompileStage(graph::Graph graph, const runtime::DeviceInfo& device,
                   const CompileOptions& options, const PassObserver& observe = {});

}  // namespace tonnage::plugin
