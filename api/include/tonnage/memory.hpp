#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tonnage/export.hpp"

namespace tonnage {

/// Bytes by memory type (unknown, cl_mem, usm_host, usm_shared, usm_device) or by purpose
/// (weights, activations, workspace, io, state). Every key is present, even at zero.
using Statistics = std::map<std::string, std::uint64_t>;

/// The comings and goings of a RESIDENCY=ON_DEMAND network. Its load is no restore.
struct ResidencyFigures {
  bool resident = true;
  std::uint64_t evictions = 0;
  std::uint64_t restores = 0;
};

/// What one owner, or one device, holds.
struct MemoryFigures {
  /// A second load of a network is "name#2". The other owners are "(application)",
  /// "(shared weights)" and "(shared arenas)".
  std::string name;
  std::string file;                              ///< that a network was read from, if any
  Statistics statistics;                         ///< current bytes by type
  Statistics peak_statistics;                    ///< each type's own peak
  Statistics breakdown;                          ///< current bytes by purpose
  std::map<std::string, Statistics> by_purpose;  ///< current bytes by purpose, then type
  std::uint64_t current_bytes = 0;
  std::uint64_t peak_bytes = 0;    ///< the true peak of the total
  std::uint64_t device_bytes = 0;  ///< the peak that budgets count
  std::uint64_t host_bytes = 0;    ///< the peak of pinned memory outside budgets
  /// device_bytes with what the driver adds to it: what the device's free memory falls by.
  std::uint64_t committed_bytes = 0;
  std::optional<std::uint64_t> budget;
  std::optional<ResidencyFigures> residency;  ///< of an ON_DEMAND network alone
};

/// A device and its owners at one instant. The owners' current bytes add up to the device's.
struct MemorySnapshot {
  MemoryFigures device;
  std::vector<MemoryFigures> owners;  ///< oldest first
};

/// What one process has published about one device. Its peaks are only the current figures.
struct ProcessMemory : MemorySnapshot {
  int pid = 0;
  std::string command;
  std::uint64_t claimed_bytes = 0;  ///< what budgets count: allocated, or reserved for requests
  std::optional<std::uint64_t> all_processes_budget;  ///< as this process has set it
};

/// This user's live Tonnage processes on one device.
struct AllProcessesSnapshot {
  std::string device;
  std::optional<std::uint64_t> budget;  ///< the smallest ALL_PROCESSES_MEMORY_BUDGET among them
  std::uint64_t claimed_bytes = 0;
  std::vector<ProcessMemory> processes;  ///< by pid
};

/// GPU_DEVICE_MEMORY_USAGE. The keys are "total", "free" and "used", for all processes together,
/// "ledger", and "driver_overhead", this process's use beyond the ledger. What cannot be known is
/// absent. As a Parameter, it also converts to Statistics.
struct DeviceMemoryUsage {
  Statistics bytes;
  std::map<std::string, std::string> sources;  ///< where each figure came from
};

/// One allocation or release; or an eviction or restore, which follows those that it took, and has
/// no type, purpose or change of its own.
struct MemoryEvent {
  double seconds = 0;  ///< since the device was opened; in an estimate, the event's number
  std::string owner;
  std::string type;
  std::string purpose;
  std::int64_t change = 0;        ///< negative for a release
  std::uint64_t total_bytes = 0;  ///< of the device, afterwards
  std::string kind;               ///< "allocation", "release", "eviction" or "restore"
};

/// A tensor's place in the arena.
struct ArenaTensor {
  std::string name;
  std::string purpose;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::int64_t first_layer = 0;  ///< an index into MemoryPlan::layers
  std::int64_t last_layer = 0;   ///< inclusive
};

/// One kernel, which may share its launch with its neighbours.
struct LayerMemory {
  std::string name;
  std::string type;
  std::string kernel;
  std::uint64_t live_bytes = 0;  ///< arena bytes in use while it runs
};

/// How tiles divide one axis of a tensor.
struct TiledAxis {
  int axis = 0;
  std::int64_t tiles = 1;
  std::int64_t step = 0;  ///< from one tile to the next; the last takes what is left
  std::int64_t halo = 0;  ///< the most that a tile adds to its share, on both sides together
};

/// Layers that run together, a tile at a time.
struct TiledRegion {
  std::string first_layer;
  std::string last_layer;
  std::vector<std::int64_t> shape;  ///< of the largest tensor that it reads, which `axes` are of
  std::vector<TiledAxis> axes;      ///< empty if it runs whole
  std::int64_t tiles = 1;
  std::string ending;  ///< why it ends there, as the end of a sentence; empty for the last
};

/// How a network uses its memory.
struct MemoryPlan {
  std::string precision;
  int streams = 1;
  int requests = 1;
  std::int64_t partitions = 1;              ///< the runs that one batch is split into
  std::int64_t partition_rows = 0;          ///< the rows in each but the last; 0 for a whole batch
  std::uint64_t streamed_weight_bytes = 0;  ///< sent from the host in every inference
  std::vector<std::string> adaptations;     ///< what OVER_BUDGET=ADAPT did, a sentence each

  std::uint64_t arena_bytes = 0;        ///< of one stream
  std::uint64_t arena_lower_bound = 0;  ///< the most bytes live at once
  std::vector<LayerMemory> layers;
  std::vector<ArenaTensor> tensors;
  std::int64_t launches = 0;  ///< fewer than the layers where some share one
  /// Where a slow reference kernel runs, or a fallback for one that did not build: a sentence each.
  std::vector<std::string> warnings;

  /// The most runs that any layer is split into, over the batch and the image together.
  std::int64_t tiles = 1;
  std::vector<TiledRegion> regions;  ///< in order; empty unless an image or a volume is tiled
  /// The most ordinary host memory in which tensors wait between regions, in one inference.
  std::uint64_t between_regions_bytes = 0;
};

/// What a network would hold once loaded, with its requests created and run.
struct MemoryEstimate : MemoryFigures {
  /// False if a size depends on data, or on a dynamic extent with no bound. The figures then
  /// cover only what can be planned.
  bool exact = true;
  std::vector<std::string> unbounded_tensors;  ///< the reasons that it is not exact
  /// Whether it is within the budgets and the memory that is free now.
  bool fits = true;
  std::uint64_t available_bytes = 0;  ///< the tightest of those limits
  MemoryPlan plan;

  /// The limit that leaves it the least room: a config key such as "MEMORY_BUDGET", or
  /// "free memory".
  std::string limit;
  /// What that limit counts of it: device_bytes for a budget, and committed_bytes for free memory,
  /// less the shared weights that the device already has.
  std::uint64_t needed_bytes = 0;
  std::int64_t headroom_bytes = 0;  ///< what that limit would have left; negative if it is passed
  std::uint64_t already_shared_bytes = 0;  ///< of its weights, those on the device already
  /// How bounds were read, and why it is not exact: a sentence each.
  std::vector<std::string> notes;
  /// If it does not fit, what would help and why OVER_BUDGET=ADAPT could not: a sentence each.
  std::vector<std::string> advice;
};

/// What several networks would hold together.
struct DeviceEstimate {
  MemoryEstimate device;  ///< its plan is empty
  std::vector<MemoryEstimate> networks;
  std::vector<MemoryEvent> timeline;
};

/// "1.5 MiB", "312 B".
TONNAGE_API std::string FormatBytes(std::uint64_t bytes);

/// Reads "1048576", "512MiB", "1.5 GB", or "80%" of `total`. Throws InvalidArgument.
TONNAGE_API std::uint64_t ParseBytes(std::string_view text, std::uint64_t total = 0);

/// Prometheus's text format, labelled by device, network, type and purpose.
TONNAGE_API std::string ToPrometheusText(const std::vector<MemorySnapshot>& snapshots);

}  // namespace tonnage
