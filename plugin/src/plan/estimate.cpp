#include <set>

#include "memory/ledger.hpp"
#include "plan/planner.hpp"

namespace tonnage::plugin {
namespace {

/// Enters the allocations of plans in a ledger of its own, as loading would in the device's.
class DryRun {
 public:
  explicit DryRun(const runtime::DeviceInfo& device) : ledger_(device.id, device.is_discrete) {}

  /// Weights are read only if `compare_weights`, to find those that networks share.
  MemoryFigures Load(const NetworkPlan& plan, bool compare_weights) {
    const runtime::AccountPtr account = ledger_.Open(plan.compiler.model().name);
    const auto weights = plan.WeightBlocks();
    const auto names = compare_weights ? NameByContents(plan.weights) : std::vector<std::string>();
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (!plan.settings.share_weights) {
        Allocate(account, weights[i]);
        continue;
      }
      if (!compare_weights || pooled_.insert(names[i]).second)
        Allocate(ledger_.shared_pool(), weights[i]);
      ledger_.Borrow(account, weights[i]);
    }
    for (const auto& block : plan.StreamBlocks()) Allocate(account, block);
    for (const auto& block : plan.RequestBlocks(plan.settings.Requests())) Allocate(account, block);
    return ledger_.Figures(account);
  }

  const runtime::Ledger& ledger() const { return ledger_; }

 private:
  void Allocate(const runtime::AccountPtr& account, const runtime::Block& block) {
    runtime::Reservation reservation;
    ledger_.Reserve(reservation, account, {block});
    ledger_.Commit(reservation, block);
  }

  runtime::Ledger ledger_;
  std::set<std::string> pooled_;
};

}  // namespace

DeviceEstimate Estimate(const std::vector<std::shared_ptr<const graph::Model>>& models,
                        const runtime::DeviceInfo& device, const Settings& settings, Room room) {
  DryRun run(device);
  DeviceEstimate all;
  all.device.available_bytes = room.Available({});
  for (const auto& model : models) {
    const NetworkPlan plan = PlanNetwork(model, device, settings, room);
    const std::uint64_t before = run.ledger().claimed();
    MemoryEstimate one{run.Load(plan, settings.share_weights && models.size() > 1)};
    const std::uint64_t added = run.ledger().claimed() - before;
    one.budget = settings.budget;
    one.unbounded_tensors = plan.tree.unbounded;
    one.exact = one.unbounded_tensors.empty();
    one.available_bytes = room.Available(settings);
    one.fits = added <= room.Available({}) &&
               one.device_bytes <= settings.budget.value_or(UINT64_MAX) &&
               plan.LargestBlock() <= settings.max_allocation;
    one.plan = plan.Report(plan.LargestStage().get(), plan.arrangement.merges_steps);
    room.Take(added);

    all.device.exact = all.device.exact && one.exact;
    all.device.fits = all.device.fits && one.fits;
    auto& unbounded = all.device.unbounded_tensors;
    unbounded.insert(unbounded.end(), one.unbounded_tensors.begin(), one.unbounded_tensors.end());
    all.networks.push_back(std::move(one));
  }
  static_cast<MemoryFigures&>(all.device) = run.ledger().Snapshot().device;
  all.device.budget = settings.device_budget;
  all.timeline = run.ledger().Timeline();
  for (std::size_t i = 0; i < all.timeline.size(); ++i)
    all.timeline[i].seconds = static_cast<double>(i);
  return all;
}

}  // namespace tonnage::plugin
