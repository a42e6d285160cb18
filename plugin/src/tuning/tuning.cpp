#include "tuning/tuning.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "stage/json_input.hpp"
#include "stage/stage.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {

// Embedded by the build.
std::string_view TuningFile(std::string_view name);

namespace {

using nlohmann::json;
using DeviceTunings = std::map<std::string, Sizes>;

constexpr int kFileVersion = 1;
constexpr std::int64_t kLargestSize = 4096;
constexpr std::string_view kGroupSize = "group";

/// "kernel.size" for "kernel@shape.size".
std::string WithoutShape(const std::string& name) {
  const auto at = name.find('@');
  return at == std::string::npos ? name : name.substr(0, at) + name.substr(name.rfind('.'));
}

std::string ValidNames() {
  std::string names;
  for (const auto& [kernel, tiles] : KnownTiles()) {
    for (const auto& size : tiles.front().sizes) names += kernel + "." + size.first + ", ";
  }
  return names + "and <kernel>.group for any other kernel";
}

/// A kernel is named after its file, with a suffix if the file has several.
bool IsKernel(const std::string& name) {
  if (!KernelFile(name + ".cl").empty()) return true;
  const std::string_view file = KernelFile(name.substr(0, name.rfind('_')) + ".cl");
  return file.find("void " + name + "(") != std::string_view::npos;
}

bool IsValidName(const std::string& name) {
  const auto dot = name.rfind('.');
  if (dot == std::string::npos || dot == 0) return false;
  const std::string size = name.substr(dot + 1);
  const auto tiles = KnownTiles().find(name.substr(0, std::min(dot, name.find('@'))));
  if (tiles != KnownTiles().end()) return tiles->second.front().sizes.contains(size);
  return size == kGroupSize && IsKernel(name.substr(0, dot));
}

void Set(Sizes& sizes, const std::string& name, std::int64_t value) {
  if (!IsValidName(name)) {
    throw InvalidArgument(
        fmt::format("'{}' is not a tuning parameter. The valid ones are {}", name, ValidNames()));
  }
  if (value < 1 || value > kLargestSize) {
    throw InvalidArgument(fmt::format("The tuning parameter {} is {}: give a number from 1 to {}",
                                      name, value, kLargestSize));
  }
  sizes[name] = value;
}

Sizes ParseText(const std::string& text) {
  Sizes sizes;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream >> std::ws, item, ',');) {
    const auto equals = std::min(item.find('='), item.size());
    const char* end = item.data() + item.size();
    std::int64_t value = 0;
    const auto parsed = std::from_chars(std::min(item.c_str() + equals + 1, end), end, value);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      throw InvalidArgument(fmt::format(
          "Cannot read '{}' as tuning: write name=number, as in gemm_tiled.tile_m=64", item));
    }
    Set(sizes, item.substr(0, equals), value);
  }
  return sizes;
}

DeviceTunings ParseFile(const json& file) {
  if (file.at("version") != kFileVersion) {
    throw InvalidArgument(fmt::format("it has version {}, and this release reads version {}",
                                      file.at("version").dump(), kFileVersion));
  }
  using Kernels = std::map<std::string, std::map<std::string, std::int64_t>>;
  DeviceTunings devices;
  for (const auto& [device, kernels] : file.at("devices").get<std::map<std::string, Kernels>>()) {
    Sizes& tuning = devices[device];
    for (const auto& [kernel, sizes] : kernels) {
      for (const auto& [size, value] : sizes)
        Set(tuning, fmt::format("{}.{}", kernel, size), value);
    }
  }
  return devices;
}

DeviceTunings ReadFile(const std::string& path) {
  try {
    std::ifstream stream(path);
    if (!stream) throw InvalidArgument("it cannot be opened");
    return ParseFile(ParseIntegerJson(stream));
  } catch (const std::exception& error) {
    throw InvalidArgument(
        fmt::format("Cannot use the tuning file '{}': {}. Make one with `tonnage tune MODEL`", path,
                    error.what()));
  }
}

/// A size given for all of a kernel's shapes replaces the weaker ones for single shapes.
void Merge(Sizes& into, const Sizes& stronger) {
  std::erase_if(into,
                [&](const auto& size) { return stronger.contains(WithoutShape(size.first)); });
  for (const auto& [name, value] : stronger) into[name] = value;
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

}  // namespace

std::string_view KnownTilesText() { return TuningFile("tiles.json"); }

const std::map<std::string, std::vector<Tile>, std::less<>>& KnownTiles() {
  static const auto known = [] {
    std::map<std::string, std::vector<Tile>, std::less<>> result;
    const json table = json::parse(KnownTilesText());
    for (const auto& [kernel, rows] : table.items()) {
      for (const json& row : rows) {
        result[kernel].push_back({row.at("sizes").get<Sizes>(), row.value("step", 0.0),
                                  row.value("lone_step", 0.0), row.value("finish", 0.0),
                                  row.value("hidden", 0.0), row.value("residual", 0.0),
                                  row.value("activation", 0.0)});
      }
    }
    return result;
  }();
  return known;
}

Sizes ResolveTuning(const std::string& device_name, const std::string& file,
                    const std::string& text) {
  Sizes tuning;
  // The variable serves every device of a process, so its file need not know this one.
  if (const std::string path = Environment("TONNAGE_TUNING_FILE"); !path.empty()) {
    tuning = ReadFile(path)[device_name];
  }
  if (!file.empty()) {
    const DeviceTunings devices = ReadFile(file);
    if (!devices.contains(device_name)) {
      throw InvalidArgument(fmt::format(
          "The tuning file '{}' has nothing for the device '{}': run `tonnage tune` on it", file,
          device_name));
    }
    Merge(tuning, devices.at(device_name));
  }
  Merge(tuning, ParseText(Environment("TONNAGE_TUNING")));
  Merge(tuning, ParseText(text));
  return tuning;
}

}  // namespace tonnage::plugin
