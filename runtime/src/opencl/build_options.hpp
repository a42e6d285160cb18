#pragma once

#include <string>

#include "opencl/handles.hpp"

namespace tonnage::runtime {

/// What every build on a device is told about its driver. It changes no plan, and so is not in a
/// DeviceInfo. Each option has a space before it.
std::string DriverOptions(_cl_device_id* device);

}  // namespace tonnage::runtime
