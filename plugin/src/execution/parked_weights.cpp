#include "execution/parked_weights.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "memory/host_memory.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {

HostBudget::HostBudget(runtime::Engine& engine)
    : device_(engine.info().id),
      default_limit_(runtime::QueryHostMemory().value_or(runtime::HostMemory()).total / 2) {}

void HostBudget::SetBudget(std::optional<std::uint64_t> budget) {
  const std::lock_guard lock(mutex_);
  if (budget && *budget < used_) {
    throw InvalidArgument(fmt::format(
        "HOST_MEMORY_BUDGET cannot be {} while the weights of networks on {} take {} of pinned "
        "memory. Unload networks first",
        FormatBytes(*budget), device_, FormatBytes(used_)));
  }
  budget_ = budget;
}

std::optional<std::uint64_t> HostBudget::budget() const {
  const std::lock_guard lock(mutex_);
  return budget_;
}

std::uint64_t HostBudget::Available(std::optional<std::uint64_t> budget) const {
  const std::lock_guard lock(mutex_);
  const std::uint64_t limit = budget.value_or(default_limit_);
  return limit - std::min(limit, used_);
}

bool HostBudget::TryTake(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > Available(budget_)) return false;
  used_ += bytes;
  return true;
}

void HostBudget::GiveBack(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  used_ -= bytes;
}

ParkedWeights::ParkedWeights(runtime::Engine& engine, const runtime::AccountPtr& account,
                             std::uint64_t size, const std::string& folder)
    : budget_(HostBudget::Of(engine)) {
  if (engine.info().is_discrete && budget_.TryTake(size)) {
    try {
      pinned_ = engine.Allocate(account,
                                {runtime::MemoryType::kUsmHost, runtime::Purpose::kWeights, size});
    } catch (const OutOfMemory&) {
      budget_.GiveBack(size);
    } catch (...) {
      budget_.GiveBack(size);
      throw;
    }
  }
  if (!pinned_) file_.emplace(folder, size);
}

ParkedWeights::~ParkedWeights() {
  if (!pinned_) return;
  const std::uint64_t size = pinned_->size();
  pinned_.reset();
  budget_.GiveBack(size);
}

}  // namespace tonnage::plugin
