#pragma once

#include <deque>

#include "memory/ledger.hpp"
#include "plan/room.hpp"

namespace tonnage::plugin {

/// Enters the allocations of plans in a ledger of its own, as loading them in turn would in the
/// device's.
class DryRun {
 public:
  /// ON_DEMAND networks leave, the oldest first, to keep the device within `limit`.
  DryRun(const runtime::DeviceInfo& device, std::uint64_t limit);

  /// Takes what it pins from the room. `names` are those of the plan's blocks of weights, and may
  /// be empty if no other plan is to share them.
  MemoryFigures Load(const NetworkPlan& plan, const std::vector<std::string>& names, Room& room);

  const runtime::Ledger& ledger() const { return ledger_; }

 private:
  /// In the ledger for as long as it is held.
  using Allocation = std::shared_ptr<const runtime::Block>;
  struct Tenant {
    runtime::AccountPtr account;
    std::vector<Allocation> evictable;
  };

  Allocation Allocate(const runtime::AccountPtr& account, const runtime::Block& block);
  Allocation BorrowArena(const runtime::Block& block);
  Allocation Share(const runtime::Block& block, const std::string& name);
  bool EvictOne();

  const runtime::DeviceInfo& device_;
  const std::uint64_t limit_;
  runtime::Ledger ledger_;
  std::vector<Allocation> staying_;
  std::deque<Tenant> tenants_;
  std::multimap<std::uint64_t, Allocation> spare_arenas_;  // by size
  std::map<std::string, std::weak_ptr<const runtime::Block>> shared_;
};

}  // namespace tonnage::plugin
