#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "graph/constant.hpp"

namespace tonnage::files {

/// Read-only bytes, of a file or in memory, from which constants are cut without a copy.
/// Copies, and those constants, keep the bytes alive.
class MappedFile {
 public:
  /// `role` names the file in errors: "model", "weights". Throws InvalidModel.
  static MappedFile Open(const std::string& path, std::string_view role);
  static MappedFile FromMemory(std::string contents, std::string name = "the model in memory");

  /// The path, or the name given to bytes in memory.
  const std::string& name() const { return name_; }
  std::string_view bytes() const { return bytes_; }

  /// The dense little-endian tensor at `offset`. Throws InvalidModel if it passes the end.
  graph::Constant Tensor(graph::TensorType type, std::uint64_t offset) const;

 private:
  MappedFile() = default;

  std::string name_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  std::uint64_t identity_ = 0;
};

}  // namespace tonnage::files
