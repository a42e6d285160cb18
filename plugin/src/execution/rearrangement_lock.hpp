#pragma once

#include <mutex>
#include <shared_mutex>

namespace tonnage::plugin {

/// A shared mutex whose writer does not starve: while one waits, no new reader comes in.
class RearrangementLock {
 public:
  std::shared_lock<std::shared_mutex> Share() {
    const std::lock_guard turn(turnstile_);
    return std::shared_lock(mutex_);
  }
  std::unique_lock<std::shared_mutex> Own() {
    const std::lock_guard turn(turnstile_);
    return std::unique_lock(mutex_);
  }

 private:
  std::mutex turnstile_;
  std::shared_mutex mutex_;
};

}  // namespace tonnage::plugin
