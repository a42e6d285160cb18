#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "tonnage/export.hpp"

namespace tonnage {

/// Read-only bytes, of a file or in memory, which copies and `owner` keep alive.
class TONNAGE_API MappedFile {
 public:
  /// `role` names the file in errors: "model", "weights". Throws InvalidModel.
  static MappedFile Open(const std::string& path, std::string_view role);
  static MappedFile FromMemory(std::string contents, std::string name = "the model in memory");

  /// The path, or the name given to bytes in memory.
  const std::string& name() const { return name_; }
  std::string_view bytes() const { return bytes_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  /// The same for two mappings of one version of one file.
  std::uint64_t identity() const { return identity_; }

 private:
  MappedFile() = default;

  std::string name_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  std::uint64_t identity_ = 0;
};

}  // namespace tonnage
