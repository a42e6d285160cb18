#include "plan/planner.hpp"

#include "plan/adapter.hpp"
#include "plan/explore.hpp"

namespace tonnage::plugin {
namespace {

NetworkPlan Arrange(const StageCompiler& compiler, const Settings& settings, StageTree tree) {
  NetworkPlan plan(compiler, settings, std::move(tree), {settings.streams});
  // Merging only saves time, so its few bytes must not be what breaks a budget.
  const std::uint64_t bytes = plan.DeviceBytes();
  const std::uint64_t budget = settings.budget.value_or(bytes);
  if (bytes > budget && bytes - plan.MergeStateBytes() <= budget) plan.StopMerging();
  return plan;
}

}  // namespace

NetworkPlan PlanNetwork(const std::shared_ptr<const graph::Model>& model,
                        const runtime::DeviceInfo& device, const Settings& settings,
                        const Room& room) {
  const StageCompiler compiler(model, device, settings);
  if (settings.adapt) return Adapt(compiler, settings, room);
  NetworkPlan plan = Arrange(compiler, settings, Explore(compiler, settings));
  if (plan.tree.probes.empty() || room.Fits(plan)) return plan;
  // The shapes that need more than the largest may never come.
  NetworkPlan lean = Arrange(compiler, settings, WithoutProbes(plan.tree, *model));
  return room.Fits(lean) ? std::move(lean) : std::move(plan);
}

}  // namespace tonnage::plugin
