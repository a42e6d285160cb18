#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "memory/ledger.hpp"
#include "opencl/handles.hpp"

namespace tonnage::runtime {

class Engine;
class Queue;

/// One driver allocation, committed, and counted in the ledger for as long as it lives. No
/// command may be using it when it goes.
class Buffer {
 public:
  enum class Contents : std::uint8_t { kZeros, kAny };

  /// `reservation` must cover the block. If the driver has no room, idle tenants leave. Throws
  /// OutOfMemory or DeviceError.
  Buffer(Engine& engine, AccountPtr account, const Block& block, Reservation& reservation,
         Contents contents = Contents::kZeros);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  /// Makes the destructor keep the room in `reservation`.
  void ReleaseInto(Reservation& reservation) { heir_ = &reservation; }

  const Block& block() const { return block_; }
  std::uint64_t size() const { return block_.size(); }
  /// Never repeats in a process, unlike an address or a driver handle.
  std::uint64_t id() const { return id_; }
  Engine& engine() const { return engine_; }
  /// Where the host reads and writes the bytes while no command uses them, or null.
  std::byte* host() const { return host_; }
  /// The host memory behind the buffer, or null. Unless it is also `host()`, the driver may keep a
  /// copy, so only a Queue::Write from these very bytes, or a Read into them, makes the two agree.
  /// OpenCL allows that in place of a mapping, and a driver that keeps no copy moves nothing.
  std::byte* backing() const { return host_ ? host_ : pages_; }

  /// Exactly one of these is set.
  _cl_mem* memory() const { return memory_.get(); }
  std::byte* usm() const { return usm_; }

 private:
  void Allocate(Reservation& reservation);
  void AllocateUsm();
  void AllocateOnHost();
  void AllocateOnDevice();
  void AllocatePinned();
  void Free();

  Engine& engine_;
  _cl_context* const context_;
  Queue& queue_;
  const AccountPtr account_;
  const Block block_;
  const Contents contents_;
  const std::uint64_t id_;
  Handle<_cl_mem> memory_;
  std::byte* usm_ = nullptr;
  std::byte* host_ = nullptr;
  std::byte* pages_ = nullptr;
  bool mapped_ = false;
  Reservation* heir_ = nullptr;
};

using BufferPtr = std::shared_ptr<Buffer>;

}  // namespace tonnage::runtime
