#pragma once

#include "tonnage/core.hpp"

namespace tonnage::cli {

/// Reads benchmark_app's JSON: keys for any device, and sections for one. It tells the user of each
/// section that is not for `device`.
Config ReadConfigFile(const std::string& path, const std::string& device);

}  // namespace tonnage::cli
