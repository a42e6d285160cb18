#pragma once

#include "memory/device_info.hpp"

namespace tonnage::runtime {

/// What a driver takes of the device's memory, beyond the bytes asked of it.
struct Granularity {
  static Granularity Of(const DeviceInfo& device);

  /// An allocation that shares a page is charged as if its neighbours were of its own size. A
  /// figure is thus a sum over allocations, and the same in an estimate as after a load.
  std::uint64_t Committed(std::uint64_t bytes) const;

  std::uint64_t page = 1;
  /// What allocations that share a page are rounded to. If it is a page, none do.
  std::uint64_t granule = 1;
  std::uint64_t queue_bytes = 0;  ///< for each command queue
};

}  // namespace tonnage::runtime
