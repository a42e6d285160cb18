#include "execution/shared_arenas.hpp"

#include <algorithm>
#include <utility>

namespace tonnage::plugin {

SharedArenas::Loan::Loan(SharedArenas& lender, runtime::AccountPtr borrower,
                         const runtime::Block& block)
    : lender_(lender), borrower_(std::move(borrower)), block_(block) {
  lender.engine_.ledger().Borrow(borrower_, block);
  try {
    arena_ = lender.Take(borrower_, block);
  } catch (...) {
    lender.engine_.ledger().Return(borrower_, block);
    throw;
  }
}

SharedArenas::Loan::~Loan() {
  lender_.engine_.ledger().Return(borrower_, block_);
  const std::lock_guard lock(lender_.mutex_);
  lender_.spares_.merge(arena_);
  lender_.tenant_.Touch();
}

SharedArenas::SharedArenas(runtime::Engine& engine)
    : engine_(engine),
      tenant_(engine.ledger().residency(), runtime::Residency::Rank::kSpare, std::nullopt,
              [this] { FreeSmallest(); }) {}

SharedArenas::BySize SharedArenas::Take(const runtime::AccountPtr& borrower,
                                        const runtime::Block& block) {
  BySize taken;
  std::unique_lock lock(mutex_);
  std::uint64_t& largest = largest_needed_[borrower];
  largest = std::max(largest, block.size());
  if (const auto fitting = spares_.lower_bound(block.size()); fitting != spares_.end()) {
    taken.insert(spares_.extract(fitting));
    return taken;
  }
  // The new arena takes the place of one that is too small.
  if (!spares_.empty()) spares_.erase(std::prev(spares_.end()));
  lock.unlock();
  taken.emplace(block.size(), engine_.Allocate(engine_.ledger().shared_arenas(), block));
  return taken;
}

void SharedArenas::Forget(const runtime::AccountPtr& borrower) {
  const std::lock_guard lock(mutex_);
  largest_needed_.erase(borrower);
  std::uint64_t largest = 0;
  for (const auto& [other, bytes] : largest_needed_) largest = std::max(largest, bytes);
  spares_.erase(spares_.upper_bound(largest), spares_.end());
}

void SharedArenas::FreeSmallest() {
  const std::lock_guard lock(mutex_);
  if (!spares_.empty()) spares_.erase(spares_.begin());
  if (!spares_.empty()) tenant_.Touch();
}

}  // namespace tonnage::plugin
