#include "opencl/staging.hpp"

#include <algorithm>

#include "base/copy.hpp"

namespace tonnage::runtime {
namespace {

// A smaller piece spends more on calls, and a larger one overlaps less.
constexpr std::uint64_t kPieceBytes = 4 << 20;
constexpr std::size_t kCacheLine = 64;

}  // namespace

void Staging::Upload(Queue& queue, const Buffer& to, std::uint64_t offset, const std::byte* from,
                     std::uint64_t bytes, Event* done) {
  if (ring_.empty()) return queue.Write(to, offset, from, bytes, done);
  for (std::uint64_t sent = 0; sent < bytes;) {
    if (sent) queue.Flush();
    Piece& piece = Claim(bytes - sent);
    CopyBytes(piece.bytes.data(), from + sent, piece.bytes.size());
    queue.Write(to, offset + sent, piece.bytes.data(), piece.bytes.size(), &piece.moved);
    sent += piece.bytes.size();
  }
  if (done) Deliver();
}

void Staging::Download(Queue& queue, std::byte* to, const Buffer& from, std::uint64_t offset,
                       std::uint64_t bytes, Event* done) {
  if (ring_.empty()) return queue.Read(to, from, offset, bytes, done);
  for (std::uint64_t asked = 0; asked < bytes;) {
    Piece& piece = Claim(bytes - asked);
    piece.destination = to + asked;
    queue.Read(piece.bytes.data(), from, offset + asked, piece.bytes.size(), &piece.moved);
    asked += piece.bytes.size();
  }
  if (done) Deliver();
}

void Staging::Deliver() {
  while (!pieces_.empty()) RetireOldest();
  head_ = 0;
}

Staging::Piece& Staging::Claim(std::uint64_t bytes) {
  const std::size_t size = std::min({bytes, kPieceBytes, std::uint64_t{ring_.size()}});
  if (head_ + size > ring_.size()) head_ = 0;
  const std::span<std::byte> room = ring_.subspan(head_, size);
  const auto is_in_the_way = [&](const Piece& piece) {
    return piece.bytes.begin() < room.end() && room.begin() < piece.bytes.end();
  };
  while (std::ranges::any_of(pieces_, is_in_the_way)) RetireOldest();
  head_ += (size + kCacheLine - 1) / kCacheLine * kCacheLine;
  return pieces_.emplace_back(Piece{room});
}

void Staging::RetireOldest() {
  const Piece& piece = pieces_.front();
  Await(piece.moved);
  if (piece.destination) CopyBytes(piece.destination, piece.bytes.data(), piece.bytes.size());
  pieces_.pop_front();
}

}  // namespace tonnage::runtime
