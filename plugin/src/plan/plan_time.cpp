#include "plan/plan_time.hpp"

#include <algorithm>

namespace tonnage::plugin {
namespace {

/// Amounts a second, and times in seconds.
struct Rates {
  double flops;
  double memory;
  double transfer;   ///< from the host
  double streaming;  ///< the same, for weights
  bool overlaps;     ///< whether transfers cost the kernels no time
  double launch = 4.5e-6;
  double send = 8e-6;        ///< the wait before one step's weights are on their way
  double send_calls = 0;     ///< the host's time to order them between two queues
  double partition = 60e-6;  ///< the waits between one partition and the next
};

/// A GPU's are fitted to an H100, and a CPU's to PoCL on AVX-512, and both scaled by the cores.
Rates RatesOf(const runtime::DeviceInfo& device, ElementType precision, bool is_pinned) {
  const double units = device.compute_units;
  if (!device.is_gpu) {
    return {units * device.float_vector_width * 1e10, 2e10, 8e9, 8e9, false, 10e-6};
  }
  double flops = 2.5e11;
  if (device.compute_capability >= 80 && precision != ElementType::f32)
    flops = device.compute_capability >= 90 ? 4e12 : 1e12;
  if (!device.is_discrete) return {std::min(units * flops, 2e12), 5e10, 8e9, 8e9, false};
  Rates rates{units * flops, std::max(units * 2e10, 2e11), 4e10, is_pinned ? 4e10 : 2e10, true};
  rates.send_calls = 45e-6;
  return rates;
}

std::vector<double> StepSeconds(const Stage& stage, const Rates& rates, bool merges) {
  std::vector<double> seconds;
  seconds.reserve(stage.steps.size());
  for (const Step& step : stage.steps) {
    seconds.push_back(rates.launch + static_cast<double>(step.flops) / rates.flops +
                      static_cast<double>(step.bytes_moved) / rates.memory);
  }
  for (const MergedRun& run : stage.merging.runs) {
    for (std::size_t i = 1; merges && i < run.kernels.size(); ++i)
      seconds[run.first_step + i] -= rates.launch / 4;
  }
  return seconds;
}

/// Plays the stage on three clocks: the host's, the kernels' and the transfers'. A weight leaves
/// once the kernels have come to its step of sending, and the step that uses it waits for it.
double StageSeconds(const NetworkPlan& plan, const Stage& stage, const Rates& rates) {
  const std::vector<double> steps = StepSeconds(stage, rates, plan.arrangement.merges_steps);
  const StreamingSchedule schedule = ScheduleStreaming(stage, plan.arrangement.streaming);
  std::vector<double> arrival(steps.size());
  double host = 0;
  double kernels = 0;
  double bus = 0;
  auto next = schedule.transfers.begin();
  for (int step = 0; step < std::ssize(steps); ++step) {
    const auto is_due = [&] { return next != schedule.transfers.end() && next->send_step <= step; };
    if (is_due()) {
      host += rates.send_calls;
      bus = std::max({bus, kernels, host}) + rates.send;
    }
    for (; is_due(); ++next) {
      bus += static_cast<double>(stage.weights[next->weight].type().Bytes()) / rates.streaming;
      arrival[next->use_step] = bus;
    }
    kernels = std::max({kernels, host, rates.overlaps ? arrival[step] : bus}) + steps[step];
    if (!plan.arrangement.merges_steps) host += rates.launch;
  }
  for (const graph::TensorTypes* ports : {&stage.inputs, &stage.outputs}) {
    for (const graph::TensorType& type : *ports)
      kernels += static_cast<double>(type.Bytes()) / rates.transfer;
  }
  return kernels;
}

}  // namespace

double ModelledSeconds(const NetworkPlan& plan, bool is_pinned) {
  const Rates rates = RatesOf(plan.device(), plan.settings.compile.precision, is_pinned);
  const Arrangement& arrangement = plan.arrangement;
  double seconds = 0;
  for (const StageNodePtr& node : plan.tree.nodes) {
    // Of partitions, the first node is for the full ones, and a second for the rest.
    const bool repeats = arrangement.rows && node == plan.tree.nodes.front();
    const std::int64_t runs = repeats ? arrangement.batch / arrangement.rows : 1;
    seconds += static_cast<double>(runs) * StageSeconds(plan, node->stage, rates);
  }
  return seconds + static_cast<double>(arrangement.Partitions() - 1) * rates.partition;
}

}  // namespace tonnage::plugin
