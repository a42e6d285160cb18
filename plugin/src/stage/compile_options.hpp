#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "tonnage/element_type.hpp"

namespace tonnage::plugin {

/// What the config decides about a stage. The comments give the config keys.
struct CompileOptions {
  std::int64_t TunedOr(std::string_view name, std::int64_t fallback) const {
    const auto entry = tuning.find(name);
    return entry == tuning.end() ? fallback : entry->second;
  }
  bool ChecksOverflow() const { return check_overflow && precision == ElementType::f16; }

  ElementType precision = ElementType::f32;  ///< INFERENCE_PRECISION_HINT: f32, f16 or bf16
  bool check_overflow = true;                ///< CHECK_OVERFLOW
  bool fuse = true;                          ///< ENABLE_FUSION
  bool reuse_memory = true;                  ///< ENABLE_MEMORY_REUSE
  bool allow_wgmma = true;                   ///< ENABLE_WGMMA
  bool int8 = false;                         ///< ENABLE_INT8, once AUTO is resolved
  bool merge_steps = true;                   ///< whether steps may share a launch
  /// FORCE_KERNELS, comma-separated: families to use wherever they apply, such as "reference".
  std::vector<std::string> forced_kernels;
  /// Tile and work-group sizes by name, from TUNING, TUNING_FILE and the environment.
  std::map<std::string, std::int64_t, std::less<>> tuning;
  /// BATCH_PART_SIZE: what the large layers at the start may take at once. 0 for no limit.
  std::uint64_t batch_part_bytes = std::uint64_t{64} << 20;
  /// Whether an output's memory holds other tensors until it is written.
  bool lends_outputs = false;

  /// Other shapes will follow, so no extent is built into a kernel.
  bool dynamic = false;
  /// For a stage compiled after loading: the keys of the weights on the device. A constant that is
  /// not among them and reads no file is uploaded to the arena, so new shapes add no weights.
  const std::unordered_set<std::uint64_t>* resident_weights = nullptr;
  /// Whether those that do read a file are uploaded too, so that the stage adds no weight at all.
  bool uploads_late_weights = false;
  /// The size of an arena that exists already. The planner tries hard to stay within it.
  std::uint64_t arena_capacity = 0;
};

}  // namespace tonnage::plugin
