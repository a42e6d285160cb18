#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "memory/granularity.hpp"
#include "memory/memory_kinds.hpp"
#include "memory/residency.hpp"
#include "memory/tally.hpp"
#include "tonnage/memory.hpp"

namespace tonnage::runtime {

class Ledger;
class SharedLedger;

/// One owner's page in a ledger. Only the ledger reads it.
struct Account;
using AccountPtr = std::shared_ptr<Account>;

/// Device-resident bytes that budgets count as taken, although nothing is allocated yet.
/// Allocations draw on it, and what is left goes back with it.
class Reservation {
 public:
  Reservation() = default;
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

 private:
  friend class Ledger;

  Ledger* ledger_ = nullptr;
  AccountPtr account_;
  std::uint64_t network_bytes_ = 0;
  std::uint64_t request_bytes_ = 0;
};

/// The sum over several ledgers, with true peaks. Thread-safe.
class GrandTotal {
 public:
  MemoryFigures Figures() const;
  void ResetPeaks();

 private:
  friend class Ledger;

  mutable std::mutex mutex_;
  Tally tally_;
};

/// Counts the bytes of one device by owner, type and purpose, and keeps them within budgets. It
/// makes no OpenCL call, so an estimate uses one too. An allocation is Reserve, the driver's call,
/// then Commit; a failure in between only drops the Reservation. Before it refuses anything, it
/// has idle tenants of its Residency leave, unless that could not be enough. Thread-safe.
class Ledger {
 public:
  Ledger(std::string device, bool is_discrete, GrandTotal* grand_total = nullptr,
         Granularity granularity = {});

  /// The name gets a number if another open account has it. `file` is shown beside it.
  AccountPtr Open(const std::string& name, std::optional<std::uint64_t> budget = {},
                  const std::string& file = {});
  /// What the account still holds passes to the application. A second call does nothing.
  void Close(const AccountPtr& account);
  const AccountPtr& application() const { return application_; }
  const AccountPtr& shared_pool() const { return shared_pool_; }
  const AccountPtr& shared_arenas() const { return shared_arenas_; }
  Residency& residency() { return residency_; }

  /// Says that all of an account's memory but its requests' leaves when room is short.
  void MakeEvictable(const AccountPtr& account);
  /// Counts an eviction or a restore of such an account, if `resident` is a change.
  void SetResident(const AccountPtr& account, bool resident);
  /// The shared pool's blocks count as evictable, but while they are anchored.
  void Anchor(const Block& block);
  void Unanchor(const Block& block);

  /// Adds room for `blocks` to `reservation`, all or nothing. `credit` are blocks of the account
  /// that will be released into the reservation first. Throws OverBudget.
  void Reserve(Reservation& reservation, const AccountPtr& account,
               const std::vector<Block>& blocks, const std::vector<Block>& credit = {});
  /// Reserves a whole load at once. The room for `request_blocks` lasts until the account closes.
  /// `borrowed_blocks` count against the account's budget alone.
  void ReserveLoad(Reservation& reservation, const AccountPtr& account,
                   const std::vector<Block>& network_blocks,
                   const std::vector<Block>& request_blocks,
                   const std::vector<Block>& borrowed_blocks = {});
  /// Throws OverBudget if the account could not take these as well, even with all that is evictable
  /// gone. `blocks` may be its own, or borrowed arenas.
  void RequireRoom(const AccountPtr& account, const std::vector<Block>& blocks,
                   const std::vector<Block>& shared_weights,
                   const std::vector<Block>& request_blocks = {}) const;
  /// What the driver takes for an account's queues, until it closes. Only committed_bytes counts
  /// it.
  void SetQueueBytes(const AccountPtr& account, std::uint64_t bytes);
  /// Records an allocation that the reservation covers.
  void Commit(Reservation& reservation, const Block& block);
  /// Records a release. With `into`, nobody else can take the room.
  void Release(const AccountPtr& account, const Block& block, Reservation* into = nullptr);

  /// Shows shared weights, or a shared arena, in an account's own figures. Throws OverBudget.
  void Borrow(const AccountPtr& account, const Block& block);
  void Return(const AccountPtr& account, const Block& block);

  /// Throws InvalidArgument if more than `budget` is in use, and cannot be evicted.
  void SetBudget(std::optional<std::uint64_t> budget);
  std::optional<std::uint64_t> budget() const;

  /// Publishes the figures for other processes, and keeps within the budget that they all share.
  /// Call it before the first allocation.
  void Share(SharedLedger& shared);
  /// As SetBudget. It also throws if nothing can be published. What other processes hold is no
  /// error, though nobody gets more until all of it fits.
  void SetSharedBudget(std::optional<std::uint64_t> budget);
  /// As this process has set it.
  std::optional<std::uint64_t> shared_budget() const;
  /// A budget, and what other processes claim of it.
  struct Limit {
    const char* key;
    std::uint64_t budget;
    std::uint64_t elsewhere = 0;
  };
  /// The shared budget that would hold if this process had set `own`.
  std::optional<Limit> SharedLimit(std::optional<std::uint64_t> own) const;

  /// What the device's budget counts: the bytes allocated, and those reserved.
  std::uint64_t claimed() const;
  /// The part of that which would leave, at once or when its inferences end.
  std::uint64_t evictable() const;
  /// What is allocated of it.
  std::uint64_t resident() const;
  /// The bytes of `blocks` that budgets count.
  std::uint64_t Resident(const std::vector<Block>& blocks) const;

  MemoryFigures Figures(const AccountPtr& account) const;
  MemorySnapshot Snapshot() const;
  std::vector<MemoryEvent> Timeline() const;
  /// Of one account, or of the device.
  void ResetPeaks(const AccountPtr& account = nullptr);

 private:
  friend class Reservation;
  struct Demand;

  bool IsResident(MemoryType type) const { return runtime::IsResident(type, is_discrete_); }
  Block Rounded(Block block) const;
  /// Enters an allocation, or a release, in every tally.
  void Count(Account& owner, const Block& block, bool allocated);
  void CountPages(Account& account, const Block& block, std::int64_t count);
  void CountOverhead(Account& account);
  Demand DemandOf(const std::vector<Block>& blocks) const;
  std::uint64_t Claimed() const;
  std::uint64_t Evictable() const;
  std::uint64_t Evictable(const Account& account) const;
  bool IsPool(const Account& account) const;
  /// Checks the account as `change` would leave it, makes room, and grants `demand`.
  void Admit(Reservation& reservation, const AccountPtr& account, const Demand& demand,
             const std::function<void(Account&)>& change);
  /// Refuses what no eviction could make room for.
  void CheckAlone(const Account& before, const Account& after) const;
  void CheckAlone(const Account& before, const Account& after, const Limit& limit) const;
  void CheckAloneAmongProcesses(const Account& before, const Account& after) const;
  /// Refuses what has no room now, and claims the rest from the other processes.
  void Check(const Account& before, const Account& after) const;
  [[noreturn]] void Refuse(const Account& account, std::uint64_t needed, std::uint64_t available,
                           bool after_evictions, const Limit& limit) const;
  /// Evicts until the claim is within `budget`, and calls `set` under the lock.
  void ShrinkTo(const char* key, std::optional<std::uint64_t> budget,
                const std::function<void()>& set);
  void Publish(const Account& account) const;
  void Grant(Reservation& reservation, const AccountPtr& account, const Demand& demand);
  void Cancel(Reservation& reservation);
  void Record(const Account& account, const Block& block, bool allocated);
  void Record(MemoryEvent event);

  const std::string device_;
  const bool is_discrete_;
  GrandTotal* const grand_total_;
  const Granularity granularity_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();

  mutable std::mutex mutex_;
  std::vector<AccountPtr> accounts_;
  AccountPtr application_;
  AccountPtr shared_pool_;
  AccountPtr shared_arenas_;
  std::uint64_t anchored_bytes_ = 0;
  Tally tally_;
  std::optional<std::uint64_t> budget_;
  SharedLedger* shared_ = nullptr;
  std::deque<MemoryEvent> timeline_;
  Residency residency_;
};

}  // namespace tonnage::runtime
