#include "memory/granularity.hpp"

#include <algorithm>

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

void SharedPages::Add(std::uint64_t bytes, std::int64_t count) {
  const std::uint64_t size = RoundUp(bytes, granularity_.granule);
  if (size == 0 || size >= granularity_.page) return;
  if ((counts_[size] += count) == 0) counts_.erase(size);
}

void SharedPages::Add(const SharedPages& other) {
  for (const auto& [size, count] : other.counts_) Add(size, count);
}

std::uint64_t SharedPages::Saving() const {
  const auto first_small = counts_.lower_bound(granularity_.page / 2);
  if (first_small == counts_.begin()) return 0;
  decltype(counts_) small(first_small, counts_.end());
  std::uint64_t saving = 0;
  for (auto large = counts_.begin(); large != first_small; ++large) {
    for (std::int64_t page = 0; page < large->second && !small.empty(); ++page) {
      std::uint64_t room = granularity_.page - large->first;
      for (auto guest = small.lower_bound(room); guest != small.end();
           guest = small.lower_bound(room)) {
        const auto count = std::min<std::int64_t>(guest->second, room / guest->first);
        room -= count * guest->first;
        saving += count * granularity_.Committed(guest->first);
        if ((guest->second -= count) == 0) small.erase(guest);
      }
    }
  }
  return saving;
}

}  // namespace tonnage::runtime
