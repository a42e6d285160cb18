#include "memory/residency.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/interruption.hpp"
#include "tonnage/error.hpp"
#include "tonnage/process.hpp"

namespace tonnage::runtime {
namespace {

/// Timers that are freeing memory, plus kExiting once exit() has begun to take the driver down.
std::atomic<int> busy_timers = 0;
constexpr int kExiting = INT_MIN / 2;

void StopTimersAtExit() {
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (IsForkedChild()) return;
    busy_timers += kExiting;
    for (int waits = 0; busy_timers != kExiting && waits < 5000; ++waits)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

}  // namespace

Residency::Tenant::Tenant(Residency& residency, Rank rank,
                          std::optional<Clock::duration> idle_timeout, std::function<void()> leave)
    : residency_(residency), rank_(rank), idle_timeout_(idle_timeout), leave_(std::move(leave)) {
  const Lock lock(residency.mutex_);
  if (idle_timeout) residency.StartTimer();
  residency.tenants_.push_back(this);
}

Residency::Tenant::~Tenant() {
  Evict();
  const Lock lock(residency_.mutex_);
  std::erase(residency_.tenants_, this);
}

void Residency::Tenant::Evict() {
  Lock lock(residency_.mutex_);
  ++evictions_asked_;
  residency_.changed_.wait(lock, [&] { return !running_ && !leaving_; });
  if (present_) residency_.Depart(lock, *this);
  --evictions_asked_;
  residency_.changed_.notify_all();
}

void Residency::Tenant::Touch() {
  const Lock lock(residency_.mutex_);
  residency_.MarkUsed(*this);
}

bool Residency::Search::MakeRoom() {
  Lock lock(residency_.mutex_);
  // What is on its way out may be enough.
  residency_.changed_.wait(lock,
                           [&] { return !residency_.leaving_ || residency_.departures_ != seen_; });
  if (residency_.departures_ == seen_) {
    const auto first = std::ranges::min_element(residency_.tenants_, {}, [](const Tenant* tenant) {
      return std::tuple(!tenant->IsIdle(), tenant->rank_, tenant->last_use_);
    });
    if (first == residency_.tenants_.end() || !(*first)->IsIdle()) {
      if (residency_.running_) ++residency_.shortages_;
      return false;
    }
    residency_.Depart(lock, **first);
  }
  seen_ = residency_.departures_;
  return true;
}

Residency::Turn::~Turn() { Yield(); }

void Residency::Turn::Pass() {
  passed_ = true;
  if (!kept_) Yield();
}

void Residency::Turn::Wait(Lock& lock, const std::function<bool()>& is_ready) const {
  const auto is_cancelled = [&] { return cancelled_ && *cancelled_; };
  WaitInterruptibly(residency_.changed_, lock, [&] { return is_ready() || is_cancelled(); });
  if (is_cancelled()) throw InferCancelled("The inference was cancelled while it waited for room");
}

void Residency::Turn::Take(Lock& lock) {
  if (!in_line_) residency_.line_.push_back(this);
  in_line_ = true;
  Wait(lock, [&] { return residency_.line_.front() == this; });
}

void Residency::Turn::Yield() {
  if (!std::exchange(in_line_, false)) return;
  const Lock lock(residency_.mutex_);
  std::erase(residency_.line_, this);
  residency_.changed_.notify_all();
}

/// One run of work on a tenant.
class Residency::Stay {
 public:
  Stay(Residency& residency, Tenant& tenant, Turn& turn) : residency_(residency), tenant_(tenant) {
    Lock lock(residency.mutex_);
    // Waiting for the tenant lets go of the lock, and a line may form meanwhile.
    for (;; residency.changed_.wait(lock)) {
      if (!residency.line_.empty()) turn.Take(lock);
      if (!tenant.leaving_ && !tenant.evictions_asked_) break;
    }
    joined_others_ = tenant.running_++ > 0;
    run_ = ++tenant.runs_;
    ++residency.running_;
  }
  Stay(const Stay&) = delete;
  Stay& operator=(const Stay&) = delete;

  ~Stay() {
    const Lock lock(residency_.mutex_);
    --tenant_.running_;
    --residency_.running_;
    ++residency_.runs_ended_;
    residency_.MarkUsed(tenant_);
    residency_.changed_.notify_all();
  }

  /// Whether other work on the tenant, which holds memory of its own, has overlapped this.
  bool HadCompany() const {
    const Lock lock(residency_.mutex_);
    return joined_others_ || tenant_.runs_ != run_;
  }

 private:
  Residency& residency_;
  Tenant& tenant_;
  bool joined_others_ = false;
  std::uint64_t run_ = 0;
};

Residency::~Residency() {
  Lock lock(mutex_);
  stopping_ = true;
  timer_reset_.notify_one();
  lock.unlock();
  if (timer_.joinable()) timer_.join();
}

void Residency::Run(Tenant* tenant, const Work& work, const std::atomic<bool>* cancelled) {
  Turn turn(*this, cancelled);
  for (bool alone = false;;) {
    const std::uint64_t shortages = shortages_;
    std::optional<Stay> stay;
    if (tenant) stay.emplace(*this, *tenant, turn);
    try {
      return work(turn);
    } catch (const OutOfMemory&) {
      const bool others_hold_it = shortages_ != shortages || (stay && stay->HadCompany());
      if (!others_hold_it || (alone && turn.in_line_)) throw;
    }
    stay.reset();
    turn.kept_ = turn.passed_;

    Lock lock(mutex_);
    const std::uint64_t ended = runs_ended_;
    turn.Take(lock);
    turn.Wait(lock, [&] { return !running_ || runs_ended_ != ended; });
    alone = !running_;
    // The work may have been lent more than it asked for, and would be again.
    if (alone) DropSpares(lock);
  }
}

void Residency::MarkUsed(Tenant& tenant) {
  tenant.present_ = true;
  tenant.last_use_ = ++uses_;
  if (!tenant.idle_timeout_) return;
  tenant.idle_since_ = Clock::now();
  if (tenant.idle_since_ + *tenant.idle_timeout_ < timer_due_) timer_reset_.notify_one();
}

void Residency::Depart(Lock& lock, Tenant& tenant) {
  tenant.present_ = false;
  tenant.leaving_ = true;
  ++leaving_;
  lock.unlock();
  tenant.leave_();
  lock.lock();
  tenant.leaving_ = false;
  --leaving_;
  ++departures_;
  changed_.notify_all();
}

void Residency::DropSpares(Lock& lock) {
  for (;;) {
    changed_.wait(lock, [&] { return !leaving_; });
    const auto spare = std::ranges::find_if(tenants_, [](const Tenant* tenant) {
      return tenant->rank_ == Rank::kSpare && tenant->IsIdle();
    });
    if (spare == tenants_.end()) return;
    Depart(lock, **spare);
  }
}

void Residency::StartTimer() try {
  StopTimersAtExit();
  if (!timer_.joinable()) timer_ = std::thread(&Residency::EvictTimedOut, this);
} catch (const std::system_error&) {
  throw OutOfMemory("The system refused a thread for IDLE_TIMEOUT");
}

void Residency::EvictTimedOut() {
  const auto due = [](const Tenant* tenant) {
    return tenant->idle_timeout_ && tenant->IsIdle() ? tenant->idle_since_ + *tenant->idle_timeout_
                                                     : Clock::time_point::max();
  };
  Lock lock(mutex_);
  while (!stopping_) {
    const auto first = std::ranges::min_element(tenants_, {}, due);
    timer_due_ = first == tenants_.end() ? Clock::time_point::max() : due(*first);
    if (timer_due_ == Clock::time_point::max()) {
      timer_reset_.wait(lock);
    } else if (timer_due_ > Clock::now()) {
      timer_reset_.wait_until(lock, timer_due_);
    } else {
      stopping_ = busy_timers++ < 0;
      if (!stopping_) Depart(lock, **first);
      --busy_timers;
    }
  }
}

}  // namespace tonnage::runtime
