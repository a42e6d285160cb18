#pragma once

#include <map>
#include <string>

/// The names of metrics, config keys and config values, which are plain strings. An unknown one is
/// an error that lists the valid ones. docs/api.md describes each.
#define METRIC_KEY(name) #name
#define EXEC_NETWORK_METRIC_KEY(name) #name
#define METRIC_VALUE(name) #name
#define GPU_METRIC_KEY(name) "GPU_" #name
#define CONFIG_KEY(name) #name
#define GPU_CONFIG_KEY(name) "GPU_" #name
#define CONFIG_VALUE(name) #name

namespace tonnage {

using Config = std::map<std::string, std::string>;

}  // namespace tonnage
