#pragma once

#include <array>

#include "tonnage/blob.hpp"

namespace tonnage::plugin {

/// Host memory for one output whose shape changes. Zeroing new pages for each shape would take a
/// fair part of a GPU's inference, so small outputs take turns in two blocks.
class OutputMemory {
 public:
  /// Its contents are undefined. It shares no memory with a Blob that is still held.
  Blob::Ptr NewBlob(ElementType type, const Shape& shape);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    std::uint64_t size = 0;
  };

  std::array<Block, 2> blocks_;
};

}  // namespace tonnage::plugin
