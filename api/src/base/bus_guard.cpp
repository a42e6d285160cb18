#include "base/bus_guard.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <csignal>
#include <cstdint>
#include <mutex>
#include <utility>

namespace tonnage {
namespace {

thread_local BusGuard* innermost = nullptr;

std::mutex handler_mutex;
int guarded_threads = 0;
struct sigaction displaced;

void OnBusError(int signal, siginfo_t* info, void* /*context*/) {
  const bool is_fault = info->si_code > 0;
  if (is_fault && BusGuard::Absorb(info->si_addr)) return;
  // It is the application's. If that handler passes it back here, the default comes next.
  sigaction(signal, &displaced, nullptr);
  displaced = {};
  if (!is_fault) raise(signal);  // A fault comes again by itself.
}

void AddGuardedThread() {
  // A forked child may go on reading models, so it must not inherit the mutex locked.
  [[maybe_unused]] static const int once = pthread_atfork(
      [] { handler_mutex.lock(); }, [] { handler_mutex.unlock(); }, [] { handler_mutex.unlock(); });
  const std::lock_guard lock(handler_mutex);
  if (guarded_threads++ > 0) return;
  struct sigaction own {};
  own.sa_sigaction = OnBusError;
  own.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &own, &displaced);
}

void RemoveGuardedThread() {
  const std::lock_guard lock(handler_mutex);
  if (--guarded_threads > 0) return;
  // A handler that was set meanwhile stays.
  struct sigaction current {};
  sigaction(SIGBUS, nullptr, &current);
  if (current.sa_sigaction == OnBusError) sigaction(SIGBUS, &displaced, nullptr);
}

}  // namespace

BusGuard::BusGuard(std::string_view mapping, std::atomic<bool>& lost)
    : mapping_(mapping), lost_(lost), outer_(std::exchange(innermost, this)) {
  if (!outer_) AddGuardedThread();
}

BusGuard::~BusGuard() {
  if (!outer_) RemoveGuardedThread();
  innermost = outer_;
}

bool BusGuard::Absorb(const void* address) {
  for (const BusGuard* guard = innermost; guard; guard = guard->outer_) {
    void* const start = const_cast<char*>(guard->mapping_.data());
    const auto offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start);
    if (offset >= guard->mapping_.size()) continue;
    guard->lost_ = true;
    return mmap(start, guard->mapping_.size(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                -1, 0) != MAP_FAILED;
  }
  return false;
}

}  // namespace tonnage
