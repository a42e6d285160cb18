#pragma once

#include <cstdint>
#include <optional>

#include "opencl/handles.hpp"

namespace tonnage::runtime {

struct NvmlMemory {
  std::uint64_t total = 0;
  std::uint64_t free = 0;
  /// What this process uses. In a container NVML may give the host's process ids, and so not know.
  std::optional<std::uint64_t> own;
};

/// What NVIDIA's management library says of a device of `size` bytes, which may be a card or a MIG
/// slice of one. Nothing if the library is missing, or if it is not clear which slice is meant.
std::optional<NvmlMemory> QueryNvml(_cl_device_id* device, std::uint64_t size);

}  // namespace tonnage::runtime
