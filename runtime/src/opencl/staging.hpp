#pragma once

#include <cstddef>
#include <list>
#include <span>

#include "base/copy.hpp"
#include "opencl/queue.hpp"

namespace tonnage::runtime {

/// Moves ordinary host memory to and from a device through a ring of pinned memory, a piece at a
/// time, so that the host copies one piece while the bus carries the last. A driver left to itself
/// does that on one thread, at a tenth of the bus's speed. Not thread-safe.
///
/// Its calls wait only when the ring is full. After a failure, drain the queues before the ring or
/// any memory that was given goes.
class Staging {
 public:
  /// With no ring, transfers go straight to the driver, as suits memory that is itself pinned.
  explicit Staging(std::span<std::byte> ring = {}) : ring_(ring) {}
  /// Another ring may only follow Deliver.
  void Use(std::span<std::byte> ring) { ring_ = ring; }

  /// With `done`, a transfer through the ring has ended on return, and leaves no event.
  void Upload(Queue& queue, const Buffer& to, std::uint64_t offset, const std::byte* from,
              std::uint64_t bytes, Event* done = nullptr);
  void Download(Queue& queue, std::byte* to, const Buffer& from, std::uint64_t offset,
                std::uint64_t bytes, Event* done = nullptr);
  /// The same for a box of a tensor, which lies dense on the device. With no ring, one that has
  /// gaps has moved on return.
  void Upload(Queue& queue, const Buffer& to, std::uint64_t offset, const std::byte* tensor,
              const Strided& box, Event* done = nullptr);
  void Download(Queue& queue, std::byte* tensor, const Strided& box, const Buffer& from,
                std::uint64_t offset, Event* done = nullptr);
  /// Hands over what was downloaded through the ring, each piece as it arrives, and empties it.
  void Deliver();

 private:
  struct Piece {
    std::span<std::byte> bytes;
    std::byte* destination = nullptr;  ///< null for an upload
    Strided box;                       ///< of the destination
    std::size_t first = 0;             ///< in that box
    Event moved;
  };

  /// Room for the next piece of a transfer that has `bytes` to go.
  Piece& Claim(std::uint64_t bytes);
  void RetireOldest();
  /// Where a box is made dense without a ring: in the buffer's own pages, if it has any.
  std::byte* DenseFor(const Buffer& buffer, std::uint64_t offset, std::uint64_t bytes);

  std::span<std::byte> ring_;
  std::size_t head_ = 0;
  std::list<Piece> pieces_;  // oldest first
  std::vector<std::byte> dense_;
};

}  // namespace tonnage::runtime
