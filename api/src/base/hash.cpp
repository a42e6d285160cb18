#include "base/hash.hpp"

#include <xxhash.h>

#include <array>

namespace tonnage {

Hasher& Hasher::Bytes(const void* data, std::size_t size) {
  // Not passed as the seed, which XXH3 mixes only weakly with a short input.
  const std::array<std::uint64_t, 2> pair = {value_, XXH3_64bits(data, size)};
  value_ = XXH3_64bits(pair.data(), sizeof pair);
  return *this;
}

}  // namespace tonnage
