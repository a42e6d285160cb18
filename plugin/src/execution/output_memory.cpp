#include "execution/output_memory.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace tonnage::plugin {
namespace {

// Below this there is nothing to save. Above, a block is too much to keep idle.
constexpr std::uint64_t kFewestBytes = 32 << 10;
constexpr std::uint64_t kMostBytes = 4 << 20;

}  // namespace

Blob::Ptr OutputMemory::NewBlob(ElementType type, const Shape& shape) {
  const std::uint64_t bytes = ByteSize(type, ElementCount(shape));
  auto* block =
      std::ranges::find_if(blocks_, [](const Block& each) { return each.memory.use_count() <= 1; });
  if (bytes < kFewestBytes || bytes > kMostBytes || block == blocks_.end())
    return Blob::Create(type, shape);
  std::shared_ptr<void> memory = block->memory;
  if (block->size < bytes) {
    const std::uint64_t size = std::bit_ceil(bytes);
    memory.reset(std::malloc(size), std::free);
    if (!memory) return Blob::Create(type, shape);
    *block = {memory, size};
  }
  return Blob::Wrap(type, shape, memory.get(), memory);
}

}  // namespace tonnage::plugin
