#pragma once

#include <atomic>
#include <string_view>

namespace tonnage {

/// Touching a mapped page that its file no longer has, or that the disk cannot deliver, raises
/// SIGBUS. While a guard lives, its thread survives that within `mapping`: all of it then reads as
/// zeros, and `lost` is set. The process has the handler only while there is a guard.
class BusGuard {
 public:
  BusGuard(std::string_view mapping, std::atomic<bool>& lost);
  BusGuard(const BusGuard&) = delete;
  BusGuard& operator=(const BusGuard&) = delete;
  ~BusGuard();

  /// Whether a guard of this thread has dealt with a fault at `address`.
  static bool Absorb(const void* address);

 private:
  const std::string_view mapping_;
  std::atomic<bool>& lost_;
  BusGuard* const outer_;
};

}  // namespace tonnage
