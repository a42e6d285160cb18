#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace tonnage::runtime {

/// Decides who leaves a device when memory runs short, and who waits. It knows nothing of bytes:
/// whoever is refused an allocation has one tenant leave, and tries again. Thread-safe.
///
/// Nothing waits for room while it holds any. Work that is refused undoes itself, and runs again in
/// its turn, during which no other tenant starts. So nothing deadlocks, and nothing starves.
class Residency {
 public:
  using Clock = std::chrono::steady_clock;
  /// Lower ones leave first. kSpare is for memory that nobody is using, and that has no contents.
  enum class Rank : std::uint8_t { kSpare, kLow, kMedium, kHigh };

  /// Memory that can leave the device while no work runs on it.
  class Tenant {
   public:
    /// `leave` frees the memory. It may run on any thread, and may neither throw nor ask for room.
    Tenant(Residency& residency, Rank rank, std::optional<Clock::duration> idle_timeout,
           std::function<void()> leave);
    Tenant(const Tenant&) = delete;
    Tenant& operator=(const Tenant&) = delete;
    /// Evicts it.
    ~Tenant();

    /// Lets its running work end, and has it leave before any more starts.
    void Evict();
    /// Says that it holds memory, and was used just now. Running work on it does the same.
    void Touch();

   private:
    friend class Residency;

    bool IsIdle() const { return present_ && !running_ && !leaving_; }

    Residency& residency_;
    const Rank rank_;
    const std::optional<Clock::duration> idle_timeout_;
    const std::function<void()> leave_;
    bool present_ = false;
    bool leaving_ = false;
    int running_ = 0;
    int evictions_asked_ = 0;
    std::uint64_t runs_ = 0;
    std::uint64_t last_use_ = 0;
    Clock::time_point idle_since_;
  };

  /// The search for room for one allocation. Begin it before the first try.
  class Search {
   public:
    explicit Search(Residency& residency) : residency_(residency), seen_(residency.departures_) {}

    /// Has one idle tenant leave, unless another has since the last try: the lowest rank first,
    /// then the least recently used. False if none is left, so that another try is of no use.
    bool MakeRoom();

   private:
    Residency& residency_;
    std::uint64_t seen_;
  };

  /// A place in the line of work that waits for room.
  class Turn {
   public:
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// Says that the work has the memory it expects to need, so the next in line may start. Work
    /// that is refused after all keeps its next turn to the end.
    void Pass();

   private:
    friend class Residency;

    Turn(Residency& residency, const std::atomic<bool>* cancelled)
        : residency_(residency), cancelled_(cancelled) {}
    void Wait(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_ready) const;
    void Take(std::unique_lock<std::mutex>& lock);
    void Yield();

    Residency& residency_;
    const std::atomic<bool>* const cancelled_;
    bool in_line_ = false;
    bool passed_ = false;
    bool kept_ = false;
  };

  using Work = std::function<void(Turn&)>;

  Residency() = default;
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;
  ~Residency();

  /// Runs `work`, and keeps `tenant`, which may be null, from leaving meanwhile. If `work` throws
  /// OutOfMemory while running tenants hold memory, it waits for one and runs again, so it must
  /// undo itself on failure. Do not call this from within `work`. Setting `cancelled` ends a wait
  /// with InferCancelled.
  void Run(Tenant* tenant, const Work& work, const std::atomic<bool>* cancelled = nullptr);

 private:
  class Stay;
  using Lock = std::unique_lock<std::mutex>;

  void MarkUsed(Tenant& tenant);
  void Depart(Lock& lock, Tenant& tenant);
  void DropSpares(Lock& lock);
  void StartTimer();
  void EvictTimedOut();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Tenant*> tenants_;
  int running_ = 0;
  int leaving_ = 0;
  std::uint64_t uses_ = 0;
  std::uint64_t runs_ended_ = 0;
  std::vector<Turn*> line_;  // It is the first one's turn.
  std::atomic<std::uint64_t> departures_ = 0;
  /// Searches that failed while tenants were running.
  std::atomic<std::uint64_t> shortages_ = 0;

  std::thread timer_;
  std::condition_variable timer_reset_;
  Clock::time_point timer_due_ = Clock::time_point::max();
  bool stopping_ = false;
};

}  // namespace tonnage::runtime
