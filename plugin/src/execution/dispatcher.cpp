#include "execution/dispatcher.hpp"

#include <utility>

#include "execution/workers.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {

void Dispatcher::Submit(Job job) {
  if (!AcceptsWork()) throw InferCancelled("The process is exiting");
  const std::lock_guard lock(mutex_);
  if (running_ < limit_) {
    Start(std::move(job));
    ++running_;
  } else {
    waiting_.push_back(std::move(job));
  }
}

void Dispatcher::Start(Job job) {
  PostToWorker([this, job = std::move(job)] {
    job.run();
    StartNext();
    job.finish();
  });
}

void Dispatcher::StartNext() {
  const std::lock_guard lock(mutex_);
  if (waiting_.empty()) {
    --running_;
    return;
  }
  Start(std::move(waiting_.front()));
  waiting_.pop_front();
}

}  // namespace tonnage::plugin
