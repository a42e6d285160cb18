#include "execution/open_calls.hpp"

#include <fmt/core.h>

#include "tonnage/error.hpp"

namespace tonnage::plugin {

void OpenCalls::End::operator()(OpenCalls* calls) const {
  const std::lock_guard lock(calls->mutex_);
  if (--calls->count_ == 0) calls->ended_.notify_all();
}

OpenCalls::Call OpenCalls::Begin() {
  const std::lock_guard lock(mutex_);
  if (closed_)
    throw InvalidArgument(fmt::format("The network '{}' is closed: load it again", network_));
  ++count_;
  return Call(this);
}

void OpenCalls::Close(const std::function<void()>& free) {
  std::unique_lock lock(mutex_);
  closed_ = true;
  ended_.wait(lock, [&] { return count_ == 0; });
  lock.unlock();
  const std::lock_guard freeing(freeing_);
  if (!freed_) free();
  freed_ = true;
}

bool OpenCalls::closed() const {
  const std::lock_guard lock(mutex_);
  return closed_;
}

}  // namespace tonnage::plugin
