#pragma once

#include <functional>
#include <map>
#include <string>

#include "plan/planner.hpp"
#include "tonnage/parameter.hpp"

namespace tonnage::plugin {

using MetricTable = std::map<std::string, std::function<Parameter()>>;

/// The metrics that networks and devices have alike.
MetricTable MemoryMetrics(const std::function<MemoryFigures()>& figures);

/// Adds SUPPORTED_METRICS and SUPPORTED_CONFIG_KEYS. An unknown key throws InvalidArgument with the
/// valid ones. `subject` completes "is not a metric of".
Parameter Answer(MetricTable metrics, const std::string& key, std::string_view subject);

/// The batch size N at which the network's estimate fits, while at N + 1 it does not; 0 if none
/// does.
std::uint64_t MaxBatchSize(const CNNNetwork& network, const runtime::DeviceInfo& device,
                           Settings settings, const Room& room);

}  // namespace tonnage::plugin
