#pragma once

#include <string>

#include "commands/top_view.hpp"
#include "report/report.hpp"
#include "report/timings.hpp"

/// All the JSON that the command writes. docs/cli.md lists the fields.
namespace tonnage::cli {

std::string ToJson(const Report& report, bool with_layers);
std::string ToJson(const Report& report, const Timings& timings, int percentile);
std::string ToJson(const std::vector<DeviceActivity>& devices);
/// The allocation timeline in the Trace Event format, which Perfetto opens.
std::string ToTrace(const Report& report);

/// The profiles of Core::GetDeviceProfiles, less those of other devices than `ids`.
std::string SelectProfiles(const std::string& profiles, const std::vector<std::string>& ids);

}  // namespace tonnage::cli
