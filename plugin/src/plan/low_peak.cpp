#include "plan/low_peak.hpp"

#include "plan/network_plan.hpp"
#include "plan/tiles/early_layers.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::uint64_t kSmallestLender = 256 << 10;
/// A way that saves less than this share of the arena is not worth its launches.
constexpr std::uint64_t kLeastSavingDivisor = 8;

std::uint64_t LargestOutput(const graph::Graph& graph) {
  std::uint64_t bytes = 0;
  for (const graph::ValueId output : graph.outputs)
    bytes = std::max(bytes, graph.values[output].type.Bytes());
  return bytes;
}

}  // namespace

Stage CompileWithLowPeak(graph::Graph graph, const runtime::DeviceInfo& device,
                         CompileOptions options, const PassObserver& observe) {
  // Where the host shares the device's memory, an output may be the caller's mapped file.
  const std::uint64_t lendable = device.is_discrete ? LargestOutput(graph) : 0;
  if (options.dynamic || !options.reuse_memory || !options.fuse ||
      (lendable < kSmallestLender && !tiles::MayHaveLargeBatch(graph, options))) {
    return CompileStage(std::move(graph), device, options, observe);
  }

  Stage best = CompileStage(graph, device, options);
  const auto is_worth = [&](std::uint64_t saving) {
    return saving > 0 && saving >= ArenaBytes(best) / kLeastSavingDivisor;
  };
  const auto improves = [&](const graph::Graph& other) {
    Stage stage = CompileStage(other, device, options);
    if (!is_worth(ArenaBytes(best) - std::min(ArenaBytes(best), ArenaBytes(stage)))) return false;
    best = std::move(stage);
    return true;
  };
  const std::int64_t parts =
      tiles::MayHaveLargeBatch(graph, options) ? tiles::PartsNeeded(best, options) : 1;
  if (auto in_parts = tiles::WithEarlyLayersInParts(graph, best, options.precision, parts);
      in_parts && improves(*in_parts)) {
    graph = std::move(*in_parts);
  }
  if (lendable >= kSmallestLender && is_worth(lendable)) {
    options.lends_outputs = true;
    options.lends_outputs = improves(graph);
  }
  if (observe) return CompileStage(std::move(graph), device, options, observe);
  return best;
}

}  // namespace tonnage::plugin
