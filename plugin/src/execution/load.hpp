#pragma once

#include "core/plugin.hpp"
#include "execution/devices.hpp"

namespace tonnage::plugin {

/// Sets a device's budget, and puts the old one back unless it is kept.
class DeviceBudgetChange {
 public:
  DeviceBudgetChange(runtime::Ledger& ledger, std::optional<std::uint64_t> budget);
  DeviceBudgetChange(const DeviceBudgetChange&) = delete;
  DeviceBudgetChange& operator=(const DeviceBudgetChange&) = delete;
  ~DeviceBudgetChange();

  void Keep() { kept_ = true; }

 private:
  runtime::Ledger& ledger_;
  const std::optional<std::uint64_t> before_;
  bool kept_ = false;
};

/// Plans and loads a network on a device that is present.
std::shared_ptr<IExecutableNetwork> LoadNetwork(const std::shared_ptr<const graph::Model>& model,
                                                const Target& target, const Settings& settings,
                                                const ProgressCallback& callback);

/// Which layers the device can run, found by planning.
QueryNetworkResult QueryNetwork(const std::shared_ptr<const graph::Model>& model,
                                const runtime::DeviceInfo& device, const Settings& settings);

}  // namespace tonnage::plugin
