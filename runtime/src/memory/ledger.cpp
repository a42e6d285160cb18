#include "memory/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tonnage/error.hpp"

namespace tonnage::runtime {
namespace {

constexpr std::size_t kTimelineLength = 4096;
constexpr std::size_t kHoldersNamed = 8;

std::uint64_t Minus(std::uint64_t from, std::uint64_t bytes) {
  return from - std::min(from, bytes);
}

std::string Exactly(std::uint64_t bytes) {
  return fmt::format("{} bytes ({})", bytes, FormatBytes(bytes));
}

std::string DescribeHolders(const Statistics& by_name) {
  if (by_name.empty()) return "nobody else holds any";
  std::vector<std::pair<std::string, std::uint64_t>> holders(by_name.begin(), by_name.end());
  std::ranges::stable_sort(holders, std::greater(), [](const auto& one) { return one.second; });
  std::string text = "the rest is held by";
  for (std::size_t i = 0; i < std::min(holders.size(), kHoldersNamed); ++i) {
    text +=
        fmt::format("{} '{}' ({})", i ? "," : "", holders[i].first, FormatBytes(holders[i].second));
  }
  if (holders.size() > kHoldersNamed) {
    text += fmt::format(" and {} more", holders.size() - kHoldersNamed);
  }
  return text;
}

}  // namespace

struct Ledger::Demand {
  std::uint64_t network = 0;
  std::uint64_t request = 0;
};

struct Account {
  /// What the device's budget counts.
  std::uint64_t Claim() const { return network_bytes + std::max(request_bytes, request_room); }

  std::string name;
  std::optional<std::uint64_t> budget;
  bool closed = false;
  Tally owned;
  Tally used;  // owned or borrowed
  // Device-resident bytes, allocated or reserved.
  std::uint64_t network_bytes = 0;
  std::uint64_t request_bytes = 0;
  std::uint64_t request_room = 0;
  std::uint64_t borrowed_bytes = 0;
};

Reservation::~Reservation() {
  if (ledger_) ledger_->Cancel(*this);
}

MemoryFigures GrandTotal::Figures() const {
  const std::lock_guard lock(mutex_);
  return tally_.Figures();
}

void GrandTotal::ResetPeaks() {
  const std::lock_guard lock(mutex_);
  tally_.ResetPeaks();
}

Ledger::Ledger(std::string device, bool is_discrete, GrandTotal* grand_total)
    : device_(std::move(device)), is_discrete_(is_discrete), grand_total_(grand_total) {
  application_ = Open("(application)");
  shared_pool_ = Open("(shared weights)");
}

AccountPtr Ledger::Open(const std::string& name, std::optional<std::uint64_t> budget) {
  auto account = std::make_shared<Account>(Account{.name = name, .budget = budget});
  const std::lock_guard lock(mutex_);
  const auto same_name = [&](const AccountPtr& other) { return other->name == account->name; };
  for (int number = 2; std::ranges::any_of(accounts_, same_name); ++number) {
    account->name = fmt::format("{}#{}", name, number);
  }
  accounts_.push_back(account);
  return account;
}

void Ledger::Close(const AccountPtr& account) {
  const std::lock_guard lock(mutex_);
  std::erase(accounts_, account);
  account->closed = true;
  application_->network_bytes += account->network_bytes;
  application_->request_bytes += account->request_bytes;
  for (std::size_t type = 0; type < kMemoryTypeNames.size(); ++type) {
    const Block block = account->owned.Held(static_cast<MemoryType>(type));
    application_->owned.Add(block, IsResident(block.type));
    application_->used.Add(block, IsResident(block.type));
    Record(*account, block, false);
    Record(*application_, block, true);
  }
}

Ledger::Demand Ledger::DemandOf(const std::vector<Block>& blocks) const {
  Demand demand;
  for (const Block& block : blocks) {
    if (!IsResident(block.type)) continue;
    (block.for_request ? demand.request : demand.network) += block.size();
  }
  return demand;
}

std::uint64_t Ledger::Resident(const std::vector<Block>& blocks) const {
  const Demand demand = DemandOf(blocks);
  return demand.network + demand.request;
}

std::uint64_t Ledger::Claimed() const {
  std::uint64_t sum = 0;
  for (const auto& account : accounts_) sum += account->Claim();
  return sum;
}

Statistics Ledger::Holders(const Account& except) const {
  Statistics holders;
  for (const auto& account : accounts_) {
    if (account.get() != &except && account->Claim()) holders[account->name] = account->Claim();
  }
  return holders;
}

void Ledger::Check(const Account& before, const Account& after, std::uint64_t borrowed) const {
  const std::uint64_t needed = after.Claim() + after.borrowed_bytes + borrowed;
  if (after.budget && needed > *after.budget) {
    OverBudget error(fmt::format("'{}' needs {} on {}, but its MEMORY_BUDGET makes {} available",
                                 after.name, Exactly(needed), device_, Exactly(*after.budget)),
                     "Raise the budget, use a smaller batch or fewer streams and requests, or load "
                     "with OVER_BUDGET=ADAPT",
                     needed, *after.budget);
    error.budget_key = "MEMORY_BUDGET";
    throw std::move(error);
  }
  if (!budget_ || after.Claim() <= before.Claim()) return;
  const std::uint64_t available = Minus(*budget_, Claimed() - before.Claim());
  if (after.Claim() > available) {
    Statistics holders = Holders(before);
    OverBudget error(
        fmt::format(
            "'{}' needs {} on {}, but {} are available of the DEVICE_MEMORY_BUDGET of {}; {}",
            after.name, Exactly(after.Claim()), device_, Exactly(available), FormatBytes(*budget_),
            DescribeHolders(holders)),
        "Raise the budget, unload a network or call its ReleaseMemory, or load with "
        "OVER_BUDGET=ADAPT",
        after.Claim(), available);
    error.budget_key = "DEVICE_MEMORY_BUDGET";
    error.holders = std::move(holders);
    throw std::move(error);
  }
}

void Ledger::Grant(Reservation& reservation, const AccountPtr& account, const Demand& demand) {
  account->network_bytes += demand.network;
  account->request_bytes += demand.request;
  reservation.ledger_ = this;
  reservation.account_ = account;
  reservation.network_bytes_ += demand.network;
  reservation.request_bytes_ += demand.request;
}

void Ledger::Reserve(Reservation& reservation, const AccountPtr& account,
                     const std::vector<Block>& blocks, const std::vector<Block>& credit) {
  const Demand wanted = DemandOf(blocks);
  const Demand freed = DemandOf(credit);
  const Demand demand{Minus(wanted.network, freed.network), Minus(wanted.request, freed.request)};
  const std::lock_guard lock(mutex_);
  Account after = *account;
  after.network_bytes += demand.network;
  after.request_bytes += demand.request;
  Check(*account, after);
  Grant(reservation, account, demand);
}

void Ledger::ReserveLoad(Reservation& reservation, const AccountPtr& account,
                         const std::vector<Block>& network_blocks,
                         const std::vector<Block>& request_blocks,
                         const std::vector<Block>& borrowed_blocks) {
  const Demand demand = DemandOf(network_blocks);
  const std::lock_guard lock(mutex_);
  Account after = *account;
  after.network_bytes += demand.network;
  after.request_bytes += demand.request;
  after.request_room = Resident(request_blocks);
  Check(*account, after, Resident(borrowed_blocks));
  account->request_room = after.request_room;
  Grant(reservation, account, demand);
}

void Ledger::Cancel(Reservation& reservation) {
  const std::lock_guard lock(mutex_);
  reservation.account_->network_bytes -= reservation.network_bytes_;
  reservation.account_->request_bytes -= reservation.request_bytes_;
}

void Ledger::Commit(Reservation& reservation, const Block& block) {
  const Demand demand = DemandOf({block});
  const bool resident = IsResident(block.type);
  const std::lock_guard lock(mutex_);
  if (!reservation.account_ || demand.network > reservation.network_bytes_ ||
      demand.request > reservation.request_bytes_) {
    throw Exception("Internal error: an allocation is larger than its reservation");
  }
  reservation.network_bytes_ -= demand.network;
  reservation.request_bytes_ -= demand.request;
  reservation.account_->owned.Add(block, resident);
  reservation.account_->used.Add(block, resident);
  Record(*reservation.account_, block, true);
  tally_.Add(block, resident);
  if (grand_total_) {
    const std::lock_guard total_lock(grand_total_->mutex_);
    grand_total_->tally_.Add(block, resident);
  }
}

void Ledger::Release(const AccountPtr& account, const Block& block, Reservation* into) {
  const Demand demand = DemandOf({block});
  const bool resident = IsResident(block.type);
  const std::lock_guard lock(mutex_);
  const AccountPtr& owner = account->closed ? application_ : account;
  owner->network_bytes -= demand.network;
  owner->request_bytes -= demand.request;
  if (into) Grant(*into, owner, demand);
  owner->owned.Remove(block, resident);
  owner->used.Remove(block, resident);
  Record(*owner, block, false);
  tally_.Remove(block, resident);
  if (grand_total_) {
    const std::lock_guard total_lock(grand_total_->mutex_);
    grand_total_->tally_.Remove(block, resident);
  }
}

void Ledger::Borrow(const AccountPtr& account, const Block& block) {
  const std::lock_guard lock(mutex_);
  Check(*account, *account, Resident({block}));
  account->borrowed_bytes += Resident({block});
  account->used.Add(block, IsResident(block.type));
}

void Ledger::Return(const AccountPtr& account, const Block& block) {
  const std::lock_guard lock(mutex_);
  account->borrowed_bytes -= Resident({block});
  account->used.Remove(block, IsResident(block.type));
}

void Ledger::Record(const Account& account, const Block& block, bool allocated) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  for (std::size_t purpose = 0; purpose < block.bytes.size(); ++purpose) {
    const auto bytes = static_cast<std::int64_t>(block.bytes[purpose]);
    if (!bytes) continue;
    const std::int64_t change = allocated ? bytes : -bytes;
    const std::uint64_t total = (timeline_.empty() ? 0 : timeline_.back().total_bytes) + change;
    if (timeline_.size() == kTimelineLength) timeline_.pop_front();
    timeline_.push_back({elapsed.count(), account.name, std::string(ToString(block.type)),
                         std::string(kPurposeNames[purpose]), change, total});
  }
}

void Ledger::SetBudget(std::optional<std::uint64_t> budget) {
  const std::lock_guard lock(mutex_);
  if (budget && *budget < Claimed()) {
    throw InvalidArgument(fmt::format(
        "DEVICE_MEMORY_BUDGET cannot be {} while {} are in use on {}. Unload networks first",
        Exactly(*budget), Exactly(Claimed()), device_));
  }
  budget_ = budget;
}

std::optional<std::uint64_t> Ledger::budget() const {
  const std::lock_guard lock(mutex_);
  return budget_;
}

std::uint64_t Ledger::claimed() const {
  const std::lock_guard lock(mutex_);
  return Claimed();
}

MemoryFigures Ledger::Figures(const AccountPtr& account) const {
  const std::lock_guard lock(mutex_);
  MemoryFigures figures = account->used.Figures();
  figures.name = account->name;
  figures.budget = account->budget;
  return figures;
}

MemorySnapshot Ledger::Snapshot() const {
  const std::lock_guard lock(mutex_);
  MemorySnapshot snapshot{tally_.Figures()};
  snapshot.device.name = device_;
  snapshot.device.budget = budget_;
  for (const auto& account : accounts_) {
    const bool is_network = account != application_ && account != shared_pool_;
    if (!is_network && !account->owned.total()) continue;
    MemoryFigures& figures = snapshot.owners.emplace_back(account->owned.Figures());
    figures.name = account->name;
    figures.budget = account->budget;
  }
  return snapshot;
}

std::vector<MemoryEvent> Ledger::Timeline() const {
  const std::lock_guard lock(mutex_);
  return {timeline_.begin(), timeline_.end()};
}

void Ledger::ResetPeaks(const AccountPtr& account) {
  const std::lock_guard lock(mutex_);
  if (account) {
    account->owned.ResetPeaks();
    account->used.ResetPeaks();
  } else {
    tally_.ResetPeaks();
  }
}

}  // namespace tonnage::runtime
