#include "opencl/memory_usage.hpp"

#include <algorithm>
#include <array>

#include "memory/host_memory.hpp"
#include "opencl/driver.hpp"
#include "opencl/nvml.hpp"

namespace tonnage::runtime {
namespace {

constexpr cl_device_info kFreeMemoryAmd = 0x4039;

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

void AskNvml(cl_device_id device, const DeviceInfo& info, DeviceMemoryUsage& usage) {
  const auto memory = QueryNvml(device, info.total_memory);
  if (!memory) return;
  SetDevice(usage, memory->total, memory->free, "NVML");
  if (memory->own) SetOverhead(usage, *memory->own, "NVML");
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

/// An integrated GPU has room for no more than its driver allows, nor than the host has left.
void ShareWithHost(DeviceMemoryUsage& usage) {
  const auto host = QueryHostMemory();
  if (!host) return;
  const std::uint64_t total = std::min(usage.bytes.at("total"), host->total);
  const std::uint64_t allowed = usage.bytes.contains("free")
                                    ? usage.bytes.at("free")
                                    : total - std::min(total, usage.bytes.at("ledger"));
  SetDevice(usage, total, std::min(allowed, host->free),
            usage.sources.at("total") + " and " + host->source);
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
    AskNvml(device, info, usage);
  } else if (info.vendor == Vendor::kAmd) {
    AskAmd(device, info, usage);
  }
  if (info.is_gpu && !info.is_discrete) ShareWithHost(usage);
  return usage;
}

}  // namespace tonnage::runtime
