#include "opencl_watch/opencl_watch.hpp"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <mutex>

namespace opencl_watch {
namespace {

struct Allocation {
  const char* type;
  std::uint64_t size;
  const void* mapping = nullptr;
};

struct State {
  std::mutex mutex;
  Counts counts = {
      {{"unknown", 0}, {"cl_mem", 0}, {"usm_host", 0}, {"usm_shared", 0}, {"usm_device", 0}}};
  std::map<const void*, Allocation> allocations;
  std::map<cl_command_queue, std::uint64_t> busy_queues;  // with the number of their last command
  std::uint64_t commands = 0;
  std::shared_ptr<const Hook> hook;
};

/// Locks the state for one statement or scope. The state outlives every static destructor.
class Locked {
 public:
  State* operator->() const { return &Get(); }

 private:
  static State& Get() {
    static auto* const state = new State;
    return *state;
  }

  std::lock_guard<std::mutex> lock_{Get().mutex};
};

void* FromLoader(const char* name) {
  static void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  return dlsym(loader, name);
}

#define LOADER(name)                                                                     \
  [] {                                                                                   \
    static const auto function = reinterpret_cast<decltype(&::name)>(FromLoader(#name)); \
    return function;                                                                     \
  }()

cl_int Admit(const char* function) {
  std::shared_ptr<const Hook> hook;
  {
    const Locked state;
    ++state->counts.calls[function];
    hook = state->hook;
  }
  return hook ? (*hook)(function) : CL_SUCCESS;
}

/// For the functions that return what they make.
bool Refused(const char* function, cl_int* status) {
  const cl_int verdict = Admit(function);
  if (status) *status = verdict;
  return verdict != CL_SUCCESS;
}

template <class Object>
Object Made(Object object) {
  if (object) ++Locked()->counts.objects;
  return object;
}

template <class Call>
cl_int Enqueue(const char* function, cl_command_queue queue, bool blocking, cl_event* event,
               const Call& call) {
  if (const cl_int verdict = Admit(function)) return verdict;
  const cl_int status = call();
  if (status != CL_SUCCESS) return status;
  const Locked state;
  if (event) ++state->counts.objects;
  if (!blocking) state->busy_queues[queue] = ++state->commands;
  return status;
}

template <class Pointer>
Pointer Allocated(Pointer pointer, const char* type, std::uint64_t size) {
  if (!pointer) return pointer;
  const Locked state;
  Counts& counts = state->counts;
  state->allocations[pointer] = {type, size};
  counts.bytes_by_type[type] += size;
  counts.peak_bytes = std::max(counts.peak_bytes, counts.bytes += size);
  counts.peak_unpinned_bytes =
      std::max(counts.peak_unpinned_bytes, counts.bytes - counts.bytes_by_type["usm_host"]);
  counts.largest_allocation = std::max(counts.largest_allocation, size);
  return pointer;
}

void Freed(const void* pointer) {
  const Locked state;
  const auto entry = state->allocations.extract(pointer);
  if (!entry) std::abort();  // A double free, or a retain that this library does not follow.
  state->counts.bytes_by_type[entry.mapped().type] -= entry.mapped().size;
  state->counts.bytes -= entry.mapped().size;
}

cl_mem BufferMade(cl_mem buffer, bool pinned, std::uint64_t size) {
  if (!buffer) return buffer;
  Locked()->counts.undestroyed_bytes += size;
  const auto destroyed = [](cl_mem, void* bytes) {
    Locked()->counts.undestroyed_bytes -= reinterpret_cast<std::uintptr_t>(bytes);
  };
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  LOADER(clSetMemObjectDestructorCallback)(buffer, destroyed, reinterpret_cast<void*>(size));
  return Allocated(buffer, pinned ? "usm_host" : "cl_mem", size);
}

void Transferred(const void* host, std::uint64_t size) {
  const Locked state;
  const auto first = reinterpret_cast<std::uintptr_t>(host);
  const auto holds = [&](const auto& entry) {
    const auto start = reinterpret_cast<std::uintptr_t>(entry.second.mapping);
    return start <= first && first + size <= start + entry.second.size;
  };
  if (std::ranges::none_of(state->allocations, holds)) state->counts.pageable_bytes += size;
}

bool PassesForGpu() {
  static const bool passes = std::getenv("OPENCL_WATCH_AS_GPU") != nullptr;
  return passes;
}

// The extensions, each with the driver's own function. A machine has one platform of each vendor.

template <auto kWrapper>
decltype(kWrapper) driver = nullptr;

using Properties = const cl_ulong*;

cl_mem CreateBufferNv(cl_context context, cl_mem_flags flags, cl_bitfield location, size_t size,
                      void* host, cl_int* status) {
  if (Refused("clCreateBufferNV", status)) return nullptr;
  return BufferMade(driver<&CreateBufferNv>(context, flags, location, size, host, status),
                    location & 1, size);
}

void* HostAlloc(cl_context context, Properties properties, size_t size, cl_uint alignment,
                cl_int* status) {
  if (Refused("clHostMemAllocINTEL", status)) return nullptr;
  return Allocated(driver<&HostAlloc>(context, properties, size, alignment, status), "usm_host",
                   size);
}

template <bool kShared>
void* DeviceAlloc(cl_context context, cl_device_id device, Properties properties, size_t size,
                  cl_uint alignment, cl_int* status) {
  if (Refused(kShared ? "clSharedMemAllocINTEL" : "clDeviceMemAllocINTEL", status)) return nullptr;
  return Allocated(
      driver<&DeviceAlloc<kShared>>(context, device, properties, size, alignment, status),
      kShared ? "usm_shared" : "usm_device", size);
}

cl_int BlockingFree(cl_context context, void* pointer) {
  Freed(pointer);
  return driver<&BlockingFree>(context, pointer);
}

cl_int SetPointerArgument(cl_kernel kernel, cl_uint index, const void* pointer) {
  if (const cl_int verdict = Admit("clSetKernelArgMemPointerINTEL")) return verdict;
  return driver<&SetPointerArgument>(kernel, index, pointer);
}

cl_int Memcpy(cl_command_queue queue, cl_bool blocking, void* to, const void* from, size_t size,
              cl_uint count, const cl_event* after, cl_event* event) {
  return Enqueue("clEnqueueMemcpyINTEL", queue, blocking, event, [&] {
    return driver<&Memcpy>(queue, blocking, to, from, size, count, after, event);
  });
}

cl_int MemFill(cl_command_queue queue, void* to, const void* pattern, size_t width, size_t size,
               cl_uint count, const cl_event* after, cl_event* event) {
  return Enqueue("clEnqueueMemFillINTEL", queue, false, event, [&] {
    return driver<&MemFill>(queue, to, pattern, width, size, count, after, event);
  });
}

template <auto kWrapper>
void* Wrap(void* function) {
  driver<kWrapper> = reinterpret_cast<decltype(kWrapper)>(function);
  return reinterpret_cast<void*>(kWrapper);
}

__attribute__((destructor)) void WriteReport() {
  const char* path = std::getenv("OPENCL_WATCH_REPORT");
  if (!path) return;
  const Counts counts = Count();
  std::ofstream file(path);
  file << R"({"bytes": )" << counts.bytes << R"(, "peak_bytes": )" << counts.peak_bytes
       << R"(, "calls": {)";
  const char* separator = "";
  for (const auto& [function, count] : counts.calls) {
    file << separator << '"' << function << "\": " << count;
    separator = ", ";
  }
  file << "}}\n";
}

}  // namespace

Counts Count() {
  const Locked state;
  state->counts.busy_queues = state->busy_queues.size();
  return state->counts;
}

void Reset() {
  const Locked state;
  state->counts.peak_bytes = state->counts.bytes;
  state->counts.peak_unpinned_bytes = state->counts.bytes - state->counts.bytes_by_type["usm_host"];
  state->counts.largest_allocation = 0;
  state->counts.pageable_bytes = 0;
  state->counts.calls.clear();
}

void SetHook(Hook hook) {
  auto shared = hook ? std::make_shared<const Hook>(std::move(hook)) : nullptr;
  Locked()->hook.swap(shared);
}

}  // namespace opencl_watch

using namespace opencl_watch;

extern "C" {

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                      cl_device_id* devices, cl_uint* count) {
  if (PassesForGpu() && type == CL_DEVICE_TYPE_CPU) return CL_DEVICE_NOT_FOUND;
  if (PassesForGpu()) type = CL_DEVICE_TYPE_CPU;
  return LOADER(clGetDeviceIDs)(platform, type, room, devices, count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info key, size_t room, void* value,
                       size_t* size) {
  const cl_int status = LOADER(clGetDeviceInfo)(device, key, room, value, size);
  if (PassesForGpu() && key == CL_DEVICE_HOST_UNIFIED_MEMORY && value) {
    *static_cast<cl_bool*>(value) = CL_FALSE;
  }
  return status;
}

void* clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char* name) {
  static const std::map<std::string_view, void* (*)(void*)> wrappers = {
      {"clCreateBufferNV", Wrap<&CreateBufferNv>},
      {"clHostMemAllocINTEL", Wrap<&HostAlloc>},
      {"clDeviceMemAllocINTEL", Wrap<&DeviceAlloc<false>>},
      {"clSharedMemAllocINTEL", Wrap<&DeviceAlloc<true>>},
      {"clMemBlockingFreeINTEL", Wrap<&BlockingFree>},
      {"clSetKernelArgMemPointerINTEL", Wrap<&SetPointerArgument>},
      {"clEnqueueMemcpyINTEL", Wrap<&Memcpy>},
      {"clEnqueueMemFillINTEL", Wrap<&MemFill>}};
  void* function = LOADER(clGetExtensionFunctionAddressForPlatform)(platform, name);
  const auto wrapper = wrappers.find(name);
  return function && wrapper != wrappers.end() ? wrapper->second(function) : function;
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count,
                           const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* data,
                           cl_int* status) {
  if (Refused(__func__, status)) return nullptr;
  return LOADER(clCreateContext)(properties, count, devices, notify, data, status);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int* status) {
  if (Refused(__func__, status)) return nullptr;
  return Made(LOADER(clCreateCommandQueue)(context, device, properties, status));
}

cl_int clReleaseCommandQueue(cl_command_queue queue) {
  --Locked()->counts.objects;
  return LOADER(clReleaseCommandQueue)(queue);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* status) {
  if (Refused(__func__, status)) return nullptr;
  return BufferMade(LOADER(clCreateBuffer)(context, flags, size, host, status),
                    flags & CL_MEM_ALLOC_HOST_PTR, size);
}

cl_int clSetMemObjectDestructorCallback(cl_mem buffer, void (*notify)(cl_mem, void*), void* data) {
  if (const cl_int verdict = Admit(__func__)) return verdict;
  return LOADER(clSetMemObjectDestructorCallback)(buffer, notify, data);
}

cl_int clReleaseMemObject(cl_mem buffer) {
  Freed(buffer);
  return LOADER(clReleaseMemObject)(buffer);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const size_t* lengths, cl_int* status) {
  if (Refused(__func__, status)) return nullptr;
  return LOADER(clCreateProgramWithSource)(context, count, texts, lengths, status);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id* devices,
                                     const size_t* lengths, const unsigned char** binaries,
                                     cl_int* statuses, cl_int* status) {
  if (Refused(__func__, status)) return nullptr;
  return LOADER(clCreateProgramWithBinary)(context, count, devices, lengths, binaries, statuses,
                                           status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* data) {
  if (const cl_int verdict = Admit(__func__)) return verdict;
  return LOADER(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_int clGetProgramInfo(cl_program program, cl_program_info key, size_t room, void* value,
                        size_t* size) {
  if (const cl_int verdict = Admit(__func__)) return verdict;
  return LOADER(clGetProgramInfo)(program, key, room, value, size);
}

cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* status) {
  if (Refused(__func__, status)) return nullptr;
  return Made(LOADER(clCreateKernel)(program, name, status));
}

cl_int clReleaseKernel(cl_kernel kernel) {
  --Locked()->counts.objects;
  return LOADER(clReleaseKernel)(kernel);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  if (const cl_int verdict = Admit(__func__)) return verdict;
  return LOADER(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint count, const cl_event* after, cl_event* event) {
  return Enqueue(__func__, queue, false, event, [&] {
    return LOADER(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, count, after,
                                          event);
  });
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem to, cl_bool blocking, size_t offset,
                            size_t size, const void* from, cl_uint count, const cl_event* after,
                            cl_event* event) {
  Transferred(from, size);
  return Enqueue(__func__, queue, blocking, event, [&] {
    return LOADER(clEnqueueWriteBuffer)(queue, to, blocking, offset, size, from, count, after,
                                        event);
  });
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem from, cl_bool blocking, size_t offset,
                           size_t size, void* to, cl_uint count, const cl_event* after,
                           cl_event* event) {
  Transferred(to, size);
  return Enqueue(__func__, queue, blocking, event, [&] {
    return LOADER(clEnqueueReadBuffer)(queue, from, blocking, offset, size, to, count, after,
                                       event);
  });
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                           size_t to_offset, size_t size, cl_uint count, const cl_event* after,
                           cl_event* event) {
  return Enqueue(__func__, queue, false, event, [&] {
    return LOADER(clEnqueueCopyBuffer)(queue, from, to, from_offset, to_offset, size, count, after,
                                       event);
  });
}

cl_int clEnqueueCopyBufferRect(cl_command_queue queue, cl_mem from, cl_mem to,
                               const size_t* from_origin, const size_t* to_origin,
                               const size_t* region, size_t from_row, size_t from_slice,
                               size_t to_row, size_t to_slice, cl_uint count, const cl_event* after,
                               cl_event* event) {
  return Enqueue(__func__, queue, false, event, [&] {
    return LOADER(clEnqueueCopyBufferRect)(queue, from, to, from_origin, to_origin, region,
                                           from_row, from_slice, to_row, to_slice, count, after,
                                           event);
  });
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem to, const void* pattern, size_t width,
                           size_t offset, size_t size, cl_uint count, const cl_event* after,
                           cl_event* event) {
  return Enqueue(__func__, queue, false, event, [&] {
    return LOADER(clEnqueueFillBuffer)(queue, to, pattern, width, offset, size, count, after,
                                       event);
  });
}

cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint buffer_count,
                                  const cl_mem* buffers, cl_mem_migration_flags flags,
                                  cl_uint count, const cl_event* after, cl_event* event) {
  return Enqueue(__func__, queue, false, event, [&] {
    return LOADER(clEnqueueMigrateMemObjects)(queue, buffer_count, buffers, flags, count, after,
                                              event);
  });
}

void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                         cl_map_flags flags, size_t offset, size_t size, cl_uint count,
                         const cl_event* after, cl_event* event, cl_int* status) {
  if (Refused(__func__, status)) return nullptr;
  void* mapping = LOADER(clEnqueueMapBuffer)(queue, buffer, blocking, flags, offset, size, count,
                                             after, event, status);
  Locked()->allocations.at(buffer).mapping = mapping;
  return mapping;
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint count, const cl_event* after,
                                   cl_event* event) {
  // A marker touches no memory, so it leaves an idle queue idle.
  return Enqueue(__func__, queue, true, event,
                 [&] { return LOADER(clEnqueueMarkerWithWaitList)(queue, count, after, event); });
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, cl_uint count, const cl_event* after,
                                    cl_event* event) {
  return Enqueue(__func__, queue, true, event,
                 [&] { return LOADER(clEnqueueBarrierWithWaitList)(queue, count, after, event); });
}

cl_int clFlush(cl_command_queue queue) {
  if (const cl_int verdict = Admit(__func__)) return verdict;
  return LOADER(clFlush)(queue);
}

// A driver that reports a failure here has stopped its commands, so the wait comes first.
cl_int clFinish(cl_command_queue queue) {
  const std::uint64_t last = Locked()->commands;
  const cl_int status = LOADER(clFinish)(queue);
  {
    const Locked state;
    const auto busy = state->busy_queues.find(queue);
    if (busy != state->busy_queues.end() && busy->second <= last) state->busy_queues.erase(busy);
  }
  const cl_int verdict = Admit(__func__);
  return verdict ? verdict : status;
}

cl_int clWaitForEvents(cl_uint count, const cl_event* events) {
  const cl_int status = LOADER(clWaitForEvents)(count, events);
  const cl_int verdict = Admit(__func__);
  return verdict ? verdict : status;
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info key, size_t room, void* value,
                               size_t* size) {
  if (const cl_int verdict = Admit(__func__)) return verdict;
  return LOADER(clGetEventProfilingInfo)(event, key, room, value, size);
}

cl_int clReleaseEvent(cl_event event) {
  --Locked()->counts.objects;
  return LOADER(clReleaseEvent)(event);
}

}  // extern "C"
