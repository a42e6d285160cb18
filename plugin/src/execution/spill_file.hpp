#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tonnage::plugin {

/// A mapped temporary file with no name. Streamed and evicted weights wait in one, already
/// converted and packed, so that they are pages which the system may drop, as the model's own file
/// is.
class SpillFile {
 public:
  /// Tries `folder`, then the system's temporary folders. Throws OutOfMemory if none has room.
  SpillFile(const std::string& folder, std::uint64_t size);
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  std::byte* data() const { return data_; }

 private:
  const std::uint64_t size_;
  std::byte* data_ = nullptr;
};

}  // namespace tonnage::plugin
