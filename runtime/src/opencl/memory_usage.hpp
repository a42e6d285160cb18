#pragma once

#include <cstdint>

#include "memory/device_info.hpp"
#include "opencl/handles.hpp"
#include "tonnage/memory.hpp"

namespace tonnage::runtime {

/// Asks whichever of NVML, AMD's driver and the kernel knows the device. `ledger_bytes` is what
/// this process has allocated on it.
DeviceMemoryUsage QueryUsage(_cl_device_id* device, const DeviceInfo& info,
                             std::uint64_t ledger_bytes);

}  // namespace tonnage::runtime
