#include "passes/passes.hpp"

#include <algorithm>

#include "passes/int8/int8.hpp"
#include "passes/matrices.hpp"

namespace tonnage::plugin {
namespace {

bool IsQuantised(const graph::ValueInfo& value) {
  return BitWidth(value.type.type) <= 8 && value.type.type != ElementType::boolean;
}

}  // namespace

Optimised Optimise(graph::Graph graph, const runtime::DeviceInfo& device,
                   const CompileOptions& options, const PassObserver& observe) {
  if (!options.fuse) {
    Holdings holdings = ChooseHoldings(graph, options.precision);
    return {std::move(graph), std::move(holdings)};
  }
  const auto run = [&](std::string_view name, auto pass, const auto&... arguments) {
    graph = pass(std::move(graph), arguments...);
    if (observe) observe(name, graph);
  };
  run("RecognisePatterns", RecognisePatterns);
  run("SplitVolumes", SplitVolumes, device, options);
  run("PruneRows", PruneRows);
  run("RecogniseGroupNorms", RecogniseGroupNorms);
  run("FoldScales", FoldScales, options.precision);
  if (options.int8) run("MultiplyLevels", MultiplyLevels, options.precision);
  const bool is_quantised = std::ranges::any_of(graph.values, IsQuantised);
  if (is_quantised) run("KeepWeightsCompressed", KeepWeightsCompressed);
  run("TieTables", TieTables, options);
  run("MergeProjections", MergeProjections);
  run("SplitGates", SplitGates);
  run("SplitSkipJoins", SplitSkipJoins);
  if (IsGpuShaped(device, options)) run("MergeShortcuts", MergeShortcuts);
  run("ShareResults", ShareResults);
  run("FoldIntoAttention", FoldIntoAttention);
  run("FoldRowMoves", FoldRowMoves, options);
  run("ComposeViews", ComposeViews);
  run("SinkTransposes", SinkTransposes);
  if (is_quantised) run("SkipByteRoundTrips", SkipByteRoundTrips);
  Holdings holdings = ChooseHoldings(graph, options.precision);
  run("FuseElementwise", FuseElementwise, holdings, options.precision);
  run("JoinProducts", JoinProducts, device, options);
  run("FoldNorms", FoldNorms, &holdings, device, options);
  run("JoinAttention", JoinAttention, holdings, device, options);
  run("JoinDepthwiseBlocks", JoinDepthwiseBlocks, holdings, device, options);
  // Joining depends on the shapes and changes the weights, which all shapes must share.
  if (!device.is_gpu && !options.dynamic && options.forced_kernels.empty() &&
      options.precision == ElementType::f32) {
    run("JoinSeparable", JoinSeparable, device.compute_units);
  }
  run("OrderForLowPeak", OrderForLowPeak);
  return {std::move(graph), std::move(holdings)};
}

}  // namespace tonnage::plugin
