#pragma once

#include <span>

#include "execution/shared_arenas.hpp"
#include "plan/network_plan.hpp"

namespace tonnage::plugin {

/// One stream's buffers. No command may be using them while they change.
class Scratch {
 public:
  /// With a `lender`, it borrows its arena.
  Scratch(runtime::Engine& engine, runtime::AccountPtr account, SharedArenas* lender)
      : engine_(engine), account_(std::move(account)), lender_(lender) {}

  const ScratchLayout& layout() const { return layout_; }
  bool Covers(const ScratchLayout& needed) const;
  /// Null for a slot that is empty.
  const runtime::Buffer* At(Slot slot) const;
  /// Empty if it has none.
  std::span<std::byte> StagingRing() const;

  /// Fills an empty scratch from a reservation. On failure it stays empty.
  void Allocate(const ScratchLayout& layout, runtime::Reservation& reservation);
  /// Reserves the difference, frees the slots that change, then allocates them. Over budget,
  /// nothing changes but a borrowed arena; if the driver refuses, all is cleared.
  void Resize(const ScratchLayout& target);
  /// Resizes the slots that do not cover `needed`.
  void Grow(const ScratchLayout& needed);
  void ReturnArenas();
  /// Frees all that budgets count. Pinned memory stays, since it is slow to get.
  void LeaveDevice();
  void Clear();

 private:
  void BorrowArenas(const ScratchLayout& target);

  runtime::Engine& engine_;
  const runtime::AccountPtr account_;
  SharedArenas* const lender_;
  ScratchLayout layout_;
  std::map<Slot, std::unique_ptr<runtime::Buffer>> buffers_;
  std::map<Slot, SharedArenas::Loan> loans_;
};

}  // namespace tonnage::plugin
