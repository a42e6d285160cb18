#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/compile.hpp"
#include "tonnage/keys.hpp"

namespace tonnage::plugin {

/// A config, checked and resolved for one device.
struct Settings {
  int Requests() const { return requests.value_or(streams); }

  Config given;  ///< with each key in its present spelling
  int streams = 1;
  std::optional<int> requests;
  CompileOptions compile;
  std::string cache_directory;
  bool count_performance = false;

  std::optional<std::uint64_t> budget;
  std::optional<std::uint64_t> device_budget;
  bool adapt = false;
  bool share_weights = false;
  std::uint64_t max_allocation = 0;
  std::map<std::string, Shape> data_shapes;
};

/// Throws InvalidArgument, listing the valid keys or values.
Settings ParseSettings(const Config& config, const runtime::DeviceInfo& device);

/// The same checks, as far as they hold on every device.
void CheckConfig(Config config);

/// `base` with the entries of `overrides`, older spellings of keys included.
Config Overlay(Config base, const Config& overrides);

/// The value in effect, given or by default. Throws InvalidArgument for an unknown key.
std::string ConfigValue(const Settings& settings, const std::string& name);

std::vector<std::string> ConfigKeys();

}  // namespace tonnage::plugin
