#pragma once

#include "report/report.hpp"

namespace tonnage::cli {

/// A budget, and how much of it an owner or the device takes at its peak.
struct BudgetUse {
  /// "1.5 MiB", or "-1.5 MiB" if the budget is passed.
  std::string Headroom() const;

  std::string owner;
  std::string key;
  std::uint64_t budget = 0;
  std::uint64_t used = 0;
};

std::vector<BudgetUse> BudgetsOf(const Report& report);

struct Sentence {
  std::string text;  ///< not yet made printable
  bool is_problem = false;
};

/// What an estimate concludes: why it is not exact, whether it fits and by how much, and what would
/// help if it does not.
std::vector<Sentence> VerdictOf(const Report& report);

}  // namespace tonnage::cli
