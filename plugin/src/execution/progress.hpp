#pragma once

#include <mutex>

#include "tonnage/core.hpp"
#include "tonnage/interruption.hpp"

namespace tonnage::plugin {

/// Reports one phase of a load. Thread-safe.
class Progress {
 public:
  Progress(const ProgressCallback& callback, std::string_view phase, std::uint64_t total)
      : callback_(callback), phase_(phase), total_(total) {
    Advance(0);
  }

  void Advance(std::uint64_t amount) {
    InterruptionScope::Poll();
    if (!callback_) return;
    const std::lock_guard lock(mutex_);
    callback_(phase_, done_ += amount, total_);
  }

 private:
  const ProgressCallback& callback_;
  const std::string_view phase_;
  const std::uint64_t total_;
  std::mutex mutex_;
  std::uint64_t done_ = 0;
};

}  // namespace tonnage::plugin
