#include "plan/advice.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/adapter.hpp"
#include "plan/decoding/decoder.hpp"
#include "plan/decoding/max_context.hpp"
#include "plan/explore.hpp"
#include "plan/tiler.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

std::string Exactly(std::uint64_t bytes) {
  return fmt::format("{} bytes ({})", bytes, FormatBytes(bytes));
}

/// Each piece of advice is tried, or checked against the plan's figures, before it is given.
class Adviser {
 public:
  Adviser(const NetworkPlan& plan, const Room& room)
      : plan_(plan), settings_(plan.settings), room_(room), verdict_(room.Judge(plan)) {}

  std::vector<std::string> Run() && {
    if (verdict_.Fits()) return {};
    if (settings_.adapt) ExplainAdapt();
    AdviseOnTheLimit();
    AdviseFewerCopies();
    settings_.max_context ? AdviseShorterContext() : AdviseSmallerInputs();
    AdviseHalfPrecision();
    if (!settings_.adapt && CanAdapt(plan_, room_))
      advice_.emplace_back("Load with OVER_BUDGET=ADAPT, which finds a slower plan that fits");
    return std::move(advice_);
  }

 private:
  void ExplainAdapt() {
    if (verdict_.limit != Verdict::Limit::kLargestAllocation) {
      advice_.push_back(
          fmt::format("No plan of OVER_BUDGET=ADAPT fits: the smallest budget that would is {}",
                      Exactly(plan_.DeviceBytes())));
    }
    const std::uint64_t window = ScratchBytes(Slot::Kind::kWindow);
    const std::uint64_t weights = plan_.WeightBytes() + window;
    const std::uint64_t arena = ScratchBytes(Slot::Kind::kArena);
    advice_.push_back(fmt::format(
        "Its smallest plan holds {} of weights{}, {} between layers, and {} of inputs, outputs and "
        "state",
        FormatBytes(weights), window ? ", since a layer needs all of its own at once" : "",
        FormatBytes(arena), FormatBytes(plan_.DeviceBytes() - weights - arena)));
    const StageCompiler compiler = plan_.compiler.WithoutDump();
    std::ranges::move(LimitsOfParts(Partitioner(compiler, settings_), settings_.compile.precision),
                      std::back_inserter(advice_));
  }

  void AdviseOnTheLimit() {
    const std::string shortfall = Exactly(verdict_.Shortfall());
    switch (verdict_.limit) {
      case Verdict::Limit::kOwnBudget:
      case Verdict::Limit::kDeviceBudget:
        advice_.push_back(fmt::format("Raise {} by {}", verdict_.name, shortfall));
        break;
      case Verdict::Limit::kFreeMemory:
        advice_.push_back(verdict_.needed > plan_.device().total_memory
                              ? fmt::format("Use a device with {} of memory or more",
                                            FormatBytes(verdict_.needed))
                              : fmt::format("Free {} more of the device's memory",
                                            FormatBytes(verdict_.Shortfall())));
        break;
      case Verdict::Limit::kLargestAllocation:
        advice_.push_back(settings_.given.contains("MAX_ALLOCATION")
                              ? "Raise MAX_ALLOCATION by " + shortfall
                              : "Use a device that allows larger allocations");
    }
    const bool is_shared = verdict_.limit == Verdict::Limit::kDeviceBudget ||
                           verdict_.limit == Verdict::Limit::kFreeMemory;
    if (is_shared && room_.held_by_others >= verdict_.Shortfall())
      advice_.emplace_back("Unload other networks, or load them with RESIDENCY=ON_DEMAND");
  }

  void AdviseFewerCopies() {
    Settings fewer = settings_;
    Arrangement arrangement = plan_.arrangement;
    const auto fits = [&] {
      return room_.Fits(NetworkPlan(plan_.compiler, fewer, plan_.tree, arrangement));
    };
    while (arrangement.streams > 1) {
      --arrangement.streams;
      if (fits()) return advice_.push_back(fmt::format("Use NUM_STREAMS={}", arrangement.streams));
    }
    if (settings_.requests.value_or(1) == 1) return;
    fewer.requests = 1;
    if (!fits()) return;
    advice_.emplace_back(settings_.streams > 1 ? "Use fewer streams and requests"
                                               : "Use fewer requests, with NUM_REQUESTS");
  }

  /// Weights do not shrink with the inputs.
  void AdviseSmallerInputs() {
    const bool one_piece = verdict_.limit == Verdict::Limit::kLargestAllocation;
    std::uint64_t weights = plan_.WeightBytes() + ScratchBytes(Slot::Kind::kWindow);
    const auto is_too_large = [&](const WeightBlock& block) {
      return block.size > verdict_.available;
    };
    if (one_piece ? std::ranges::any_of(plan_.weights, is_too_large)
                  : plan_.DeviceBytes() - weights <= verdict_.Shortfall()) {
      return;
    }
    const std::vector<graph::Port>& inputs = plan_.compiler.model().inputs;
    if (!std::ranges::all_of(inputs, [](const graph::Port& port) { return IsStatic(port); })) {
      if (!plan_.LargestStage()) return;
      advice_.emplace_back(std::ranges::all_of(inputs, IsBounded) ? "Lower the bounds of the inputs"
                                                                  : "Give a smaller DATA_SHAPE");
      return;
    }
    if (inputs.empty() || (plan_.arrangement.tiling && plan_.arrangement.tiling->rows)) return;
    const Shape shape = ToShape(inputs.front().shape.value());
    if (!shape.empty() && shape.front() > 1) advice_.emplace_back("Use a smaller batch");
  }

  void AdviseShorterContext() {
    if (!plan_.tree.unbounded.empty()) return;
    const auto& model = plan_.compiler.shared_model();
    if (const std::uint64_t context = MaxContextSize(model, plan_.device(), settings_, room_))
      advice_.push_back(fmt::format("Use MAX_CONTEXT={} or less", context));
    if (plan_.compiler.decoder()->chunks.size() < 2) return;
    Settings lean = settings_;
    lean.adapt = false;
    lean.dump_directory.clear();
    for (const std::int64_t chunk : {64, 8, 1}) {
      lean.prefill_chunk = chunk;
      if (room_.Fits(PlanNetwork(model, plan_.device(), lean, room_)))
        return advice_.push_back(fmt::format("Use PREFILL_CHUNK={}", chunk));
    }
  }

  void AdviseHalfPrecision() try {
    if (settings_.compile.precision != ElementType::f32 || settings_.adapt) return;
    if (2 * verdict_.Shortfall() > verdict_.needed) return;
    Settings half = settings_;
    half.compile.precision = ElementType::f16;
    half.dump_directory.clear();
    const StageCompiler compiler(plan_.compiler.shared_model(), plan_.device(), half);
    if (room_.Fits(NetworkPlan(compiler, half, Explore(compiler, half), {half.streams})))
      advice_.emplace_back("Use INFERENCE_PRECISION_HINT=f16");
  } catch (const InvalidArgument&) {
    // A kernel or a tuning that was asked for has no form in f16.
  }

  std::uint64_t ScratchBytes(Slot::Kind kind) const {
    std::uint64_t bytes = 0;
    for (const auto& [slot, block] : plan_.scratch) bytes += slot.kind == kind ? block.size() : 0;
    return bytes * settings_.streams;
  }

  const NetworkPlan& plan_;
  const Settings& settings_;
  const Room& room_;
  const Verdict verdict_;
  std::vector<std::string> advice_;
};

}  // namespace

std::vector<std::string> AdviceFor(const NetworkPlan& plan, const Room& room) {
  return Adviser(plan, room).Run();
}

std::string AsRemedy(const std::vector<std::string>& advice) {
  std::string text;
  for (const std::string& sentence : advice) text.append(text.empty() ? "" : ". ").append(sentence);
  return text;
}

}  // namespace tonnage::plugin
