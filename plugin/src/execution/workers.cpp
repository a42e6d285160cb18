#include "execution/workers.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "tonnage/error.hpp"
#include "tonnage/interruption.hpp"
#include "tonnage/process.hpp"

namespace tonnage::plugin {
namespace {

constexpr auto kIdleTime = std::chrono::seconds(2);
constexpr auto kExitPatience = std::chrono::seconds(10);

class Workers {
 public:
  static Workers& Get() {
    static auto* const workers = new Workers;
    return *workers;
  }

  void Post(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    if (tasks_.size() + busy_ >= threads_) {
      try {
        std::thread([this] { Work(); }).detach();
        ++threads_;
      } catch (const std::system_error&) {
        if (!threads_) throw OutOfMemory("The system refused a thread for the inference");
      }
    }
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

  bool exiting() const { return exiting_; }

  /// Lets running inferences end before exit() destroys the driver under them, and cancels those
  /// that take too long.
  static void Quiesce() {
    Workers& workers = Get();
    if (IsForkedChild() || workers.exiting_.exchange(true)) return;
    std::unique_lock lock(workers.mutex_);
    const std::size_t own = is_worker_ ? 1 : 0;
    const auto is_quiet = [&] { return workers.tasks_.empty() && workers.busy_ <= own; };
    if (workers.finished_.wait_for(lock, kExitPatience, is_quiet)) return;
    workers.out_of_patience_ = true;
    workers.finished_.wait_for(lock, kExitPatience, is_quiet);
  }

 private:
  Workers() { std::atexit(Quiesce); }

  void Work() {
    is_worker_ = true;
    const InterruptionScope scope([this] { return out_of_patience_.load(); });
    std::unique_lock lock(mutex_);
    while (posted_.wait_for(lock, kIdleTime, [&] { return !tasks_.empty(); })) {
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      ++busy_;
      lock.unlock();
      task();
      task = nullptr;
      lock.lock();
      --busy_;
      finished_.notify_all();
    }
    --threads_;
  }

  static inline thread_local bool is_worker_ = false;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  std::deque<std::function<void()>> tasks_;
  std::size_t threads_ = 0;
  std::size_t busy_ = 0;
  std::atomic<bool> exiting_ = false;
  std::atomic<bool> out_of_patience_ = false;
};

/// The main thread's own objects go before every static one, even those that the driver makes
/// after the atexit handler is set.
struct ExitGuard {
  ~ExitGuard() {
    if (gettid() == getpid()) Workers::Quiesce();
  }
};

}  // namespace

void PostToWorker(std::function<void()> task) { Workers::Get().Post(std::move(task)); }

bool AcceptsWork() {
  if (Workers::Get().exiting()) return false;
  [[maybe_unused]] static thread_local const ExitGuard guard;
  return true;
}

}  // namespace tonnage::plugin
