#pragma once

#include <atomic>
#include <mutex>

#include "opencl/engine.hpp"
#include "opencl/staging.hpp"

namespace tonnage::plugin {

/// Sends an evicted network's weights back on a queue of its own, in pieces, so that the first
/// layers run while those of the last are on the bus. A position counts bytes through all the
/// blocks, which is the order of first use. The network's running inferences share it: whoever
/// needs a piece first sends it. Thread-safe.
class WeightReturn {
 public:
  static constexpr std::uint64_t kAll = UINT64_MAX;

  /// The blocks lie end to end at `source`.
  WeightReturn(runtime::Engine& engine, const std::byte* source, bool is_pinned)
      : source_(source), is_pinned_(is_pinned), queue_(engine) {}

  /// Adds a buffer to those that are to be filled. It sends nothing yet: the inputs, which the
  /// first layer needs too, would wait behind it.
  void Expect(const runtime::Buffer& buffer, std::uint64_t position);
  /// Has the commands that follow on `queue` wait for the bytes before `position`, and gives the
  /// position that they then do wait for.
  std::uint64_t Await(std::uint64_t position, runtime::Queue& queue, runtime::Staging& staging);
  /// Returns when all has arrived.
  void Finish(runtime::Staging& staging);
  /// After a failure: leaves the queue idle, and the sending to start again.
  void Rewind() noexcept;
  /// For an idle queue whose buffers are about to go.
  void Clear() noexcept;

 private:
  struct Piece {
    const runtime::Buffer* to;
    std::uint64_t offset;
    std::uint64_t position;
    std::uint64_t size;
    runtime::Event arrived;  ///< null until it is sent
  };

  void Send(std::uint64_t position, runtime::Staging& staging);

  const std::byte* const source_;
  const bool is_pinned_;
  runtime::Queue queue_;
  std::atomic<bool> pending_ = false;
  std::mutex mutex_;
  std::vector<Piece> pieces_;
};

}  // namespace tonnage::plugin
