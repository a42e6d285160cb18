#include "passes/passes.hpp"

#include <algorithm>

namespace tonnage::plugin {
namespace {

bool IsQuantised(const graph::ValueInfo& value) {
  return BitWidth(value.type.type) <= 8 && value.type.type != ElementType::boolean;
}

}  // namespace

graph::Graph Optimise(graph::Graph graph, const runtime::DeviceInfo& device,
                      const CompileOptions& options, const PassObserver& observe) {
  if (!options.fuse) return graph;
  const auto run = [&](std::string_view name, auto pass, auto... arguments) {
    graph = pass(std::move(graph), arguments...);
    if (observe) observe(name, graph);
  };
  run("RecognisePatterns", RecognisePatterns);
  run("FoldScales", FoldScales);
  run("MergeProjections", MergeProjections);
  run("ShareResults", ShareResults);
  run("ComposeViews", ComposeViews);
  run("SinkTransposes", SinkTransposes);
  if (std::ranges::any_of(graph.values, IsQuantised)) {
    run("SkipByteRoundTrips", SkipByteRoundTrips);
    run("KeepWeightsCompressed", KeepWeightsCompressed);
  }
  run("FuseElementwise", FuseElementwise);
  // Joining depends on the shapes and changes the weights, which all shapes must share.
  if (!device.is_gpu && !options.dynamic && options.forced_kernels.empty() &&
      options.precision == ElementType::f32) {
    run("JoinSeparable", JoinSeparable, device.compute_units);
  }
  run("OrderForLowPeak", OrderForLowPeak);
  return graph;
}

}  // namespace tonnage::plugin
