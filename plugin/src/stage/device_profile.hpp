#pragma once

#include <string>
#include <vector>

#include "memory/device_info.hpp"

namespace tonnage::plugin {

std::string WriteDeviceProfiles(const std::vector<runtime::DeviceInfo>& devices);

/// Reads a file of WriteDeviceProfiles, ignoring fields that it does not know. Throws
/// InvalidArgument.
std::vector<runtime::DeviceInfo> ReadDeviceProfiles(const std::string& path);

/// The index of the device called `name`, or for "AUTO" of the best. Throws InvalidArgument with
/// the names that there are.
std::size_t ChooseDevice(const std::vector<runtime::DeviceInfo>& devices, const std::string& name);

}  // namespace tonnage::plugin
