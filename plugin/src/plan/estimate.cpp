#include <fmt/core.h>

#include "memory/ledger.hpp"
#include "plan/advice.hpp"
#include "plan/explore.hpp"
#include "plan/planner.hpp"

namespace tonnage::plugin {
namespace {

/// Enters the allocations of plans in a ledger of its own, as loading would in the device's.
class DryRun {
 public:
  explicit DryRun(const runtime::DeviceInfo& device)
      : device_(device),
        ledger_(device.id, device.is_discrete, nullptr, runtime::Granularity::Of(device)) {}

  /// Takes what it pins from the room.
  MemoryFigures Load(const NetworkPlan& plan, Room& room) {
    const std::vector<bool> pooled = room.pool->WasAdded(plan.weights);
    const runtime::AccountPtr account =
        ledger_.Open(plan.compiler.model().name, {}, plan.compiler.model().file);
    ledger_.SetQueueBytes(account, plan.QueueBytes());
    const auto weights = plan.WeightBlocks();
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (!plan.settings.share_weights) {
        Allocate(account, weights[i]);
        continue;
      }
      if (!pooled[i]) Allocate(ledger_.shared_pool(), weights[i]);
      ledger_.Borrow(account, weights[i]);
    }
    for (const auto& block : plan.StreamBlocks()) Allocate(account, block);
    for (const auto& block : plan.RequestBlocks(plan.settings.Requests())) Allocate(account, block);
    for (const std::uint64_t bytes :
         {plan.settings.on_demand ? plan.WeightBytes() : 0, plan.streamed_weights.size}) {
      if (!bytes || !room.Pins(bytes, device_)) continue;
      Allocate(account, {runtime::MemoryType::kUsmHost, runtime::Purpose::kWeights, bytes});
      room.pinned -= bytes;
    }
    return ledger_.Figures(account);
  }

  const runtime::Ledger& ledger() const { return ledger_; }

 private:
  void Allocate(const runtime::AccountPtr& account, const runtime::Block& block) {
    runtime::Reservation reservation;
    ledger_.Reserve(reservation, account, {block});
    ledger_.Commit(reservation, block);
  }

  const runtime::DeviceInfo& device_;
  runtime::Ledger ledger_;
};

std::uint64_t StoredBytes(const graph::Model& model) {
  std::uint64_t bytes = 0;
  for (const graph::SourceTensor& tensor : *model.tensors)
    bytes += tensor.constant ? tensor.constant->type().Bytes() : 0;
  return bytes;
}

void Enter(const Verdict& verdict, MemoryEstimate& estimate) {
  estimate.fits = estimate.fits && verdict.Fits();
  estimate.limit = verdict.name;
  estimate.needed_bytes = verdict.needed;
  estimate.headroom_bytes = verdict.Headroom();
}

/// Fills in all but the figures, and gives the plan's demand.
Demand Assess(const NetworkPlan& plan, const Room& room, MemoryEstimate& estimate) {
  estimate.budget = plan.settings.budget;
  estimate.unbounded_tensors = plan.tree.unbounded;
  estimate.exact = estimate.unbounded_tensors.empty();
  estimate.notes = plan.tree.notes;
  estimate.available_bytes = room.Available(plan.settings);
  estimate.plan = plan.Report(plan.LargestStage().get(), plan.arrangement.merges_steps);
  estimate.advice = AdviceFor(plan, room);

  Demand demand = room.DemandOf(plan);
  if (plan.tree.nodes.empty()) {
    // A load would take next to nothing, but no inference could.
    RequireValidBounds(plan.compiler.model());
    const std::uint64_t stored = StoredBytes(plan.compiler.model());
    demand = {demand.own + stored, demand.added + stored, demand.committed + stored};
    estimate.notes.push_back(
        fmt::format("No shape was found to plan it at, so all that is known is that its file has "
                    "{} of weights",
                    FormatBytes(stored)));
  }
  estimate.already_shared_bytes = demand.own - demand.added;
  Enter(room.Judge(demand, plan.settings), estimate);
  return demand;
}

}  // namespace

DeviceEstimate Estimate(const std::vector<std::shared_ptr<const graph::Model>>& models,
                        const runtime::DeviceInfo& device, const Settings& settings, Room room) {
  const Room at_first = room;
  DryRun run(device);
  DeviceEstimate all;
  Demand together;
  for (const auto& model : models) {
    const NetworkPlan plan = PlanNetwork(model, device, settings, room);
    MemoryEstimate one{run.Load(plan, room)};
    const Demand demand = Assess(plan, room, one);
    room.Take(demand);
    if (settings.share_weights && models.size() > 1) room.pool->Add(plan.weights);
    together.added += demand.added;
    together.committed += demand.committed;

    all.device.exact = all.device.exact && one.exact;
    all.device.fits = all.device.fits && one.fits;
    auto& unbounded = all.device.unbounded_tensors;
    unbounded.insert(unbounded.end(), one.unbounded_tensors.begin(), one.unbounded_tensors.end());
    all.networks.push_back(std::move(one));
  }
  static_cast<MemoryFigures&>(all.device) = run.ledger().Snapshot().device;
  all.device.budget = at_first.device_budget;
  all.device.available_bytes = at_first.Available({});
  all.device.already_shared_bytes =
      all.device.device_bytes - std::min(all.device.device_bytes, together.added);
  Enter(at_first.Judge(together, {}), all.device);
  all.timeline = run.ledger().Timeline();
  for (std::size_t i = 0; i < all.timeline.size(); ++i)
    all.timeline[i].seconds = static_cast<double>(i);
  return all;
}

}  // namespace tonnage::plugin
