#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

namespace tonnage::plugin {

/// Counts the calls that are using a network's memory, so that Close can wait for them and refuse
/// new ones. Thread-safe.
class OpenCalls {
  struct End {
    void operator()(OpenCalls* calls) const;
  };

 public:
  /// A call lasts as long as this does, on any thread.
  using Call = std::unique_ptr<OpenCalls, End>;

  explicit OpenCalls(std::string network) : network_(std::move(network)) {}

  /// Throws InvalidArgument once Close has begun.
  Call Begin();
  /// Waits for the calls, then runs `free`, unless an earlier Close has.
  void Close(const std::function<void()>& free);
  bool closed() const;

 private:
  const std::string network_;
  std::mutex freeing_;
  bool freed_ = false;
  mutable std::mutex mutex_;
  std::condition_variable ended_;
  int count_ = 0;
  bool closed_ = false;
};

}  // namespace tonnage::plugin
