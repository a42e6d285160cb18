#include "execution/shortage.hpp"

#include <fmt/core.h>

#include <utility>

#include "plan/advice.hpp"

namespace tonnage::plugin {

TilingPtr Shortage::TilingFor(const std::vector<Shape>& shapes) {
  const NetworkPlan& plan = network_.plan();
  if (!plan.settings.adapt) return nullptr;
  shapes_ = shapes;
  if (std::exchange(must_cut_, false)) Cut();
  if (cuts_ || tiling_) return tiling_;
  const TilingPtr& planned = plan.arrangement.tiling;
  if (planned && planned->input_shapes == shapes) return tiling_ = planned;
  tiling_ = network_.tilings().Find(shapes);
  if (tiling_ || !planned) return tiling_;

  // The estimate has promised that other shapes run in what the load reserved.
  limit_ = {.arena = 0, .buffer = plan.scratch.at({Slot::Kind::kTile, 0}).size()};
  for (const auto& [slot, block] : plan.scratch)
    limit_.arena += slot.kind == Slot::Kind::kArena ? block.size() : 0;
  buffers_ = planned->buffers;
  Cut();
  return tiling_;
}

void Shortage::Cut() {
  const NetworkPlan& plan = network_.plan();
  StageCompiler compiler = plan.compiler.AfterLoading(network_.weights().keys(), 0);
  if (largest_group_) compiler.LimitGroups(*largest_group_);
  tiling_ = TileForInference(compiler, plan.settings, shapes_, limit_, buffers_);
  can_be_smaller_ = tiling_ && limit_.LoadOf(tiling_->Stages(), plan.device()) <= 1;
}

void Shortage::Enter(StageNodePtr node, const ScratchLayout& needed) {
  node_ = std::move(node);
  rearrangements_ = network_.rearrangements();
  const NetworkPlan& plan = network_.plan();
  std::uint64_t largest = 0;
  scratch_bytes_ = 0;
  for (const auto& [slot, block] : needed) {
    if (runtime::IsResident(block.type, plan.device().is_discrete)) scratch_bytes_ += block.size();
    largest = std::max(largest, block.size());
  }
  // The driver would not refuse what passes only MAX_ALLOCATION.
  if (largest > plan.settings.max_allocation && !tiling_ && !cuts_ && MayCut()) {
    throw OutOfMemory("A tensor is larger than the largest allocation", "", largest,
                      plan.settings.max_allocation);
  }
}

bool Shortage::MayCut() const {
  constexpr int kMostCuts = 8;
  const auto is_static = [](const graph::Port& port) { return IsStatic(port); };
  const NetworkPlan& plan = network_.plan();
  // The load has done all that can be done for static shapes.
  return plan.settings.adapt && can_be_smaller_ && cuts_ < kMostCuts &&
         !std::ranges::all_of(plan.compiler.model().inputs, is_static);
}

bool Shortage::TurnToTiles(std::uint64_t bytes) {
  if (!MayCut()) return false;
  ++cuts_;
  limit_ = {bytes};
  buffers_ = MostTileBuffers(network_.plan().device());
  return must_cut_ = true;
}

bool Shortage::Relieve(const GroupTooLarge& error) {
  const int planned = largest_group_.value_or(network_.plan().device().max_work_group_size);
  if (!tiling_ || error.largest_group >= planned) return false;
  largest_group_ = error.largest_group;
  return must_cut_ = true;
}

bool Shortage::Relieve(const Unsupported& /*error*/) {
  return !tiling_ && TurnToTiles(network_.plan().settings.budget.value_or(UINT64_MAX));
}

bool Shortage::Relieve(OutOfMemory& error) {
  if (error.needed_bytes <= error.available_bytes || !node_) return false;
  const NetworkPlan& plan = network_.plan();
  const bool is_budget = dynamic_cast<OverBudget*>(&error) != nullptr;
  const std::uint64_t shortfall = error.needed_bytes - error.available_bytes;
  const StageNodePtr node = std::exchange(node_, nullptr);
  if (error.available_bytes == plan.device().max_allocation && !is_budget)
    return !tiling_ && TurnToTiles(scratch_bytes_);
  if (!std::exchange(is_lean_, true)) return true;
  if (!std::exchange(dropped_leftovers_, true) && network_.DropLeftovers(shortfall)) return true;
  if (!plan.settings.adapt) {
    error.Advise(Remedy(error, network_.CouldStreamMore(node, shortfall)));
    return false;
  }

  std::uint64_t room = scratch_bytes_ - std::min(scratch_bytes_, shortfall);
  // The driver needs some of the free memory, and each stream may need as much as this one.
  if (!is_budget) room -= room / 8;
  if (!tiling_) room /= plan.settings.streams;
  // Regions are each held to the limit, but one may have the largest arena and another the largest
  // buffers.
  if (tiling_) {
    const double load = TileLimit{scratch_bytes_}.LoadOf(tiling_->Stages(), plan.device());
    if (TurnToTiles(static_cast<std::uint64_t>(static_cast<double>(room) * load))) return true;
  }
  if (network_.StreamMore(node, shortfall, rearrangements_)) return true;
  if (!tiling_ && TurnToTiles(room)) return true;
  error.Advise(Remedy(error, false));
  return false;
}

std::string Shortage::Remedy(const OutOfMemory& error, bool streaming_would_do) const {
  const std::string shortfall = FormatBytes(error.needed_bytes - error.available_bytes);
  const auto* budget = dynamic_cast<const OverBudget*>(&error);
  std::string remedy = budget ? fmt::format("Raise {} by {}", budget->budget_key, shortfall)
                              : fmt::format("Free {} more", shortfall);
  if (budget && !budget->holders.empty()) remedy += ", or unload a network";
  remedy += ", or give a smaller input";
  const NetworkPlan& plan = network_.plan();
  if (streaming_would_do)
    remedy += ". Loading with OVER_BUDGET=ADAPT would stream weights to make room";
  if (plan.settings.adapt) {
    const StageCompiler compiler = plan.compiler.WithoutDump();
    remedy += ". Adapting cannot help: streaming all of the weights would not free as much. " +
              AsRemedy(LimitsOfParts(Partitioner(compiler, graph::TraceInputs{shapes_}),
                                     plan.settings.compile.precision));
  }
  return remedy;
}

}  // namespace tonnage::plugin
