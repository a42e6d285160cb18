#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

#include "base/descriptor.hpp"

namespace tonnage {

/// Remembers which version of a file was opened, with no need to read all of it. Renaming,
/// deleting or linking the file, or changing its permissions, makes no new version. Thread-safe.
class FileVersion {
 public:
  /// `status` is that of `file`, which was opened at `path`.
  FileVersion(Descriptor file, const struct stat& status, const std::string& path);

  bool IsCurrent() const;
  /// The same for two looks at one version of one file.
  std::uint64_t Identity() const;

 private:
  Descriptor file_;  // closed if descriptors run short
  std::string path_;
  struct stat status_;
  std::uint64_t sample_;
};

}  // namespace tonnage
