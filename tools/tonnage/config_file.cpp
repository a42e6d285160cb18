#include "config_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "files.hpp"
#include "terminal.hpp"
#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string ToConfigValue(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "YES" : "NO";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

/// How closely a section names the device: 0 for not at all.
int Closeness(std::string section, const std::string& device) {
  std::ranges::transform(section, section.begin(), [](unsigned char c) { return std::toupper(c); });
  if (section == device + ".0") return 4;
  if (section == device) return 3;
  if (section == device.substr(0, device.find('.'))) return 2;
  return section == "AUTO" ? 1 : 0;
}

}  // namespace

Config ReadConfigFile(const std::string& path, const std::string& device) {
  const auto at_most_two_levels = [&](int depth, Json::parse_event_t, Json&) {
    if (depth <= 2) return true;
    throw InvalidArgument(fmt::format("the config file '{}' has a value that is nested", path));
  };
  const Json json = Json::parse(ReadFile(path), at_most_two_levels, /*allow_exceptions=*/false);
  if (!json.is_object()) {
    throw InvalidArgument(fmt::format(
        R"(the config file '{}' is not JSON like {{"GPU": {{"NUM_STREAMS": "2"}}}})", path));
  }
  Config config;
  std::multimap<int, const Json*> sections;
  for (const auto& [key, value] : json.items()) {
    if (!value.is_object()) {
      config[key] = ToConfigValue(value);
    } else if (const int closeness = Closeness(key, device)) {
      sections.emplace(closeness, &value);
    } else {
      Note(fmt::format("the section '{}' of '{}' is not used, since the device is {}", key, path,
                       device));
    }
  }
  for (const auto& [closeness, section] : sections) {
    for (const auto& [key, value] : section->items()) config[key] = ToConfigValue(value);
  }
  return config;
}

}  // namespace tonnage::cli
