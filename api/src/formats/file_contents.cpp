#include "formats/file_contents.hpp"

namespace tonnage::formats {

graph::Constant TensorIn(const MappedFile& file, graph::TensorType type, std::uint64_t offset) {
  const std::string_view bytes = file.bytes();
  const std::uint64_t size = type.Bytes();
  if (offset > bytes.size() || size > bytes.size() - offset) {
    RejectFile(file,
               "'{}' is too short: it has {} bytes, and a tensor takes {} at offset {}. It is "
               "truncated or belongs to another model; download or convert it again",
               bytes.size(), size, offset);
  }
  return graph::Constant::Mapped(std::move(type), file, offset);
}

}  // namespace tonnage::formats
