#pragma once

#include "memory/device_info.hpp"
#include "passes/passes.hpp"
#include "stage/stage.hpp"

namespace tonnage::plugin {

/// Passes, kernel choice and offset planning. Pure: it calls no driver and reads no large constant.
/// The stage's inputs and outputs are the graph's. Throws Unsupported.
Stage CompileStage(graph::Graph graph, const runtime::DeviceInfo& device,
                   const CompileOptions& options, const PassObserver& observe = {});

/// The same graph for `rows` entries along axis 0 of every input and output, or nothing unless the
/// graph proves that no row depends on another. It compiles to the same weights.
std::optional<graph::Graph> Rebatch(const graph::Graph& graph, std::int64_t rows);
/// Why Rebatch gives nothing for a graph whose first input has rows. Empty if it gives a graph.
std::string ObstacleToRebatch(const graph::Graph& graph);

}  // namespace tonnage::plugin
