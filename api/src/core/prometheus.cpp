#include <fmt/core.h>

#include "tonnage/memory.hpp"

namespace tonnage {
namespace {

std::string Label(std::string_view key, std::string_view value) {
  std::string text = fmt::format("{}=\"", key);
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

/// The samples of one metric, which the format wants together.
class Family {
 public:
  Family(std::string_view name, std::string_view help, std::string_view type = "gauge")
      : name_(name), text_(fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type)) {}

  void Add(const std::string& labels, std::optional<std::uint64_t> value) {
    if (value) text_ += fmt::format("{}{{{}}} {}\n", name_, labels, *value);
  }
  const std::string& text() const { return text_; }

 private:
  std::string_view name_;
  std::string text_;
};

/// Empty unless a network is ON_DEMAND.
std::string ResidencyText(const std::vector<MemorySnapshot>& snapshots) {
  Family resident("tonnage_resident", "Whether an ON_DEMAND network is on its device.");
  Family evictions("tonnage_evictions_total", "Times that a network left its device.", "counter");
  Family restores("tonnage_restores_total", "Times that a network came back.", "counter");
  bool any = false;
  for (const auto& snapshot : snapshots) {
    for (const auto& owner : snapshot.owners) {
      if (!owner.residency) continue;
      any = true;
      const std::string labels =
          Label("device", snapshot.device.name) + "," + Label("network", owner.name);
      resident.Add(labels, owner.residency->resident);
      evictions.Add(labels, owner.residency->evictions);
      restores.Add(labels, owner.residency->restores);
    }
  }
  return any ? resident.text() + evictions.text() + restores.text() : "";
}

}  // namespace

std::string ToPrometheusText(const std::vector<MemorySnapshot>& snapshots) {
  Family held("tonnage_memory_bytes", "Bytes held now.");
  Family peak("tonnage_memory_peak_bytes", "The most bytes that a network has held.");
  Family budget("tonnage_memory_budget_bytes", "A network's MEMORY_BUDGET.");
  Family files("tonnage_network_info", "The file that a network was read from.");
  Family device_held("tonnage_device_memory_bytes", "Bytes held now by all owners on a device.");
  Family device_peak("tonnage_device_memory_peak_bytes", "The most bytes held on a device.");
  Family device_budget("tonnage_device_memory_budget_bytes", "A device's DEVICE_MEMORY_BUDGET.");
  for (const auto& snapshot : snapshots) {
    const std::string device = Label("device", snapshot.device.name);
    device_held.Add(device, snapshot.device.current_bytes);
    device_peak.Add(device, snapshot.device.peak_bytes);
    device_budget.Add(device, snapshot.device.budget);
    for (const auto& owner : snapshot.owners) {
      const std::string network = device + "," + Label("network", owner.name);
      if (!owner.file.empty()) files.Add(network + "," + Label("file", owner.file), 1);
      peak.Add(network, owner.peak_bytes);
      budget.Add(network, owner.budget);
      for (const auto& [purpose, by_type] : owner.by_purpose) {
        for (const auto& [type, bytes] : by_type) {
          held.Add(fmt::format("{},{},{}", network, Label("type", type), Label("purpose", purpose)),
                   bytes);
        }
      }
    }
  }
  return held.text() + peak.text() + budget.text() + device_held.text() + device_peak.text() +
         device_budget.text() + files.text() + ResidencyText(snapshots);
}

}  // namespace tonnage
