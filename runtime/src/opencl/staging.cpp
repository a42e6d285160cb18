#include "opencl/staging.hpp"

#include <algorithm>

#include "opencl/buffer.hpp"

namespace tonnage::runtime {
namespace {

// A smaller piece spends more on calls, and a larger one overlaps less.
constexpr std::uint64_t kPieceBytes = 4 << 20;
constexpr std::size_t kCacheLine = 64;

}  // namespace

void Staging::Upload(Queue& queue, const Buffer& to, std::uint64_t offset, const std::byte* from,
                     std::uint64_t bytes, Event* done) {
  Upload(queue, to, offset, from, Strided{.run = bytes}, done);
}

void Staging::Download(Queue& queue, std::byte* to, const Buffer& from, std::uint64_t offset,
                       std::uint64_t bytes, Event* done) {
  Download(queue, to, Strided{.run = bytes}, from, offset, done);
}

void Staging::Upload(Queue& queue, const Buffer& to, std::uint64_t offset, const std::byte* tensor,
                     const Strided& box, Event* done) {
  const std::uint64_t bytes = box.Size();
  if (ring_.empty() && box.levels.empty())
    return queue.Write(to, offset, tensor + box.offset, bytes, done);
  if (ring_.empty()) {
    queue.Finish();
    std::byte* dense = DenseFor(to, offset, bytes);
    GatherBytes(dense, tensor, box, 0, bytes);
    return queue.WriteNow(to, offset, dense, bytes);
  }
  for (std::uint64_t sent = 0; sent < bytes;) {
    if (sent) queue.Flush();
    Piece& piece = Claim(bytes - sent);
    GatherBytes(piece.bytes.data(), tensor, box, sent, piece.bytes.size());
    queue.Write(to, offset + sent, piece.bytes.data(), piece.bytes.size(), &piece.moved);
    sent += piece.bytes.size();
  }
  if (done) Deliver();
}

void Staging::Download(Queue& queue, std::byte* tensor, const Strided& box, const Buffer& from,
                       std::uint64_t offset, Event* done) {
  const std::uint64_t bytes = box.Size();
  if (ring_.empty() && box.levels.empty())
    return queue.Read(tensor + box.offset, from, offset, bytes, done);
  if (ring_.empty()) {
    std::byte* dense = DenseFor(from, offset, bytes);
    queue.ReadNow(dense, from, offset, bytes);
    return ScatterBytes(tensor, box, 0, dense, bytes);
  }
  for (std::uint64_t asked = 0; asked < bytes;) {
    Piece& piece = Claim(bytes - asked);
    piece.destination = tensor;
    piece.box = box;
    piece.first = asked;
    queue.Read(piece.bytes.data(), from, offset + asked, piece.bytes.size(), &piece.moved);
    asked += piece.bytes.size();
  }
  if (done) Deliver();
}

std::byte* Staging::DenseFor(const Buffer& buffer, std::uint64_t offset, std::uint64_t bytes) {
  if (buffer.backing()) return buffer.backing() + offset;
  if (dense_.size() < bytes) dense_.resize(bytes);
  return dense_.data();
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
  if (piece.destination)
    ScatterBytes(piece.destination, piece.box, piece.first, piece.bytes.data(), piece.bytes.size());
  pieces_.pop_front();
}

}  // namespace tonnage::runtime
