#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tonnage::runtime {

struct HostMemory {
  std::uint64_t total = 0;
  std::uint64_t free = 0;  ///< file pages that the kernel can drop count as free
  std::string source;
};

/// The kernel's figures, lowered by the limits of the process's cgroup and its ancestors. `root`
/// is where /proc and /sys are.
std::optional<HostMemory> QueryHostMemory(const std::string& root = "");

/// This process's resident memory, without mapped files.
std::optional<std::uint64_t> QueryAnonymousMemory();

}  // namespace tonnage::runtime
