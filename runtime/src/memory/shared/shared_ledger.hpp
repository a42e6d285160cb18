#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "memory/shared/record.hpp"
#include "memory/tally.hpp"
#include "tonnage/memory.hpp"

namespace tonnage::runtime {

/// This process's part in the ledger that all of a user's processes keep of one device. While no
/// process has set a budget, it only writes, and takes no lock. If the folder cannot be used, it
/// publishes nothing and refuses nothing, unless this process sets a budget.
///
/// A Ledger calls it under its own mutex. Snapshot needs none.
class SharedLedger {
 public:
  static constexpr const char* kBudgetKey = "ALL_PROCESSES_MEMORY_BUDGET";

  /// The other processes, where a budget holds.
  struct Others {
    /// The most that this process may claim.
    std::uint64_t Room() const { return budget - std::min(budget, claimed); }

    std::uint64_t budget = shared::kNoBudget;  ///< the smallest, with this process's
    std::uint64_t claimed = 0;
  };

  /// An owner in another process.
  struct Holder {
    std::string name;  ///< "faces (pid 12)"
    std::string file;
    std::uint64_t bytes;
  };

  /// `key` names the device alike in every process, and `device` as this one does. Nothing is
  /// written until there is something to tell.
  SharedLedger(std::string key, std::string device, bool is_discrete);
  SharedLedger(const SharedLedger&) = delete;
  SharedLedger& operator=(const SharedLedger&) = delete;
  ~SharedLedger();

  /// Raises this process's claim to `bytes`, or else returns those who leave too little room. Of
  /// processes that race, as many succeed as fit.
  std::optional<Others> Claim(std::uint64_t bytes);
  /// Publishes a claim that needs no check, since it is no higher than one that was granted.
  void Lower(std::uint64_t bytes) noexcept;
  /// Nothing if no budget holds, with `own_budget` in place of this process's.
  std::optional<Others> Survey(std::optional<std::uint64_t> own_budget);
  std::vector<Holder> Holders() const;

  /// Throws InvalidArgument if the folder cannot be used.
  void SetBudget(std::optional<std::uint64_t> budget);
  std::optional<std::uint64_t> budget() const;
  void ShowDeviceBudget(std::optional<std::uint64_t> budget);

  /// Adds an owner, which is not shown yet, and returns its place.
  std::size_t Add(std::string_view name, std::string_view file,
                  std::optional<std::uint64_t> budget);
  void Show(std::size_t place, const Tally& held, const std::optional<ResidencyFigures>& residency,
            bool shown) noexcept;
  void Remove(std::size_t place) noexcept;

  /// Throws InvalidArgument if the folder cannot be used.
  AllProcessesSnapshot Snapshot() const;

 private:
  struct Entry {
    shared::Line line;
    bool shown = false;
  };

  /// Whether there is a record, which it makes if there is none.
  bool Attach();
  void Publish();
  void Write(std::size_t place) const;
  bool WriteClaim(std::uint64_t bytes);
  bool MayBeBudgeted() const;
  Others ReadOthers(std::uint64_t own_budget) const;
  static void LeaveToParent();

  const std::string key_;
  const std::string device_;
  const bool is_discrete_;

  shared::Head head_;
  std::vector<Entry> lines_;
  std::uint64_t owners_ever_ = 0;
  Descriptor folder_;
  shared::OwnRecord record_;
  std::chrono::steady_clock::time_point next_attempt_;
};

}  // namespace tonnage::runtime
