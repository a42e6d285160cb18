#include "report/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "files.hpp"
#include "report/json.hpp"

namespace tonnage::cli {

Report Measure(const Core& core, const std::string& device,
               const std::vector<ExecutableNetwork>& networks) {
  Report report;
  const MemorySnapshot snapshot = core.GetMemorySnapshot(device);
  static_cast<MemoryFigures&>(report.device) = snapshot.device;
  for (const ExecutableNetwork& network : networks) {
    MemoryEstimate& entry = report.networks.emplace_back();
    static_cast<MemoryFigures&>(entry) = network.GetMemory();
    entry.plan = network.GetMemoryPlan();
  }
  for (const MemoryFigures& owner : snapshot.owners) {
    const bool listed = std::ranges::count(report.networks, owner.name, &MemoryFigures::name) > 0;
    if (!listed && owner.current_bytes > 0) report.other_owners.push_back(owner);
  }
  report.timeline = core.GetMemoryTimeline(device);
  report.usage = core.GetMetric(device, GPU_METRIC_KEY(DEVICE_MEMORY_USAGE));
  return report;
}

std::size_t PeakLayer(const MemoryPlan& plan) {
  return std::ranges::max_element(plan.layers, {}, &LayerMemory::live_bytes) - plan.layers.begin();
}

void Publish(const Report& report, const Options& options) {
  if (options.json) {
    fmt::print("{}\n", ToJson(report, options.layers));
  } else {
    PrintTables(report, options.layers);
  }
  if (!options.report_file.empty()) WriteFile(options.report_file, {ToHtml(report)});
  if (!options.trace_file.empty()) WriteFile(options.trace_file, {ToTrace(report), "\n"});
}

}  // namespace tonnage::cli
