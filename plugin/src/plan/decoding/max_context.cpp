#include "plan/decoding/max_context.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "plan/decoding/decoder.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::int64_t kFirstTried = 1024;

struct Trial {
  std::int64_t context = 0;
  std::optional<double> headroom;  ///< absent if the model cannot take the context
};

/// Each trial is a whole plan. Memory grows almost in a straight line, so the last two trials show
/// where it runs out. A guess that gains little is followed by halving.
std::int64_t NextContext(const std::vector<Trial>& trials, std::int64_t fitting,
                         std::int64_t too_long) {
  constexpr std::size_t kMostGuesses = 12;
  const bool is_open = too_long > kLongestContext;
  const std::int64_t blind = is_open ? 2 * fitting : (fitting + too_long) / 2;
  double next = static_cast<double>(blind);
  if (trials.size() > 1 && (trials.size() < kMostGuesses || trials.size() % 2 == 0)) {
    const Trial &a = trials[trials.size() - 2], &b = trials.back();
    if (a.headroom && b.headroom && *a.headroom != *b.headroom) {
      const double guess =
          b.context + *b.headroom * (b.context - a.context) / (*a.headroom - *b.headroom);
      if (guess >= fitting && (is_open || guess <= too_long)) next = guess;
    }
  }
  return static_cast<std::int64_t>(std::clamp<double>(next, fitting + 1, too_long - 1));
}

}  // namespace

std::uint64_t MaxContextSize(const std::shared_ptr<const graph::Model>& model,
                             const runtime::DeviceInfo& device, Settings settings,
                             const Room& room) {
  settings.adapt = false;
  settings.dump_directory.clear();
  const auto headroom = [&](std::int64_t context) -> std::optional<double> {
    settings.max_context = context;
    const NetworkPlan plan = PlanNetwork(model, device, settings, room);
    if (plan.tree.is_cut_short) return std::nullopt;
    if (!plan.tree.unbounded.empty()) {
      throw InvalidArgument(
          fmt::format("MAX_CONTEXT_SIZE needs bounded shapes, and nothing bounds {}",
                      Join(plan.tree.unbounded)));
    }
    return room.Judge(plan).Headroom();
  };
  std::int64_t fitting = 0;
  std::int64_t too_long = kLongestContext + 1;
  std::vector<Trial> trials;
  for (std::int64_t context = kFirstTried; too_long - fitting > 1;
       context = NextContext(trials, fitting, too_long)) {
    Trial& trial = trials.emplace_back(Trial{context});
    try {
      trial.headroom = headroom(context);
    } catch (const InvalidArgument& error) {
      // A table of positions ends, or a kernel's indices do. Any other refusal holds at all
      // lengths.
      const bool is_invalid = dynamic_cast<const InvalidModel*>(&error) != nullptr;
      if (fitting == 0 && (!is_invalid || context == 1)) throw;
    }
    (trial.headroom >= 0.0 ? fitting : too_long) = context;
  }
  return fitting;
}

}  // namespace tonnage::plugin
