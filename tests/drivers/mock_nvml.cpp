// Stands for NVIDIA's management library. MOCK_NVML has a line "TOTAL FREE OWN UUID" for the card,
// and then one for each MIG slice. OWN is what this process uses. A TOTAL of 0 withholds the
// figures.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace {

enum Status { kSuccess = 0, kNoPermission = 4, kNotFound = 6 };
constexpr unsigned kPlacesForSlices = 7;

struct Device {
  unsigned long long total = 0, free = 0, own = 0;
  std::string uuid;
};

struct Memory {
  unsigned long long total, free, used;
};

struct Process {
  unsigned pid;
  unsigned long long used;
  unsigned gpu_instance, compute_instance;
};

std::vector<Device> devices;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Status nvmlInit_v2() {
  const char* setting = std::getenv("MOCK_NVML");
  std::istringstream lines(setting ? setting : "");
  for (Device one; lines >> one.total >> one.free >> one.own >> one.uuid;) devices.push_back(one);
  return devices.empty() ? kNotFound : kSuccess;
}

Status nvmlDeviceGetHandleByPciBusId_v2(const char* address, Device** card) {
  *card = devices.data();
  return std::string(address) == "00000000:3b:00.0" ? kSuccess : kNotFound;
}

Status nvmlDeviceGetMemoryInfo(const Device* device, Memory* memory) {
  *memory = {device->total, device->free, device->total - device->free};
  return device->total ? kSuccess : kNoPermission;
}

Status nvmlDeviceGetComputeRunningProcesses_v3(const Device* device, unsigned* count,
                                               Process* processes) {
  *count = device->own ? 1 : 0;
  *processes = {static_cast<unsigned>(getpid()), device->own, 0, 0};
  return kSuccess;
}

Status nvmlDeviceGetMaxMigDeviceCount(const Device* /*card*/, unsigned* count) {
  *count = kPlacesForSlices;
  return kSuccess;
}

Status nvmlDeviceGetMigDeviceHandleByIndex(const Device* /*card*/, unsigned index, Device** slice) {
  if (index + 1 >= devices.size()) return kNotFound;
  *slice = &devices[index + 1];
  return kSuccess;
}

Status nvmlDeviceGetUUID(const Device* device, char* text, unsigned room) {
  std::snprintf(text, room, "%s", device->uuid.c_str());
  return kSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
