#include "execution/weight_return.hpp"

#include <algorithm>

#include "plan/stage_tree.hpp"

namespace tonnage::plugin {
namespace {

// Each piece costs a few calls and an event, and the last one overlaps nothing.
constexpr std::uint64_t kMostPieces = 12;
constexpr std::uint64_t kSmallestPiece = 4 << 20;

}  // namespace

void WeightReturn::Expect(const runtime::Buffer& buffer, std::uint64_t position) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t size = std::max(kSmallestPiece, Aligned(buffer.size() / kMostPieces + 1));
  for (std::uint64_t offset = 0; offset < buffer.size(); offset += size)
    pieces_.push_back({&buffer, offset, position + offset, std::min(size, buffer.size() - offset)});
  pending_ = true;
}

void WeightReturn::Send(std::uint64_t position, runtime::Staging& staging) {
  for (Piece& piece : pieces_) {
    if (piece.arrived) continue;
    const std::byte* from = source_ + piece.position;
    if (is_pinned_) {
      queue_.Write(*piece.to, piece.offset, from, piece.size);
    } else {
      // This keeps the host busy, which has layers to start first.
      if (piece.position >= position) return;
      staging.Upload(queue_, *piece.to, piece.offset, from, piece.size);
    }
    piece.arrived = queue_.Mark();
  }
}

std::uint64_t WeightReturn::Await(std::uint64_t position, runtime::Queue& queue,
                                  runtime::Staging& staging) {
  if (!pending_) return kAll;
  const std::lock_guard lock(mutex_);
  if (pieces_.empty()) return kAll;
  Send(position, staging);
  const auto beyond = std::ranges::lower_bound(pieces_, position, {}, &Piece::position);
  if (beyond != pieces_.begin()) queue.WaitFor(std::prev(beyond)->arrived);
  return beyond == pieces_.end() ? kAll : beyond->position;
}

void WeightReturn::Finish(runtime::Staging& staging) {
  if (!pending_) return;
  const std::lock_guard lock(mutex_);
  Send(kAll, staging);
  queue_.Finish();
  pieces_.clear();
  pending_ = false;
}

void WeightReturn::Rewind() noexcept {
  if (!pending_) return;
  const std::lock_guard lock(mutex_);
  queue_.Drain();
  for (Piece& piece : pieces_) piece.arrived.reset();
}

void WeightReturn::Clear() noexcept {
  const std::lock_guard lock(mutex_);
  pieces_.clear();
  pending_ = false;
}

}  // namespace tonnage::plugin
