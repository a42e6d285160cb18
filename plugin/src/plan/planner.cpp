#include "plan/planner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "plan/streaming_choice.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

/// Free memory that is left to the driver: for code and queues, and on a CPU for its compiler too.
std::uint64_t DriverReserve(const runtime::DeviceInfo& device) {
  return std::uint64_t{device.is_discrete ? 64U : 512U} << 20;
}

/// The seconds that an arrangement spends beyond the arithmetic, which is the same in all. Rough
/// rates are enough to rank them.
double Overhead(const NetworkPlan& plan) {
  constexpr double kLaunchSeconds = 5e-6;
  constexpr double kTransferRate = 5e9;
  const double read_rate = plan.device().is_discrete ? 1e12 : 2e10;
  double seconds = static_cast<double>(plan.streamed_weights.size) / kTransferRate;
  for (const WeightBlock& block : plan.weights)
    seconds += static_cast<double>(block.size) / read_rate;
  if (const StageNodePtr node = plan.LargestStage()) {
    seconds += static_cast<double>(node->stage.steps.size()) * kLaunchSeconds;
  }
  return seconds * static_cast<double>(plan.arrangement.Partitions());
}

/// Searches for the fastest plan within a limit.
class Adapter {
 public:
  Adapter(const StageCompiler& compiler, const Settings& settings, std::uint64_t limit)
      : compiler_(compiler), settings_(settings), limit_(limit) {}

  NetworkPlan Run() && {
    std::optional<StageTree> whole;
    try {
      whole = Explore(compiler_, settings_);
    } catch (const Unsupported&) {
      // The batch may be past a kernel's range of indices, while its partitions are not.
      ConsiderPartitions();
      if (!best_) throw;
      return Finish();
    }
    for (int streams = settings_.streams; streams >= 1; --streams) {
      if (Consider(Arrange(*whole, {streams}))) return Finish();
    }
    ConsiderStreaming(Arrange(std::move(*whole), {}));
    ConsiderPartitions();
    return Finish();
  }

 private:
  bool CanAllocate(const NetworkPlan& plan) const {
    return plan.LargestBlock() <= settings_.max_allocation;
  }
  bool Fits(const NetworkPlan& plan) const {
    return plan.DeviceBytes() <= limit_ && CanAllocate(plan);
  }

  NetworkPlan Arrange(StageTree tree, Arrangement arrangement) const {
    NetworkPlan plan(compiler_, settings_, std::move(tree), std::move(arrangement));
    if (plan.DeviceBytes() > limit_) plan.StopMerging();
    return plan;
  }

  /// Keeps the fastest plan that fits or, until one does, the smallest.
  bool Consider(NetworkPlan plan) {
    const auto rank = [&](const NetworkPlan& one) {
      return std::tuple(!Fits(one), !CanAllocate(one),
                        Fits(one) ? Overhead(one) : static_cast<double>(one.DeviceBytes()));
    };
    const bool fits = Fits(plan);
    if (!best_ || rank(plan) < rank(*best_)) best_ = std::move(plan);
    return fits;
  }

  void ConsiderStreaming(const NetworkPlan& resident) {
    if (Consider(resident)) return;
    std::uint64_t others = resident.DeviceBytes();
    for (const WeightBlock& block : resident.weights) others -= block.size;
    Arrangement arrangement = resident.arrangement;
    std::uint64_t room = limit_ - std::min(limit_, others);
    // Weights would otherwise fill the room that tensors of unknown size will need.
    if (!resident.tree.unbounded.empty()) room -= room / 4;
    arrangement.streaming = ChooseStreaming(resident.tree, room);
    Consider(Arrange(resident.tree, std::move(arrangement)));
  }

  bool FindBatch() {
    const graph::Model& model = compiler_.model();
    if (!model.variables.empty()) return false;
    graph::TraceInputs inputs;
    for (const graph::Port& port : model.inputs) {
      if (!IsStatic(port)) return false;
      inputs.inputs.push_back(ToShape(*port.shape));
    }
    whole_ = graph::Trace(model, inputs);
    if (whole_.next || whole_.graph.inputs.empty()) return false;
    const Shape& shape = whole_.graph.values[whole_.graph.inputs.front()].type.shape;
    batch_ = shape.empty() ? 0 : shape.front();
    return batch_ > 1;
  }

  StageNodePtr CompilePartition(std::int64_t rows) const try {
    auto node = compiler_.Partition(whole_, rows);
    return node ? std::make_shared<const StageNode>(std::move(*node)) : nullptr;
  } catch (const Unsupported&) {
    return nullptr;
  }

  std::optional<NetworkPlan> Partitioned(std::int64_t rows) {
    std::vector<StageNodePtr> nodes;
    for (const std::int64_t count : {rows, batch_ % rows}) {
      if (!count) continue;
      const auto [entry, is_new] = partitions_.try_emplace(count);
      if (is_new) entry->second = CompilePartition(count);
      if (!entry->second) return std::nullopt;
      nodes.push_back(entry->second);
    }
    return Arrange(TreeOf(std::move(nodes)), {.batch = batch_, .rows = rows});
  }

  void ConsiderPartitions() {
    const auto single_rows = FindBatch() ? Partitioned(1) : std::nullopt;
    if (!single_rows) return;
    if (Fits(*single_rows)) {
      // The fewest partitions that fit with every weight resident, as even as they can be.
      std::int64_t too_few = 1;
      std::int64_t enough = batch_;
      while (enough - too_few > 1) {
        const std::int64_t count = (too_few + enough) / 2;
        auto plan = Partitioned((batch_ + count - 1) / count);
        (plan && Consider(std::move(*plan)) ? enough : too_few) = count;
      }
    }
    // Streaming weights may leave room for larger partitions.
    for (std::int64_t rows = batch_; rows > 1;) {
      rows = (rows + 1) / 2;
      const auto plan = Partitioned(rows);
      if (!plan) continue;
      ConsiderStreaming(*plan);
      if (Fits(*plan)) break;
    }
  }

  NetworkPlan Finish() {
    const Arrangement& chosen = best_->arrangement;
    auto& notes = best_->adaptations;
    if (chosen.streams < settings_.streams) {
      notes.push_back(
          fmt::format("Streams were reduced from {} to {}", settings_.streams, chosen.streams));
    }
    if (chosen.rows) {
      const std::int64_t rest = chosen.batch % chosen.rows;
      notes.push_back(fmt::format("The batch of {} runs in {} partitions of {}{}", chosen.batch,
                                  chosen.Partitions(), chosen.rows,
                                  rest ? fmt::format(", the last of {}", rest) : ""));
    }
    if (best_->streamed_weights.size) {
      notes.push_back(fmt::format("{} of weights are streamed from the host",
                                  FormatBytes(best_->streamed_weights.size)));
    }
    return std::move(*best_);
  }

  const StageCompiler& compiler_;
  const Settings& settings_;
  const std::uint64_t limit_;
  std::optional<NetworkPlan> best_;
  graph::Segment whole_;
  std::int64_t batch_ = 0;
  std::map<std::int64_t, StageNodePtr> partitions_;
};

}  // namespace

std::uint64_t Room::Available(const Settings& settings) const {
  return std::min({free, within_budget.value_or(free), settings.budget.value_or(free)});
}

void Room::Take(std::uint64_t bytes) {
  free -= std::min(free, bytes);
  if (within_budget) *within_budget -= std::min(*within_budget, bytes);
}

NetworkPlan PlanNetwork(const std::shared_ptr<const graph::Model>& model,
                        const runtime::DeviceInfo& device, const Settings& settings,
                        const Room& room) {
  const StageCompiler compiler(model, device, settings);
  if (settings.adapt) {
    const std::uint64_t reserve = std::min(room.free / 2, DriverReserve(device));
    return Adapter(compiler, settings, std::min(room.Available(settings), room.free - reserve))
        .Run();
  }
  NetworkPlan plan(compiler, settings, Explore(compiler, settings), {settings.streams});
  // Merging only saves time, so its few bytes must not be what breaks a budget.
  const std::uint64_t bytes = plan.DeviceBytes();
  const std::uint64_t budget = settings.budget.value_or(bytes);
  if (bytes > budget && bytes - plan.MergeStateBytes() <= budget) plan.StopMerging();
  return plan;
}

}  // namespace tonnage::plugin
