#include "memory/granularity.hpp"

namespace tonnage::runtime {
namespace {

std::uint64_t RoundUp(std::uint64_t bytes, std::uint64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

Granularity Granularity::Of(const DeviceInfo& device) {
  // Measured against NVML. Of other drivers, all that is known is that they take whole pages.
  if (device.compute_capability > 0)
    return {.page = 2 << 20, .granule = 512, .queue_bytes = 512 << 10};
  return {.page = 4 << 10, .granule = 4 << 10};
}

std::uint64_t Granularity::Committed(std::uint64_t bytes) const {
  if (bytes == 0 || bytes >= page) return RoundUp(bytes, page);
  return page / (page / RoundUp(bytes, granule));
}

}  // namespace tonnage::runtime
