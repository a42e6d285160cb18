#include "execution/blob_memory.hpp"

#include "base/copy.hpp"

namespace tonnage::plugin {

void BufferMemory::Read(void* to, std::size_t bytes) {
  if (!bytes) return;
  if (OnHost()) {
    CopyBytes(to, OnHost(), bytes);
  } else {
    buffer_->engine().service_queue().ReadNow(to, *buffer_, 0, bytes);
  }
}

void BufferMemory::Write(const void* from, std::size_t bytes) {
  if (!bytes) return;
  if (OnHost()) {
    CopyBytes(OnHost(), from, bytes);
  } else {
    runtime::Queue& queue = buffer_->engine().service_queue();
    queue.WriteNow(*buffer_, 0, from, bytes);
    queue.Finish();
  }
}

const runtime::Buffer* DeviceBufferOf(const Blob& blob) {
  if (!blob.on_device()) return nullptr;
  const auto* memory = dynamic_cast<const BufferMemory*>(blob.memory().get());
  return memory ? memory->buffer().get() : nullptr;
}

const runtime::Buffer* PinnedBufferOf(const Blob& blob) {
  return IsPinned(blob) ? static_cast<const BufferMemory&>(*blob.memory()).buffer().get() : nullptr;
}

bool IsPinned(const Blob& blob) {
  const auto* memory = dynamic_cast<const BufferMemory*>(blob.memory().get());
  return memory && memory->buffer() &&
         memory->buffer()->block().type == runtime::MemoryType::kUsmHost;
}

}  // namespace tonnage::plugin
