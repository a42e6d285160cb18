#pragma once

#include <deque>
#include <functional>
#include <mutex>

namespace tonnage::plugin {

/// Runs one network's asynchronous inferences in order, a limited number at once. The threads
/// belong to the process, so a job may destroy the network. Thread-safe.
class Dispatcher {
 public:
  /// Neither part may throw. `finish` does not count against the limit, so it may block, and the
  /// dispatcher need not outlive it.
  struct Job {
    std::function<void()> run;
    std::function<void()> finish;
  };

  explicit Dispatcher(int limit) : limit_(limit) {}

  /// Throws OutOfMemory if there is no thread for it, and InferCancelled if the process is exiting.
  void Submit(Job job);

 private:
  void Start(Job job);
  void StartNext();

  const int limit_;
  std::mutex mutex_;
  std::deque<Job> waiting_;
  int running_ = 0;
};

}  // namespace tonnage::plugin
