#include "opencl/memory_usage.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "memory/host_memory.hpp"
#include "opencl/driver.hpp"

namespace tonnage::runtime {
namespace {

constexpr cl_device_info kPciBusInfo = 0x410F;
constexpr cl_device_info kFreeMemoryAmd = 0x4039;

/// The part of NVIDIA's management library that reports memory. Its functions return 0 on success.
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
    find(device_at, "nvmlDeviceGetHandleByPciBusId_v2");
    find(memory, "nvmlDeviceGetMemoryInfo");
    find(processes, "nvmlDeviceGetComputeRunningProcesses_v3");
    present = initialize && device_at && memory && initialize() == 0;
  }

  int (*device_at)(const char*, void**) = nullptr;
  int (*memory)(void*, Memory*) = nullptr;
  int (*processes)(void*, unsigned*, Process*) = nullptr;
  bool present = false;
};

void Set(DeviceMemoryUsage& usage, const std::string& key, std::uint64_t bytes,
         const std::string& source) {
  usage.bytes[key] = bytes;
  usage.sources[key] = source;
}

void SetDevice(DeviceMemoryUsage& usage, std::uint64_t total, std::uint64_t free,
               const std::string& source) {
  Set(usage, "total", total, source);
  Set(usage, "free", free, source);
  Set(usage, "used", total - std::min(total, free), source);
}

void SetOverhead(DeviceMemoryUsage& usage, std::uint64_t process_bytes, const std::string& source) {
  const std::uint64_t counted = usage.bytes.at("ledger");
  if (process_bytes >= counted) Set(usage, "driver_overhead", process_bytes - counted, source);
}

void AskNvml(cl_device_id device, DeviceMemoryUsage& usage) {
  static const Nvml nvml;
  const auto bus = QueryDevice<std::array<cl_uint, 4>>(device, kPciBusInfo);
  if (!nvml.present || !bus) return;
  const auto address =
      fmt::format("{:08x}:{:02x}:{:02x}.{:x}", (*bus)[0], (*bus)[1], (*bus)[2], (*bus)[3]);
  void* handle = nullptr;
  Nvml::Memory memory{};
  if (nvml.device_at(address.c_str(), &handle) != 0 || nvml.memory(handle, &memory) != 0) return;
  SetDevice(usage, memory.total, memory.free, "NVML");

  std::vector<Nvml::Process> processes(256);
  auto count = static_cast<unsigned>(processes.size());
  if (!nvml.processes || nvml.processes(handle, &count, processes.data()) != 0) return;
  processes.resize(count);
  // In a container NVML may give the host's process ids. The overhead is then unknown.
  for (const auto& process : processes) {
    if (process.pid == static_cast<unsigned>(getpid()) && process.used <= memory.total) {
      SetOverhead(usage, process.used, "NVML");
    }
  }
}

void AskAmd(cl_device_id device, const DeviceInfo& info, DeviceMemoryUsage& usage) {
  const auto kibibytes = QueryDevice<std::array<size_t, 2>>(device, kFreeMemoryAmd);
  if (!kibibytes) return;
  SetDevice(usage, info.total_memory, (*kibibytes)[0] << 10, "cl_amd_device_attribute_query");
}

void AskKernel(DeviceMemoryUsage& usage) {
  if (const auto host = QueryHostMemory()) SetDevice(usage, host->total, host->free, host->source);
  if (const auto anonymous = QueryAnonymousMemory()) {
    SetOverhead(usage, *anonymous, "/proc/self/status, with the application's own heap");
  }
}

}  // namespace

DeviceMemoryUsage QueryUsage(cl_device_id device, const DeviceInfo& info,
                             std::uint64_t ledger_bytes) {
  DeviceMemoryUsage usage;
  Set(usage, "total", info.total_memory, "OpenCL");
  Set(usage, "ledger", ledger_bytes, "ledger");
  if (!info.is_gpu) {
    AskKernel(usage);
  } else if (info.vendor == Vendor::kNvidia) {
    AskNvml(device, usage);
  } else if (info.vendor == Vendor::kAmd) {
    AskAmd(device, info, usage);
  }
  return usage;
}

}  // namespace tonnage::runtime
