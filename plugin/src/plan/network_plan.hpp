#pragma once

#include <compare>
#include <map>

#include "memory/memory_kinds.hpp"
#include "plan/stage_tree.hpp"
#include "plan/weight_layout.hpp"
#include "tonnage/memory.hpp"

namespace tonnage::plugin {

/// Names one of a stream's buffers.
struct Slot {
  enum class Kind : std::uint8_t {
    kArena,
    kCarry,  ///< between stages; they write 0 and 1 in turn
    kInput,  ///< for a port that requests do not hold
    kOutput,
    kWindow,      ///< for streamed weights
    kMergeState,  ///< Merging::state_bytes
    kStaging,     ///< pinned host memory that feeds a discrete GPU's inputs, outputs and window
    kAlarm,       ///< for Space::kAlarm, if requests have no pinned output to lend
    kTile,        ///< the inputs and outputs of a tile; 0 and 1 in turn, if transfers overlap
  };

  Kind kind = Kind::kArena;
  int index = 0;
  auto operator<=>(const Slot&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// The memory of one stream: what ReleaseMemory gives back, and what a larger shape grows.
using ScratchLayout = std::map<Slot, runtime::Block>;

/// Keeps the larger block in each slot.
void Merge(ScratchLayout& into, const ScratchLayout& other);

/// The memory type for a purpose on a device.
runtime::MemoryType TypeFor(const runtime::DeviceInfo& device, runtime::Purpose purpose);

runtime::Block StateBlock(const runtime::DeviceInfo& device, std::uint64_t bytes);

/// An input or output whose memory is in each request. `staging` is pinned host memory, and empty
/// if the host can address `device` itself.
struct RequestPort {
  graph::TensorType type;
  runtime::Block device;
  runtime::Block staging;
  /// If not, `device` is empty, and the tensor passes through a stream's slot, which can be
  /// evicted.
  bool is_held = true;
};

struct Tiling;

/// The choices that trade speed for memory.
struct Arrangement {
  int streams = 1;
  Streaming streaming;
  bool merges_steps = true;
  std::shared_ptr<const Tiling> tiling;  ///< null if the network runs whole
};

/// Everything that loading a network does, as plain data. An estimate reads the same plan.
struct NetworkPlan {
  NetworkPlan(StageCompiler stage_compiler, Settings load_settings, StageTree stage_tree,
              Arrangement chosen);

  /// Weights are sent later than the plan says, if the window would otherwise have to grow.
  StreamingSchedule ScheduleFor(const Stage& stage) const;
  /// What a stream must hold to run `node`.
  ScratchLayout ScratchFor(const StageNode& node, const StreamingSchedule& schedule) const;

  std::vector<runtime::Block> WeightBlocks() const;
  std::vector<runtime::Block> StreamBlocks() const;  ///< of all streams
  std::vector<runtime::Block> RequestBlocks(int count) const;
  /// The peak that budgets count.
  std::uint64_t DeviceBytes() const;
  /// The same with what the driver adds, for each allocation and each queue.
  std::uint64_t CommittedBytes() const;
  /// With `overlaps_tiles`, as if the plan had two buffers for tiles.
  std::uint64_t QueueBytes(bool overlaps_tiles = false) const;
  std::uint64_t WeightBytes() const;  ///< of those that are not streamed
  /// The largest single allocation.
  std::uint64_t LargestBlock() const;

  /// The node with the largest arena, or null.
  StageNodePtr LargestStage() const;
  /// `node` gives the layers and tensors, and may be null.
  MemoryPlan Report(const StageNode* node, bool merged) const;
  /// The bytes that the streams would not need if every step had its own launch.
  std::uint64_t MergeStateBytes() const;
  void StopMerging();
  /// Trades with a plan that differs only in which weights it streams. The rest stays untouched,
  /// since other threads may be reading it.
  void SwapWeights(NetworkPlan& other);

  const runtime::DeviceInfo& device() const { return compiler.device(); }

  StageCompiler compiler;
  Settings settings;
  StageTree tree;
  Arrangement arrangement;
  std::vector<std::string> adaptations;

  std::vector<WeightBlock> weights;
  WeightBlock streamed_weights;
  ScratchLayout scratch;
  /// By port. Those with no entry pass through a stream's slots, from and to host Blobs.
  std::vector<std::optional<RequestPort>> inputs, outputs;
  /// By variable. A request has two of each: the value, and room for the next.
  std::vector<runtime::Block> states;
};

std::uint64_t ArenaBytes(const Stage& stage);

/// A sentence for each reference kernel that runs a heavy op in the stage, by kernel.
std::map<std::string, std::string> SlowKernels(const Stage& stage);

}  // namespace tonnage::plugin
