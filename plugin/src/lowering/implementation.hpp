#pragma once

#include <algorithm>

#include "lowering/lowering.hpp"

namespace tonnage::plugin {

inline constexpr int kCannotRun = -1;
inline constexpr int kOnlyIfForced = 0;
inline constexpr int kReferencePriority = 1;

/// The names that FORCE_KERNELS takes.
std::vector<std::string_view>& KernelFamilies();

/// One way to solve a heavy problem. Defining a static one registers it. The highest priority
/// wins, unless a family that can run the problem is forced.
template <class Problem>
class Implementation {
 public:
  using Priority = int (*)(const Lowering&, const Problem&);
  using Lower = void (*)(Lowering&, const Problem&);

  Implementation(std::string_view family, Priority priority, Lower lower)
      : family_(family), priority_(priority), lower_(lower) {
    All().push_back(this);
    if (!std::ranges::count(KernelFamilies(), family)) KernelFamilies().push_back(family);
  }

  /// False if no implementation can run the problem.
  static bool LowerBest(Lowering& lowering, const Problem& problem) {
    const auto& forced = lowering.options().forced_kernels;
    const Implementation* best = nullptr;
    std::pair<std::ptrdiff_t, int> best_rank = {0, kOnlyIfForced};
    for (const Implementation* candidate : All()) {
      const int priority = candidate->priority_(lowering, problem);
      const std::pair rank = {forced.end() - std::ranges::find(forced, candidate->family_),
                              priority};
      if (priority != kCannotRun && rank > best_rank) {
        best = candidate;
        best_rank = rank;
      }
    }
    if (best) best->lower_(lowering, problem);
    return best != nullptr;
  }

 private:
  static std::vector<const Implementation*>& All() {
    static std::vector<const Implementation*> all;
    return all;
  }

  std::string_view family_;
  Priority priority_;
  Lower lower_;
};

}  // namespace tonnage::plugin
