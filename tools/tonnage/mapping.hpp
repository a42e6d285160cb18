#pragma once

#include <memory>
#include <span>
#include <string>

namespace tonnage::cli {

/// A file's bytes as pages that the system loads and drops by itself, so that a tensor can be
/// larger than the memory. If the file is cut short meanwhile, the command ends with a message.
class Mapping {
 public:
  /// Null if the file is small, or cannot be mapped, as a pipe cannot. Writes do not reach it.
  static std::shared_ptr<Mapping> OfFile(const std::string& path);
  /// A new file with no name yet, on the disk that has `folder`. Null if that cannot make one.
  /// Throws InvalidArgument if the disk has no room.
  static std::shared_ptr<Mapping> Create(const std::string& folder, std::size_t size);

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::span<char> bytes() const { return bytes_; }
  /// Makes what was created the file at `path`, as WriteFile would.
  void SaveAs(const std::string& path) const;

 private:
  explicit Mapping(int descriptor) : descriptor_(descriptor) {}
  bool Map(std::size_t size, int flags);

  const int descriptor_;
  std::span<char> bytes_;
};

}  // namespace tonnage::cli
