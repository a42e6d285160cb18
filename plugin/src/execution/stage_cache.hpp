#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <unordered_map>

#include "execution/kernel_table.hpp"
#include "execution/weight_store.hpp"

namespace tonnage::plugin {

/// A stage with its programs built and its weights in place. Immutable; streams share it.
struct LoadedStage {
  StageNodePtr node;
  std::vector<ReadyLaunch> launches;   ///< by step
  runtime::ProgramPtr merged_program;  ///< null if it runs step by step
  std::vector<Bytes> uploads;          ///< by step
  std::vector<WeightLocation> weights;
  /// By step: the WeightLocation::end that it and those before it need. Empty unless ON_DEMAND.
  std::vector<std::uint64_t> weights_needed;
  StreamingSchedule schedule;
  ScratchLayout scratch;
  bool has_late_weights = false;
  /// Whether an inquiry into an overflow has read all of Stage::narrowed, and found none there.
  mutable std::atomic<bool> weights_fit_f16 = false;
};

using LoadedStagePtr = std::shared_ptr<const LoadedStage>;

/// About how much of the heap a stage takes, once it is loaded.
std::uint64_t HostBytes(const Stage& stage);
/// The most of that for a network's recent stages, and again for those that it plans ahead.
inline constexpr std::uint64_t kMostStageBytes = std::uint64_t{96} << 20;

/// A network's stages by key: those of the load for good, and the most recently used of the rest.
/// Thread-safe.
class StageCache {
 public:
  /// For the load alone.
  void Pin(const LoadedStagePtr& stage);
  void Keep(const LoadedStagePtr& stage);
  /// Null if it is not held.
  LoadedStagePtr Find(const std::string& key);
  /// It does not count as a use.
  bool Holds(const std::string& key) const;
  /// Forgets the stages that hold weights of their own.
  void DropLateWeights();
  /// The bytes of the blocks that those stages hold.
  std::uint64_t LateWeightBytes() const;
  /// Forgets all but the largest node, while nothing runs.
  void Clear();
  /// The node with the largest arena of all that were kept, or null.
  StageNodePtr Largest() const;

 private:
  std::unordered_map<std::string, LoadedStagePtr> pinned_;

  mutable std::mutex mutex_;
  std::list<LoadedStagePtr> recent_;  // most recent first
  std::unordered_map<std::string, std::list<LoadedStagePtr>::iterator> index_;
  std::uint64_t host_bytes_ = 0;
  StageNodePtr largest_;
};

}  // namespace tonnage::plugin
