#include "plan/plan_time.hpp"

#include <algorithm>

#include "plan/tiling.hpp"

namespace tonnage::plugin {
namespace {

std::vector<double> StepSeconds(const Stage& stage, const Rates& rates, bool merges) {
  std::vector<double> seconds;
  seconds.reserve(stage.steps.size());
  for (const Step& step : stage.steps) {
    seconds.push_back(rates.launch + static_cast<double>(step.flops) / rates.flops +
                      static_cast<double>(step.bytes_moved) / rates.memory);
  }
  for (const MergedRun& run : stage.merging.runs) {
    // Such a step starts sooner, and does about half of its work while it waits for its turn.
    for (std::size_t i = 1; merges && i < run.kernels.size(); ++i) {
      double& own = seconds[run.first_step + i];
      own = 0.75 * rates.launch + (own - rates.launch) / 2;
    }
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
    if (is_due()) bus = std::max(bus, std::max(kernels, host + rates.send_calls) + rates.handover);
    for (int first_use = 0; is_due(); ++next) {
      if (next->starts_batch) {
        first_use = next->use_step;
        host += rates.send_calls;
        bus += rates.send;
      }
      bus += static_cast<double>(stage.weights[next->weight].type().Bytes()) / rates.streaming;
      arrival[first_use] = bus + rates.handover;
    }
    kernels = std::max({kernels, host, rates.overlaps ? arrival[step] : bus}) + steps[step];
    if (!plan.arrangement.merges_steps) host += rates.launch;
  }
  return kernels;
}

double PortBytes(const Stage& stage) {
  double bytes = 0;
  for (const graph::TensorTypes* ports : {&stage.inputs, &stage.outputs}) {
    for (const graph::TensorType& type : *ports) bytes += static_cast<double>(type.Bytes());
  }
  return bytes;
}

double PassSeconds(const NetworkPlan& plan, const Pass& pass, const Rates& rates) {
  const std::vector<std::int64_t> runs = pass.Runs();
  double computing = 0;
  double moved = 0;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    computing += static_cast<double>(runs[i]) * StageSeconds(plan, pass.stages[i]->stage, rates);
    moved += static_cast<double>(runs[i]) * PortBytes(pass.stages[i]->stage);
  }
  return rates.OfTiles(computing, moved, static_cast<double>(pass.Tiles()),
                       plan.arrangement.tiling->buffers);
}

}  // namespace

double Rates::OfTiles(double computing, double bytes, double tiles, int buffers) const {
  const double moving = bytes / transfer;
  const double waits = (tiles - 1) * partition;
  if (buffers == 1) return computing + moving + waits;
  // Nothing hides the first upload and the last download.
  return std::max(computing, moving) + std::min(computing, moving) / tiles + waits;
}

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
  rates.send_calls = 20e-6;
  rates.handover = 12e-6;
  return rates;
}

double ModelledSeconds(const NetworkPlan& plan, bool is_pinned) {
  const Rates rates = RatesOf(plan.device(), plan.settings.compile.precision, is_pinned);
  double seconds = 0;
  if (const TilingPtr& tiling = plan.arrangement.tiling) {
    for (const Pass& pass : tiling->passes)
      seconds += PassSeconds(plan, pass, rates) + rates.partition;
    return seconds * static_cast<double>(tiling->repeats) - rates.partition;
  }
  for (const StageNodePtr& node : plan.tree.nodes)
    seconds += StageSeconds(plan, node->stage, rates) + PortBytes(node->stage) / rates.transfer;
  return seconds;
}

}  // namespace tonnage::plugin
