#include <fmt/core.h>

#include "commands/commands.hpp"
#include "models.hpp"
#include "report/json.hpp"
#include "terminal.hpp"

namespace tonnage::cli {

void Devices(const Options& options) {
  const Core core;
  // With no device at all, this throws the error that says how to get one.
  const std::string chosen = ResolveDevice(core, options.device);
  const std::vector<std::string> ids =
      options.device == "AUTO" ? core.GetAvailableDevices() : std::vector{chosen};
  if (options.json) {
    fmt::print("{}\n", SelectProfiles(core.GetDeviceProfiles(), ids));
    return;
  }

  Table table("llrrrl", {"Device", "name", "total", "free", "largest buffer", "precision"});
  for (const std::string& id : ids) {
    const Statistics usage = core.GetMetric(id, GPU_METRIC_KEY(DEVICE_MEMORY_USAGE));
    const auto figure = [&](const char* key) {
      return usage.contains(key) ? FormatBytes(usage.at(key)) : "unknown";
    };
    table.Add({id, core.GetMetric(id, METRIC_KEY(FULL_DEVICE_NAME)), figure("total"),
               figure("free"),
               FormatBytes(core.GetMetric(id, GPU_METRIC_KEY(DEVICE_MAX_ALLOC_MEM_SIZE))),
               core.GetConfig(id, CONFIG_KEY(INFERENCE_PRECISION_HINT))});
  }
  table.Print();
  if (ids.size() > 1) fmt::print("\nAUTO chooses {}.\n", chosen);
}

}  // namespace tonnage::cli
