#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "tonnage/export.hpp"

namespace tonnage {

/// Builds a 64-bit key from a sequence of fields.
class TONNAGE_API Hasher {
 public:
  explicit Hasher(std::string_view kind) { Bytes(kind.data(), kind.size()); }

  Hasher& Bytes(const void* data, std::size_t size);
  Hasher& Number(std::uint64_t number) { return Bytes(&number, sizeof number); }
  Hasher& Numbers(std::span<const std::int64_t> numbers) {
    return Bytes(numbers.data(), numbers.size_bytes());
  }

  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0;
};

}  // namespace tonnage
