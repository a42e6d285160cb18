#include "opencl/buffer.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "opencl/driver.hpp"
#include "opencl/engine.hpp"
#include "tonnage/error.hpp"

namespace tonnage::runtime {
namespace {

constexpr cl_bitfield kLocationHostNv = 1;
constexpr std::size_t kPageSize = 4096;

std::uint64_t NextId() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

void CheckAllocation(cl_int status, std::uint64_t bytes) {
  if (status == CL_SUCCESS) return;
  // Drivers report a full device either way.
  if (status == CL_OUT_OF_RESOURCES) status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  ThrowStatus(status, "allocate " + FormatBytes(bytes));
}

/// Committed, zeroed pages that go straight back to the system, which the heap does not promise.
struct Pages {
  explicit Pages(std::size_t bytes)
      : size(bytes),
        start(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (start == MAP_FAILED) CheckAllocation(CL_OUT_OF_HOST_MEMORY, size);
    madvise(start, size, MADV_HUGEPAGE);
    for (std::size_t at = 0; at < size; at += kPageSize) static_cast<volatile char*>(start)[at] = 0;
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(start, size); }

  const std::size_t size;
  void* const start;
};

}  // namespace

Buffer::Buffer(Engine& engine, AccountPtr account, const Block& block, Reservation& reservation,
               Contents contents)
    : engine_(engine),
      context_(engine.context()),
      queue_(engine.service_queue()),
      account_(std::move(account)),
      block_(block),
      contents_(contents),
      id_(NextId()) {
  const DeviceInfo& device = engine.info();
  if (size() > device.max_allocation) {
    throw OutOfMemory(
        fmt::format("One tensor needs {}, but the largest allocation on {} is {}",
                    FormatBytes(size()), device.id, FormatBytes(device.max_allocation)),
        "Use a smaller batch or shape", size(), device.max_allocation);
  }
  const std::uint64_t resident = engine.ledger().Resident({block});
  engine.RequireFree(resident);
  for (Residency::Search search(engine.ledger().residency());;) {
    try {
      Allocate(reservation);
      return;
    } catch (const OutOfMemory&) {
      if (!resident || !search.MakeRoom()) throw;
    }
  }
}

void Buffer::Allocate(Reservation& reservation) {
  const DeviceInfo& device = engine_.info();
  try {
    if (device.has_usm) {
      AllocateUsm();
    } else if (block_.type == MemoryType::kUsmHost) {
      AllocatePinned();
    } else if (device.is_gpu) {
      AllocateOnDevice();
    } else {
      AllocateOnHost();
    }
    engine_.ledger().Commit(reservation, block_);
  } catch (...) {
    queue_.Drain();
    Free();
    throw;
  }
}

Buffer::~Buffer() {
  Free();
  engine_.ledger().Release(account_, block_, heir_);
}

void Buffer::Free() {
  if (usm_) engine_.extensions().blocking_free(context_, std::exchange(usm_, nullptr));
  if (std::exchange(mapped_, false)) {
    Cl().clEnqueueUnmapMemObject(queue_.handle(), memory(), host_, 0, nullptr, nullptr);
    queue_.Drain();
  }
  memory_.reset();
}

void Buffer::AllocateUsm() {
  const Extensions& usm = engine_.extensions();
  const cl_uint alignment = 0;  // that of the largest vector type
  cl_int status = CL_SUCCESS;
  void* pointer = nullptr;
  if (block_.type == MemoryType::kUsmHost) {
    pointer = usm.host_alloc(context_, nullptr, size(), alignment, &status);
  } else {
    const auto allocate =
        block_.type == MemoryType::kUsmShared ? usm.shared_alloc : usm.device_alloc;
    pointer = allocate(context_, engine_.device(), nullptr, size(), alignment, &status);
  }
  CheckAllocation(status, size());
  usm_ = static_cast<std::byte*>(pointer);
  if (block_.type == MemoryType::kUsmDevice) {
    queue_.Zero(*this);
    queue_.Finish();
  } else {
    host_ = usm_;
    std::memset(host_, 0, size());
  }
}

// A CPU driver computes in the pages that it is given, so the host needs no second copy.
void Buffer::AllocateOnHost() {
  auto pages = std::make_unique<Pages>(size());
  cl_int status = CL_SUCCESS;
  Handle<_cl_mem> memory(Cl().clCreateBuffer(context_, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                                             size(), pages->start, &status));
  CheckAllocation(status, size());
  const auto unmap = [](cl_mem, void* data) { delete static_cast<Pages*>(data); };
  CheckAllocation(Cl().clSetMemObjectDestructorCallback(memory.get(), unmap, pages.get()), size());
  pages_ = static_cast<std::byte*>(pages.release()->start);
  memory_ = std::move(memory);
}

void Buffer::AllocateOnDevice() {
  cl_int status = CL_SUCCESS;
  memory_.reset(Cl().clCreateBuffer(context_, CL_MEM_READ_WRITE, size(), nullptr, &status));
  CheckAllocation(status, size());
  // Drivers allocate at first use, which would move a failure into an inference.
  cl_mem handle = memory();
  CheckAllocation(
      Cl().clEnqueueMigrateMemObjects(queue_.handle(), 1, &handle, 0, 0, nullptr, nullptr), size());
  if (contents_ == Contents::kZeros) queue_.Zero(*this);
  CheckAllocation(Cl().clFinish(queue_.handle()), size());
}

void Buffer::AllocatePinned() {
  cl_int status = CL_SUCCESS;
  // On NVIDIA, CL_MEM_ALLOC_HOST_PTR would take the same bytes on the device as well.
  if (const auto create = engine_.extensions().create_buffer_nv) {
    memory_.reset(create(context_, CL_MEM_READ_WRITE, kLocationHostNv, size(), nullptr, &status));
  } else {
    memory_.reset(Cl().clCreateBuffer(context_, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size(),
                                      nullptr, &status));
  }
  CheckAllocation(status, size());
  void* pointer =
      Cl().clEnqueueMapBuffer(queue_.handle(), memory(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                              size(), 0, nullptr, nullptr, &status);
  CheckAllocation(status, size());
  host_ = static_cast<std::byte*>(pointer);
  mapped_ = true;
  std::memset(host_, 0, size());
}

}  // namespace tonnage::runtime
