#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tonnage/export.hpp"

namespace tonnage {

/// Checksummed files in a folder that many processes may share. It never fails: a damaged entry
/// is a miss, and one that cannot be written is skipped. The least recently used go first.
class TONNAGE_API DiskCache {
 public:
  static constexpr std::uint64_t kDefaultCapacity = std::uint64_t{512} << 20;

  /// An empty `directory` gives a cache that holds nothing.
  explicit DiskCache(std::string directory, std::uint64_t capacity = kDefaultCapacity);

  /// $TONNAGE_CACHE_DIR, $XDG_CACHE_HOME/tonnage or ~/.cache/tonnage; empty if there is no home.
  static std::string DefaultDirectory();

  std::optional<std::string> Load(const std::string& key) const;
  void Store(const std::string& key, std::string_view bytes) const;

 private:
  std::string PathOf(const std::string& key) const;
  void Trim() const;

  std::string directory_;
  std::uint64_t capacity_;
};

/// A 128-bit hash as 32 hexadecimal digits.
TONNAGE_API std::string Fingerprint(std::string_view bytes);

}  // namespace tonnage
