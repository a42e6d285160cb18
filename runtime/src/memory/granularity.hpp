#pragma once

#include <functional>
#include <map>

#include "memory/device_info.hpp"

namespace tonnage::runtime {

/// What a driver takes of the device's memory, beyond the bytes asked of it.
struct Granularity {
  static Granularity Of(const DeviceInfo& device);

  /// An allocation that shares a page is charged as if its neighbours were of its own size. A
  /// figure thus follows from one owner's allocations, and is the same in an estimate as after a
  /// load.
  std::uint64_t Committed(std::uint64_t bytes) const;

  std::uint64_t page = 1;
  /// What allocations that share a page are rounded to. If it is a page, none do.
  std::uint64_t granule = 1;
  std::uint64_t queue_bytes = 0;  ///< for each command queue
};

/// One owner's allocations of under a page. One of over half a page is charged for all of it, so
/// the smaller ones that fit beside it take nothing more.
class SharedPages {
 public:
  explicit SharedPages(Granularity granularity) : granularity_(granularity) {}

  /// A negative count takes them away.
  void Add(std::uint64_t bytes, std::int64_t count);
  void Add(const SharedPages& other);
  /// What the sum of Granularity::Committed is too high by.
  std::uint64_t Saving() const;

 private:
  Granularity granularity_;
  std::map<std::uint64_t, std::int64_t, std::greater<>> counts_;  // by size
};

}  // namespace tonnage::runtime
