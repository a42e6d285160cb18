#include "execution/shortage.hpp"

#include <fmt/core.h>

#include <utility>

namespace tonnage::plugin {

void Shortage::Enter(StageNodePtr node) {
  node_ = std::move(node);
  rearrangements_ = network_.rearrangements();
}

bool Shortage::Relieve(OutOfMemory& error) {
  const bool is_one_piece = error.available_bytes == network_.plan().device().max_allocation &&
                            !dynamic_cast<OverBudget*>(&error);
  if (error.needed_bytes <= error.available_bytes || is_one_piece || !node_) return false;
  const std::uint64_t shortfall = error.needed_bytes - error.available_bytes;
  const StageNodePtr node = std::exchange(node_, nullptr);
  if (!std::exchange(is_lean_, true)) return true;
  if (!std::exchange(dropped_leftovers_, true) && network_.DropLeftovers(shortfall)) return true;

  if (network_.plan().settings.adapt) {
    if (network_.StreamMore(node, shortfall, rearrangements_)) return true;
    error.Advise(Remedy(error, false));
  } else {
    error.Advise(Remedy(error, network_.CouldStreamMore(node, shortfall)));
  }
  return false;
}

std::string Shortage::Remedy(const OutOfMemory& error, bool streaming_would_do) const {
  const std::string shortfall = FormatBytes(error.needed_bytes - error.available_bytes);
  const auto* budget = dynamic_cast<const OverBudget*>(&error);
  std::string remedy = budget ? fmt::format("Raise {} by {}", budget->budget_key, shortfall)
                              : fmt::format("Free {} more", shortfall);
  if (budget && !budget->holders.empty()) remedy += ", or unload a network";
  remedy += ", or give a smaller input";
  if (streaming_would_do)
    remedy += ". Loading with OVER_BUDGET=ADAPT would stream weights to make room";
  if (network_.plan().settings.adapt) {
    remedy +=
        ". Adapting cannot help: streaming all of the weights would not free as much, and only a "
        "static batch can run in partitions";
  }
  return remedy;
}

}  // namespace tonnage::plugin
