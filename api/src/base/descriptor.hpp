#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <utility>

namespace tonnage {

/// Owns a file descriptor, or the -1 of a failed call.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

  /// Writes at the current position. After a failure, errno has the reason.
  bool WriteAll(std::string_view bytes) const {
    while (!bytes.empty()) {
      const auto written = write(number_, bytes.data(), bytes.size());
      if (written < 0 && errno == EINTR) continue;
      if (written <= 0) return false;
      bytes.remove_prefix(written);
    }
    return true;
  }

 private:
  int number_ = -1;
};

}  // namespace tonnage
