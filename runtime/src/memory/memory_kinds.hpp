#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tonnage::runtime {

/// kUsmHost is any pinned host memory.
enum class MemoryType : std::uint8_t { kUnknown, kClMem, kUsmHost, kUsmShared, kUsmDevice };
enum class Purpose : std::uint8_t { kWeights, kActivations, kWorkspace, kIo, kState };

inline constexpr std::array<std::string_view, 5> kMemoryTypeNames = {
    "unknown", "cl_mem", "usm_host", "usm_shared", "usm_device"};
inline constexpr std::array<std::string_view, 5> kPurposeNames = {"weights", "activations",
                                                                  "workspace", "io", "state"};

inline std::string_view ToString(MemoryType type) {
  return kMemoryTypeNames.at(static_cast<std::size_t>(type));
}
inline std::string_view ToString(Purpose purpose) {
  return kPurposeNames.at(static_cast<std::size_t>(purpose));
}

/// Whether budgets count a type: all but pinned host memory beside a discrete GPU.
inline bool IsResident(MemoryType type, bool is_discrete) {
  return !is_discrete || type != MemoryType::kUsmHost;
}

/// One driver allocation, which may serve several purposes.
struct Block {
  Block() = default;
  Block(MemoryType memory_type, Purpose purpose, std::uint64_t size) : type(memory_type) {
    (*this)[purpose] = size;
  }

  std::uint64_t& operator[](Purpose purpose) { return bytes.at(static_cast<std::size_t>(purpose)); }
  std::uint64_t operator[](Purpose purpose) const {
    return bytes.at(static_cast<std::size_t>(purpose));
  }
  std::uint64_t size() const {
    std::uint64_t sum = 0;
    for (const auto part : bytes) sum += part;
    return sum;
  }
  bool operator==(const Block&) const = default;

  MemoryType type = MemoryType::kUnknown;
  std::array<std::uint64_t, kPurposeNames.size()> bytes{};
  /// Whether it takes the room that a load keeps for its requests.
  bool for_request = false;
  /// What the driver takes beyond its size. The ledger fills it in, for its tallies.
  std::uint64_t rounding = 0;
};

}  // namespace tonnage::runtime
