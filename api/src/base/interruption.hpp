#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "tonnage/interruption.hpp"

namespace tonnage {

/// Waits until `is_ready` or the deadline, and says which. An InterruptionScope can end the wait
/// with InferCancelled, and `lock` is held again then too.
template <class Predicate>
bool WaitInterruptibly(
    std::condition_variable& changed, std::unique_lock<std::mutex>& lock, const Predicate& is_ready,
    std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max()) {
  while (!is_ready()) {
    const auto now = std::chrono::steady_clock::now();
    if (now >= deadline) return false;
    if (changed.wait_until(lock, std::min(deadline, now + InterruptionScope::kPeriod / 2),
                           is_ready))
      break;
    lock.unlock();  // The program's own code may call back.
    try {
      InterruptionScope::Poll();
    } catch (...) {
      lock.lock();
      throw;
    }
    lock.lock();
  }
  return true;
}

}  // namespace tonnage
