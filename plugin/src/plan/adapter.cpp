#include "plan/adapter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "plan/explore.hpp"
#include "plan/plan_time.hpp"
#include "plan/streaming_choice.hpp"
#include "plan/tiler.hpp"
#include "stage/tensor.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

// Memory that buys less speed than this is better left to other networks.
constexpr double kTolerance = 1.1;
constexpr int kEarlyParts[] = {2, 4, 8};

/// Leaves free memory to the driver: for code and queues, and on a CPU for its compiler too.
Room LessDriverReserve(Room room, const runtime::DeviceInfo& device) {
  room.free -= std::min(room.free / 2, std::uint64_t{device.is_discrete ? 64U : 512U} << 20);
  return room;
}

void DescribeStreaming(NetworkPlan& plan) {
  if (!plan.streamed_weights.size) return;
  plan.adaptations.push_back(fmt::format("{} of weights are streamed from the host",
                                         FormatBytes(plan.streamed_weights.size)));
}

void DescribeAdaptations(NetworkPlan& plan, int streams_asked) {
  const Arrangement& chosen = plan.arrangement;
  auto& notes = plan.adaptations;
  if (chosen.streams < streams_asked) {
    notes.push_back(
        fmt::format("Streams were reduced from {} to {}", streams_asked, chosen.streams));
  }
  if (chosen.tiling) std::ranges::copy(chosen.tiling->Sentences(), std::back_inserter(notes));
  DescribeStreaming(plan);
}

/// Gathers plans, and chooses among them.
class Adapter {
 public:
  Adapter(const StageCompiler& compiler, const Settings& settings, const Room& room)
      : compiler_(compiler),
        settings_(settings),
        room_(LessDriverReserve(room, compiler.device())) {}

  bool HasFit() const { return !fitting_.empty(); }

  /// With as many streams as fit, less those that add little.
  std::optional<NetworkPlan> WithFewerStreams(const StageTree& tree) const {
    for (int streams = settings_.streams; streams >= 1; --streams) {
      NetworkPlan plan = Arrange(tree, {streams});
      if (!room_.Fits(plan)) continue;
      if (streams == settings_.streams) return plan;
      return Arrange(tree, {static_cast<int>(std::ceil(streams / kTolerance))});
    }
    return std::nullopt;
  }

  /// Takes the fastest choice of weights to stream that fits, which may be none.
  void Consider(const StageTree& tree, const Arrangement& arrangement) {
    Base base{Arrange(tree, arrangement)};
    weight_bytes_ = base.resident.WeightBytes();
    const std::vector<bool> shared = room_.SharedBlocks(base.resident);
    for (std::size_t i = 0; i < shared.size(); ++i) {
      if (!shared[i]) continue;
      for (const PlacedWeight& weight : base.resident.weights[i].weights)
        base.kept.insert(weight.contents.Key());
    }
    if (room_.Fits(base.resident)) {
      return Keep(base, base.resident, base.resident.WeightBytes());
    }
    NoteIfSmallest(base.resident);
    if (Stream(base) || base.kept.empty()) return;
    // They cost the device nothing, but the network's own budget still counts them.
    base.kept.clear();
    Stream(base);
  }

  /// Parts of the batch, and if even one row has no room beside the weights, tiles of its image.
  void ConsiderParts(bool stops_at_first_fit = false) {
    Partitioner partitioner(compiler_, settings_);
    for (int buffers = 1; buffers <= MostTileBuffers(compiler_.device()); ++buffers) {
      ConsiderPartitions(partitioner, buffers, stops_at_first_fit);
      if (stops_at_first_fit && HasFit()) return;
    }
    if (!stops_at_first_fit) ConsiderFewerPartitions(partitioner);
    // Streaming serves where the weights are what takes the room.
    const auto will_do = [&](const Fitting& fitting) {
      const NetworkPlan& resident = fitting.base.resident;
      return !fitting.plan.streamed_weights.size ||
             resident.DeviceBytes() - resident.WeightBytes() < room_.Available(settings_) / 4;
    };
    if (std::ranges::any_of(fitting_, will_do)) return;
    Tiler tiler(partitioner, settings_.compile.precision);
    if (tiler.CanTile()) ConsiderTiles(tiler, stops_at_first_fit);
  }

  /// Nothing if no plan was considered.
  std::optional<NetworkPlan> Choose() const {
    if (fitting_.empty()) return smallest_;
    const double slowest =
        kTolerance * std::ranges::min_element(fitting_, {}, &Fitting::seconds)->seconds;
    std::optional<NetworkPlan> best;
    for (const Fitting& fitting : fitting_) {
      if (fitting.seconds > slowest) continue;
      NetworkPlan plan = Shrunk(fitting, slowest);
      if (!best || SizeOf(plan) < SizeOf(*best)) best = std::move(plan);
    }
    return best;
  }

 private:
  /// A plan with every weight resident, and the weights that streaming is to leave so.
  struct Base {
    NetworkPlan resident;
    std::unordered_set<std::uint64_t> kept;
  };

  struct Fitting {
    Base base;
    NetworkPlan plan;
    std::uint64_t room_for_weights;
    double seconds;
  };

  NetworkPlan Arrange(StageTree tree, Arrangement arrangement) const {
    NetworkPlan plan(compiler_, settings_, std::move(tree), std::move(arrangement));
    if (plan.MergeStateBytes() && !room_.Fits(plan)) plan.StopMerging();
    return plan;
  }

  NetworkPlan Arrange(const TilingPtr& tiling) const {
    StageTree tree = TreeOf(tiling->Stages());
    // Smaller shapes are cut to fit what this one reserves, unless a layer cannot be.
    for (const graph::Port& port : compiler_.model().inputs) {
      if (!IsStatic(port) && tiling->has_uncut_layers && settings_.data_shapes.empty())
        tree.unbounded.push_back(port.name);
    }
    return Arrange(std::move(tree), {.tiling = tiling});
  }

  void ConsiderTiles(Tiler& tiler, bool stops_at_first_fit) {
    const std::size_t known = fitting_.size();
    const auto consider_smallest = [&] {
      if (const TilingPtr tiling = tiler.Smallest()) {
        const NetworkPlan plan = Arrange(tiling);
        Consider(plan.tree, plan.arrangement);
      }
    };
    // The smallest tiles say whether any fit, so that no budget below the one that a refusal names
    // does. They take long to plan, and where there is ample room the answer is plain.
    const std::uint64_t available = room_.Available(settings_);
    const std::uint64_t beside_weights = available - std::min(available, weight_bytes_);
    const bool is_tight = stops_at_first_fit || beside_weights / 8 < tiler.SmallestBytes();
    if (is_tight) consider_smallest();
    if (is_tight && (fitting_.size() == known || stops_at_first_fit)) return;

    const std::size_t before = fitting_.size();
    for (int buffers = MostTileBuffers(compiler_.device());
         buffers > 0 && fitting_.size() == before; --buffers) {
      const std::optional<std::uint64_t> limit = ConsiderResident(tiler, beside_weights, buffers);
      const std::uint64_t leaner = limit ? tiler.LeanerThan(*limit, buffers) : 0;
      if (leaner < limit.value_or(0)) ConsiderResident(tiler, leaner, buffers);
      for (std::uint64_t bytes : {available / 2, available / 4}) {
        const bool gains_room = bytes > beside_weights + beside_weights / 2;
        const TilingPtr tiling = gains_room ? tiler.Within({bytes}, buffers) : nullptr;
        if (!tiling) continue;
        const NetworkPlan plan = Arrange(tiling);
        Consider(plan.tree, plan.arrangement);
      }
    }
    if (!is_tight && fitting_.size() == known) consider_smallest();
  }

  /// Tiles of up to `bytes` that fit with no weight streamed. Gives the limit that those kept to.
  std::optional<std::uint64_t> ConsiderResident(Tiler& tiler, std::uint64_t bytes, int buffers) {
    constexpr int kAttempts = 6;
    for (int attempt = 0; attempt < kAttempts && bytes; ++attempt) {
      const TilingPtr tiling = tiler.Within({bytes}, buffers);
      if (!tiling) break;
      const NetworkPlan plan = Arrange(tiling);
      if (room_.Fits(plan)) {
        Consider(plan.tree, plan.arrangement);
        return bytes;
      }
      // One region may have the largest arena, and another the largest buffers.
      const double load = TileLimit{bytes}.LoadOf(plan.tree.nodes, compiler_.device());
      bytes = static_cast<std::uint64_t>(static_cast<double>(bytes) * load);
      bytes -= std::min(bytes, std::max(room_.Judge(plan).Shortfall(), bytes / 64));
    }
    return std::nullopt;
  }

  void ConsiderPartitions(Partitioner& partitioner, int buffers, bool stops_at_first_fit) {
    const std::int64_t batch = partitioner.batch();
    const auto partitioned = [&](std::int64_t rows) -> std::optional<NetworkPlan> {
      const TilingPtr tiling = partitioner.TilingFor(rows, buffers);
      return tiling ? std::optional(Arrange(tiling)) : std::nullopt;
    };
    // Partitions are as even as they can be, and each size is about a quarter more than the last.
    std::int64_t fitting = 0;
    std::int64_t too_many = batch;
    for (std::int64_t rows = 1, before = 0; rows < batch; rows += CeilDiv(rows, 4)) {
      const std::int64_t even = CeilDiv(batch, CeilDiv(batch, rows));
      if (std::exchange(before, even) == even) continue;
      const std::optional<NetworkPlan> plan = partitioned(even);
      if (!plan) break;
      if (room_.Fits(*plan)) {
        fitting = even;
      } else if (too_many == batch) {
        too_many = even;
      }
      const std::uint64_t besides_weights = plan->DeviceBytes() - plan->WeightBytes();
      if (even > 2 && besides_weights > room_.Available(settings_)) break;
      Consider(plan->tree, plan->arrangement);
      if (stops_at_first_fit && HasFit()) return;
    }
    // The largest that fits with every weight resident lies between two of those.
    const std::int64_t known = fitting;
    while (fitting && too_many - fitting > 1) {
      const std::int64_t rows = fitting + (too_many - fitting) / 2;
      const std::optional<NetworkPlan> plan = partitioned(CeilDiv(batch, CeilDiv(batch, rows)));
      (plan && room_.Fits(*plan) ? fitting : too_many) = rows;
    }
    if (fitting == known) return;
    if (const auto plan = partitioned(CeilDiv(batch, CeilDiv(batch, fitting))))
      Consider(plan->tree, plan->arrangement);
  }

  /// Each partition sends the streamed weights again. It can have more rows if its first layers,
  /// which have the large tensors and few of the weights, take those a few at a time.
  void ConsiderFewerPartitions(Partitioner& partitioner) {
    const CompileOptions& options = compiler_.options();
    if (fitting_.empty() || options.dynamic || !options.batch_part_bytes) return;
    const NetworkPlan& fastest = std::ranges::min_element(fitting_, {}, &Fitting::seconds)->plan;
    if (!fastest.arrangement.tiling || !fastest.streamed_weights.size) return;
    const std::int64_t batch = partitioner.batch(), known = fastest.arrangement.tiling->rows;
    for (const int parts : kEarlyParts) {
      for (std::int64_t rows = known, before = known;; rows += CeilDiv(rows, 4)) {
        const std::int64_t even = CeilDiv(batch, CeilDiv(batch, rows));
        if (std::exchange(before, even) == even && even < batch) continue;
        const TilingPtr tiling = even < batch ? partitioner.TilingFor(even, 1, parts) : nullptr;
        const std::size_t count = fitting_.size();
        if (tiling) Consider(Arrange(tiling).tree, {.tiling = tiling});
        if (fitting_.size() == count) break;
      }
    }
  }

  std::pair<std::uint64_t, std::uint64_t> SizeOf(const NetworkPlan& plan) const {
    const Demand demand = room_.DemandOf(plan);
    return {demand.added, demand.own};
  }

  double Seconds(const NetworkPlan& plan) const {
    return ModelledSeconds(plan, room_.Pins(plan.streamed_weights.size, plan.device()));
  }

  /// The fastest way to stream within `room`, or else the smallest.
  NetworkPlan Streamed(const Base& base, std::uint64_t room) const {
    std::optional<NetworkPlan> fastest;
    double least = 0;
    for (Streaming& streaming : ChooseStreaming(base.resident.tree, room, base.kept)) {
      Arrangement arrangement = base.resident.arrangement;
      arrangement.streaming = std::move(streaming);
      NetworkPlan plan = Arrange(base.resident.tree, std::move(arrangement));
      const double seconds = Seconds(plan);
      if (fastest && seconds >= least) continue;
      fastest = std::move(plan);
      least = seconds;
    }
    return std::move(fastest).value();
  }

  bool Stream(const Base& base) {
    constexpr int kAttempts = 4;
    const auto less_shortfall = [&](std::uint64_t room, const NetworkPlan& plan) {
      return room - std::min(room, room_.Judge(plan).Shortfall());
    };
    std::uint64_t room = less_shortfall(base.resident.WeightBytes(), base.resident);
    // Weights would otherwise fill the room that tensors of unknown size will need.
    if (!base.resident.tree.unbounded.empty()) room -= room / 4;
    // The driver's rounding, and the queue for the weights, show only in the plan that results.
    for (int attempt = 1;; ++attempt) {
      const NetworkPlan plan = Streamed(base, room);
      if (room_.Fits(plan)) {
        Keep(base, plan, room);
        return true;
      }
      NoteIfSmallest(plan);
      if (room == 0) return false;
      room = attempt < kAttempts ? less_shortfall(room, plan) : 0;
    }
  }

  void Keep(const Base& base, const NetworkPlan& plan, std::uint64_t room_for_weights) {
    fitting_.push_back({base, plan, room_for_weights, Seconds(plan)});
  }

  void NoteIfSmallest(const NetworkPlan& plan) {
    const auto rank = [&](const NetworkPlan& one) {
      return std::pair(one.LargestBlock() > settings_.max_allocation, SizeOf(one));
    };
    if (!smallest_ || rank(plan) < rank(*smallest_)) smallest_ = plan;
  }

  /// Streams more, for as long as that takes no more than `slowest`.
  NetworkPlan Shrunk(const Fitting& fitting, double slowest) const {
    constexpr int kHalvings = 8;
    NetworkPlan best = fitting.plan;
    // Each tile of an image would send them again, to free next to nothing.
    const TilingPtr& tiling = best.arrangement.tiling;
    if (tiling && !tiling->regions.empty() && best.WeightBytes() < best.DeviceBytes() / 4)
      return best;
    std::uint64_t too_little = 0;
    std::uint64_t enough = fitting.room_for_weights;
    for (int i = 0; i < kHalvings && too_little < enough; ++i) {
      const std::uint64_t room = too_little + (enough - too_little) / 2;
      NetworkPlan plan = Streamed(fitting.base, room);
      const bool will_do = Seconds(plan) <= slowest && room_.Fits(plan);
      (will_do ? enough : too_little) = room;
      if (will_do && SizeOf(plan) < SizeOf(best)) best = std::move(plan);
    }
    return best;
  }

  const StageCompiler& compiler_;
  const Settings& settings_;
  const Room room_;
  std::uint64_t weight_bytes_ = 0;  // of the last plan that was considered
  std::vector<Fitting> fitting_;
  std::optional<NetworkPlan> smallest_;  // of those that do not fit
};

NetworkPlan Search(const StageCompiler& compiler, const Settings& settings, const Room& room) {
  Adapter adapter(compiler, settings, room);
  std::optional<StageTree> whole;
  std::exception_ptr refusal;
  try {
    whole = Explore(compiler, settings);
  } catch (const Unsupported&) {
    // The batch may be past a kernel's range of indices, while its partitions are not.
    refusal = std::current_exception();
  }
  if (whole) {
    if (auto plan = adapter.WithFewerStreams(*whole)) return std::move(*plan);
    adapter.Consider(*whole, {});
    if (!adapter.HasFit() && !whole->probes.empty())
      adapter.Consider(WithoutProbes(*whole, compiler.model()), {});
  }
  adapter.ConsiderParts();
  std::optional<NetworkPlan> plan = adapter.Choose();
  if (!plan) std::rethrow_exception(refusal);
  return std::move(*plan);
}

}  // namespace

NetworkPlan Adapt(const StageCompiler& compiler, const Settings& settings, const Room& room) {
  NetworkPlan plan = Search(compiler, settings, room);
  DescribeAdaptations(plan, settings.streams);
  return plan;
}

bool CanAdapt(const NetworkPlan& plan, const Room& room) {
  const StageCompiler compiler = plan.compiler.WithoutDump();
  Adapter adapter(compiler, plan.settings, room);
  adapter.Consider(plan.tree, {});
  if (adapter.HasFit()) return true;
  adapter.ConsiderParts(true);
  return adapter.HasFit();
}

std::optional<NetworkPlan> StreamToMakeRoom(const NetworkPlan& plan, const StageNodePtr& node,
                                            std::uint64_t bytes) {
  if (bytes > plan.DeviceBytes()) return std::nullopt;
  const Room room{.free = UINT64_MAX, .within_budget = plan.DeviceBytes() - bytes};
  StageTree tree = plan.tree;
  StageNode unreserved = *node;
  unreserved.reserves_memory = false;
  // Its weights and their window count, and those of an earlier such stage no longer.
  std::erase_if(tree.probes, [](const StageNodePtr& probe) { return !probe->reserves_memory; });
  tree.probes.push_back(std::make_shared<const StageNode>(std::move(unreserved)));
  tree.weights = TreeOf(tree.nodes, tree.probes).weights;

  Adapter adapter(plan.compiler, plan.settings, room);
  adapter.Consider(tree, {.streams = plan.arrangement.streams, .tiling = plan.arrangement.tiling});
  if (!adapter.HasFit()) return std::nullopt;
  NetworkPlan streamed = adapter.Choose().value();
  streamed.adaptations = plan.adaptations;
  if (plan.streamed_weights.size) streamed.adaptations.pop_back();
  DescribeStreaming(streamed);
  return streamed;
}

}  // namespace tonnage::plugin
