#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "memory/device_info.hpp"
#include "memory/ledger.hpp"
#include "opencl/buffer.hpp"
#include "opencl/handles.hpp"
#include "opencl/program.hpp"
#include "opencl/queue.hpp"

namespace tonnage::runtime {

struct Extensions;
class SharedLedger;

/// One OpenCL device. A process has one engine a device, which is never destroyed, so networks may
/// go in any order at exit. The context is made at first use. Thread-safe.
class Engine {
 public:
  /// Every device, GPUs first. Empty if there is no OpenCL loader or driver.
  static const std::vector<Engine*>& All();
  static GrandTotal& AllMemory();

  Engine(_cl_platform_id* platform, _cl_device_id* device, DeviceInfo info);
  ~Engine();

  const DeviceInfo& info() const { return info_; }
  Ledger& ledger() { return ledger_; }
  const SharedLedger& shared_ledger() const { return *shared_ledger_; }
  ProgramCache& programs() { return programs_; }

  /// Reserves, allocates and counts one block.
  BufferPtr Allocate(const AccountPtr& account, const Block& block);

  DeviceMemoryUsage Usage() const;
  /// What all processes leave free, if the system tells.
  std::optional<std::uint64_t> FreeMemory() const;
  /// Throws OutOfMemory if less than `bytes` is free, once idle tenants have left. Some drivers
  /// would accept the allocation and then page, or have the process killed.
  void RequireFree(std::uint64_t bytes);

  _cl_device_id* device() const { return device_; }
  _cl_context* context();
  /// For loading, and for copies outside an inference.
  Queue& service_queue();
  const Extensions& extensions() const { return *extensions_; }

 private:
  _cl_platform_id* const platform_;
  _cl_device_id* const device_;
  const DeviceInfo info_;
  const std::unique_ptr<Extensions> extensions_;
  const std::unique_ptr<SharedLedger> shared_ledger_;
  Ledger ledger_;
  ProgramCache programs_;
  std::atomic<std::uint64_t> unchecked_bytes_ = 0;

  std::recursive_mutex mutex_;
  Handle<_cl_context> context_;
  std::optional<Queue> service_queue_;
};

}  // namespace tonnage::runtime
