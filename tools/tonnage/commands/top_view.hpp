#pragma once

#include <string>
#include <vector>

#include "tonnage/memory.hpp"

namespace tonnage::cli {

/// What `top` knows of one device.
struct DeviceActivity : AllProcessesSnapshot {
  std::string full_name;
  Statistics usage;  ///< "total", "free" and "used", where known
};

struct TopStyle {
  int columns = 0;  ///< 0 cuts nothing
  bool has_colour = false;
  bool has_unicode = false;
};

/// The meaning of each mark in the bars.
std::string DrawLegend(const TopStyle& style);
/// Each device's bars, and a row for each of its processes and their owners.
std::vector<std::string> DrawDevices(const std::vector<DeviceActivity>& devices,
                                     const TopStyle& style);

}  // namespace tonnage::cli
