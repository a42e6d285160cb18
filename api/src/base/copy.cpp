#include "base/copy.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <system_error>
#include <thread>

namespace tonnage {
namespace {

constexpr std::size_t kPieceBytes = 128 << 10;
// Below this, the copy is over before another thread has woken.
constexpr std::size_t kLeastSharedBytes = 1 << 20;
constexpr unsigned kMostThreads = 8;
// The parts of one transfer follow each other more closely than this.
constexpr std::chrono::microseconds kWakefulTime{200};

/// Writes past the cache. That spares reading the destination first, and a GPU fetches memory
/// faster than it does lines that several cores hold: together, half the time of an upload.
void CopyPastCache(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __SSE2__
  constexpr std::size_t kLine = 64;
  constexpr std::size_t kPrefetchDistance = 4096;
  done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % kLine);
  std::memcpy(to, from, done);
  for (; done + kLine <= bytes; done += kLine) {
    __builtin_prefetch(from + std::min(done + kPrefetchDistance, bytes), 0, 1);
    for (std::size_t at = done; at < done + kLine; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

/// Makes those writes visible to other threads and devices.
void FinishPastCache() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

/// Threads that help with one copy at a time. A caller takes pieces too, and waits only for those
/// that a thread has begun, so a forked child, which has no such threads, copies alone.
class Crew {
 public:
  /// Calls `copy(start, size)` for pieces that make up `bytes`. Returns false, having done nothing,
  /// if they are too few or the crew is at another copy.
  template <class CopyPiece>
  bool Share(std::size_t bytes, const CopyPiece& copy) {
    if (bytes < kLeastSharedBytes || busy_.test_and_set(std::memory_order_acquire)) return false;
    Hire();
    job_ = &copy;
    copy_ = [](const void* job, std::size_t start, std::size_t size) {
      (*static_cast<const CopyPiece*>(job))(start, size);
    };
    bytes_ = bytes;
    const auto pieces = static_cast<int>((bytes + kPieceBytes - 1) / kPieceBytes);
    unfinished_ = pieces;
    untaken_ = pieces;
    untaken_.notify_all();
    TakePieces();
    while (unfinished_) std::this_thread::yield();
    busy_.clear(std::memory_order_release);
    return true;
  }

 private:
  void Hire() {
    if (hired_) return;
    hired_ = true;
    try {
      for (unsigned i = 1; i < std::min(kMostThreads, std::thread::hardware_concurrency()); ++i)
        std::thread([this] { Serve(); }).detach();
    } catch (const std::system_error&) {
      // Fewer threads only take longer.
    }
  }

  [[noreturn]] void Serve() {
    for (;;) {
      TakePieces();
      const auto bedtime = std::chrono::steady_clock::now() + kWakefulTime;
      while (!untaken_ && std::chrono::steady_clock::now() < bedtime) continue;
      untaken_.wait(0);
    }
  }

  void TakePieces() {
    for (int left = untaken_; left > 0;) {
      if (!untaken_.compare_exchange_weak(left, left - 1)) continue;
      const std::size_t start = (left - 1) * kPieceBytes;
      copy_(job_, start, std::min(kPieceBytes, bytes_ - start));
      FinishPastCache();
      --unfinished_;
      left = untaken_;
    }
  }

  std::atomic_flag busy_;
  bool hired_ = false;
  const void* job_ = nullptr;
  void (*copy_)(const void* job, std::size_t start, std::size_t size) = nullptr;
  std::size_t bytes_ = 0;
  std::atomic<int> untaken_ = 0;
  std::atomic<int> unfinished_ = 0;
};

// It has nothing to destroy, so its threads may outlive main.
constinit Crew crew;

bool Overlap(const void* a, const void* b, std::size_t bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(a);
  const auto second = reinterpret_cast<std::uintptr_t>(b);
  return std::max(first, second) - std::min(first, second) < bytes;
}

/// `copy(copier, offset in the tensor, offset among the bytes, size)` moves one piece of a run.
template <class Copy>
void CopyBox(const Strided& box, std::size_t first, std::size_t bytes, const Copy& copy) {
  const auto copy_piece = [&](auto copier, std::size_t start, std::size_t size) {
    box.ForEach(first + start, size, [&](std::size_t at, std::size_t done, std::size_t run) {
      copy(copier, at, start + done, run);
    });
  };
  const auto shared = [&](std::size_t start, std::size_t size) {
    copy_piece(CopyPastCache, start, size);
  };
  if (!crew.Share(bytes, shared)) copy_piece(std::memcpy, 0, bytes);
}

}  // namespace

void CopyBytes(void* to, const void* from, std::size_t bytes) {
  if (!bytes || to == from) return;
  const auto copy = [&](std::size_t start, std::size_t size) {
    CopyPastCache(static_cast<std::byte*>(to) + start, static_cast<const std::byte*>(from) + start,
                  size);
  };
  if (Overlap(to, from, bytes) || !crew.Share(bytes, copy)) std::memmove(to, from, bytes);
}

void GatherBytes(std::byte* to, const std::byte* tensor, const Strided& box, std::size_t first,
                 std::size_t bytes) {
  CopyBox(box, first, bytes, [&](auto copier, std::size_t at, std::size_t done, std::size_t size) {
    copier(to + done, tensor + at, size);
  });
}

void ScatterBytes(std::byte* tensor, const Strided& box, std::size_t first, const std::byte* from,
                  std::size_t bytes) {
  CopyBox(box, first, bytes, [&](auto copier, std::size_t at, std::size_t done, std::size_t size) {
    copier(tensor + at, from + done, size);
  });
}

}  // namespace tonnage
