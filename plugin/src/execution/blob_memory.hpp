#pragma once

#include "opencl/engine.hpp"
#include "tonnage/blob.hpp"

namespace tonnage::plugin {

/// A Blob's hold on a buffer, which is null for an empty tensor.
class BufferMemory final : public BlobMemory {
 public:
  BufferMemory(runtime::BufferPtr buffer, bool on_device)
      : buffer_(std::move(buffer)), on_device_(on_device) {}

  void* data() override { return buffer_ && !on_device_ ? buffer_->backing() : nullptr; }
  bool on_device() const override { return on_device_; }
  void Read(void* to, std::size_t bytes) override;
  void Write(const void* from, std::size_t bytes) override;

  const runtime::BufferPtr& buffer() const { return buffer_; }

 private:
  /// Where the tensor's value is, or null if only the driver can reach it.
  std::byte* OnHost() const { return on_device_ ? buffer_->host() : buffer_->backing(); }

  const runtime::BufferPtr buffer_;
  const bool on_device_;
};

/// The buffer of a device Blob, or null.
const runtime::Buffer* DeviceBufferOf(const Blob& blob);
/// The buffer of a Blob in pinned host memory, or null.
const runtime::Buffer* PinnedBufferOf(const Blob& blob);
bool IsPinned(const Blob& blob);

}  // namespace tonnage::plugin
