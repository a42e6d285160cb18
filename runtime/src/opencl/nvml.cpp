#include "opencl/nvml.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "opencl/driver.hpp"

namespace tonnage::runtime {
namespace {

constexpr cl_device_info kPciBusInfo = 0x410F;
constexpr cl_device_info kDeviceUuid = 0x106A;

/// The part of the library that reports memory. Its functions return 0 on success, and all but the
/// first two may be missing.
struct Nvml {
  struct Memory {
    unsigned long long total, free, used;
  };
  struct Process {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
  };

  Nvml() {
    void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library) return;
    const auto find = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(dlsym(library, name));
    };
    int (*initialize)() = nullptr;
    find(initialize, "nvmlInit_v2");
    find(card_at, "nvmlDeviceGetHandleByPciBusId_v2");
    find(memory, "nvmlDeviceGetMemoryInfo");
    find(processes, "nvmlDeviceGetComputeRunningProcesses_v3");
    find(slice_count, "nvmlDeviceGetMaxMigDeviceCount");
    find(slice_at, "nvmlDeviceGetMigDeviceHandleByIndex");
    find(uuid, "nvmlDeviceGetUUID");
    present = initialize && card_at && memory && initialize() == 0;
  }

  int (*card_at)(const char*, void**) = nullptr;
  int (*memory)(void*, Memory*) = nullptr;
  int (*processes)(void*, unsigned*, Process*) = nullptr;
  int (*slice_count)(void*, unsigned*) = nullptr;
  int (*slice_at)(void*, unsigned, void**) = nullptr;
  int (*uuid)(void*, char*, unsigned) = nullptr;
  bool present = false;
};

std::optional<NvmlMemory> MemoryOf(const Nvml& nvml, void* handle) {
  Nvml::Memory memory{};
  if (nvml.memory(handle, &memory) != 0) return std::nullopt;
  NvmlMemory result{memory.total, memory.free};
  std::vector<Nvml::Process> processes(256);
  auto count = static_cast<unsigned>(processes.size());
  if (!nvml.processes || nvml.processes(handle, &count, processes.data()) != 0) return result;
  processes.resize(count);
  for (const Nvml::Process& process : processes) {
    if (process.pid == static_cast<unsigned>(getpid()) && process.used <= memory.total)
      result.own = process.used;
  }
  return result;
}

/// NVML counts a few percent that OpenCL leaves out. The next size of slice is twice as large.
bool IsAbout(std::uint64_t total, std::uint64_t size) {
  return 2 * std::max(total, size) < 3 * std::min(total, size);
}

bool HasUuidOf(const Nvml& nvml, void* slice, cl_device_id device) {
  const auto bytes = QueryDevice<std::array<std::uint8_t, 16>>(device, kDeviceUuid);
  std::array<char, 96> text{};
  if (!bytes || !nvml.uuid || nvml.uuid(slice, text.data(), text.size() - 1) != 0) return false;
  std::string digits = text.data();
  std::erase(digits, '-');
  return digits.ends_with(fmt::format("{:02x}", fmt::join(*bytes, "")));
}

/// The slice with the device's UUID, else the only one of its size that this process uses, else
/// the only one of its size.
std::optional<NvmlMemory> SliceOf(const Nvml& nvml, void* card, cl_device_id device,
                                  std::uint64_t size) {
  unsigned count = 0;
  if (!nvml.slice_count || !nvml.slice_at || nvml.slice_count(card, &count) != 0)
    return std::nullopt;
  std::vector<NvmlMemory> sized, used;
  for (unsigned i = 0; i < count; ++i) {
    void* slice = nullptr;
    if (nvml.slice_at(card, i, &slice) != 0) continue;
    const auto memory = MemoryOf(nvml, slice);
    if (!memory || !IsAbout(memory->total, size)) continue;
    if (HasUuidOf(nvml, slice, device)) return memory;
    sized.push_back(*memory);
    if (memory->own) used.push_back(*memory);
  }
  if (used.size() == 1) return used.front();
  if (sized.size() == 1) return sized.front();
  return std::nullopt;
}

}  // namespace

std::optional<NvmlMemory> QueryNvml(cl_device_id device, std::uint64_t size) {
  static const Nvml nvml;
  const auto bus = QueryDevice<std::array<cl_uint, 4>>(device, kPciBusInfo);
  if (!nvml.present || !bus) return std::nullopt;
  const auto address =
      fmt::format("{:08x}:{:02x}:{:02x}.{:x}", (*bus)[0], (*bus)[1], (*bus)[2], (*bus)[3]);
  void* card = nullptr;
  if (nvml.card_at(address.c_str(), &card) != 0) return std::nullopt;
  // A slice has its card's address. In a container, the card's own figures may be withheld.
  const auto whole = MemoryOf(nvml, card);
  if (whole && (whole->total <= size || IsAbout(whole->total, size))) return whole;
  return SliceOf(nvml, card, device, size);
}

}  // namespace tonnage::runtime
