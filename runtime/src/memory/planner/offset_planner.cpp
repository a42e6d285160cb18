#include "memory/offset_planner.hpp"

#include <algorithm>

#include "greedy.hpp"
#include "problem.hpp"
#include "search.hpp"

namespace tonnage::runtime {
namespace {

using planner::Effort;
using planner::Offsets;
using planner::Problem;

constexpr std::uint64_t kStepsPerEffortUnit = 1'000'000;

/// Tries the methods from the cheapest up, until one reaches the goal.
Offsets Pack(const Problem& problem, std::uint64_t goal, Effort& effort) {
  Offsets best = planner::PackInTimeOrder(problem);
  if (problem.PackedSize(best) <= goal) return best;

  const std::uint64_t share = effort.Left() / 4;
  Effort greedy_effort(share);
  auto greedy = planner::PackLargestFirst(problem, goal, greedy_effort);
  effort.Spend(share - greedy_effort.Left());
  if (greedy && problem.PackedSize(*greedy) < problem.PackedSize(best)) best = std::move(*greedy);

  return planner::ImproveBySearch(problem, std::move(best), goal, effort);
}

}  // namespace

Packing PackBuffers(std::span<const Lifetime> buffers, const PackingOptions& options) {
  const std::vector<Problem> problems = planner::SplitIntoProblems(buffers);
  Packing packing{.offsets = Offsets(buffers.size())};
  for (const Problem& problem : problems) {
    packing.lower_bound = std::max(packing.lower_bound, problem.LowerBound());
  }

  Effort effort(std::min(options.effort, UINT64_MAX / kStepsPerEffortUnit) * kStepsPerEffortUnit);
  std::size_t problems_left = problems.size();
  for (const Problem& problem : problems) {
    // A hard problem may take half of what is left, so that later ones still get some.
    const std::uint64_t share = --problems_left == 0 ? effort.Left() : effort.Left() / 2;
    Effort own(share);
    const std::uint64_t goal = std::max({options.good_enough, packing.lower_bound, packing.size});
    const Offsets offsets = Pack(problem, goal, own);
    effort.Spend(share - own.Left());

    packing.size = std::max(packing.size, problem.PackedSize(offsets));
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      packing.offsets[problem.items[i].buffer] = offsets[i];
    }
  }
  return packing;
}

}  // namespace tonnage::runtime
