#include "memory/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "memory/shared/shared_ledger.hpp"
#include "tonnage/error.hpp"

namespace tonnage::runtime {
namespace {

constexpr std::size_t kTimelineLength = 4096;
constexpr std::size_t kHoldersNamed = 8;
constexpr const char* kDeviceBudgetKey = "DEVICE_MEMORY_BUDGET";

std::uint64_t Minus(std::uint64_t from, std::uint64_t bytes) {
  return from - std::min(from, bytes);
}

std::string Exactly(std::uint64_t bytes) {
  return fmt::format("{} bytes ({})", bytes, FormatBytes(bytes));
}

std::optional<Ledger::Limit> LimitOf(const std::optional<SharedLedger::Others>& others) {
  if (!others) return {};
  return Ledger::Limit{SharedLedger::kBudgetKey, others->budget, others->claimed};
}

std::string DescribeHolders(const Statistics& by_name,
                            const std::map<std::string, std::string>& files) {
  if (by_name.empty()) return "nobody else holds any";
  std::vector<std::pair<std::string, std::uint64_t>> holders(by_name.begin(), by_name.end());
  std::ranges::stable_sort(holders, std::greater(), [](const auto& one) { return one.second; });
  std::string text = "the rest is held by";
  for (std::size_t i = 0; i < std::min(holders.size(), kHoldersNamed); ++i) {
    const auto& [name, bytes] = holders[i];
    const std::string& file = files.at(name);
    text += fmt::format("{} '{}' ({}{}{})", i ? "," : "", Printable(name), FormatBytes(bytes),
                        file.empty() ? "" : ", from ", Printable(file));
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
  /// How messages name it.
  std::string Title() const {
    return fmt::format("'{}'{}", Printable(name), file.empty() ? "" : " from " + Printable(file));
  }
  std::uint64_t& BorrowedLike(const Block& block) {
    return block[Purpose::kWeights] ? borrowed_weights : borrowed_arenas;
  }

  std::string name;
  std::string file;
  std::size_t place = 0;  // in the shared ledger
  std::optional<std::uint64_t> budget;
  bool closed = false;
  std::optional<ResidencyFigures> residency;  // if it is evictable
  Tally owned;
  Tally used;  // owned or borrowed
  // Device-resident bytes, allocated or reserved.
  std::uint64_t network_bytes = 0;
  std::uint64_t request_bytes = 0;
  std::uint64_t request_room = 0;
  std::uint64_t borrowed_weights = 0;
  std::uint64_t borrowed_arenas = 0;
  std::uint64_t queue_bytes = 0;
  SharedPages pages;
  Block overhead;  // all rounding: the queues, less what its pages save. The sum wraps if negative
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

Ledger::Ledger(std::string device, bool is_discrete, GrandTotal* grand_total,
               Granularity granularity)
    : device_(std::move(device)),
      is_discrete_(is_discrete),
      grand_total_(grand_total),
      granularity_(granularity) {
  application_ = Open("(application)");
  shared_pool_ = Open("(shared weights)");
  shared_arenas_ = Open("(shared arenas)");
}

AccountPtr Ledger::Open(const std::string& name, std::optional<std::uint64_t> budget,
                        const std::string& file) {
  auto account = std::make_shared<Account>(Account{.name = ValidUtf8(name),
                                                   .file = ValidUtf8(file),
                                                   .budget = budget,
                                                   .pages = SharedPages(granularity_)});
  const std::lock_guard lock(mutex_);
  const auto same_name = [&](const AccountPtr& other) { return other->name == account->name; };
  for (int number = 2; std::ranges::any_of(accounts_, same_name); ++number) {
    account->name = fmt::format("{}#{}", ValidUtf8(name), number);
  }
  accounts_.push_back(account);
  if (shared_) account->place = shared_->Add(account->name, account->file, budget);
  Publish(*account);
  return account;
}

void Ledger::Close(const AccountPtr& account) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(account->closed, true)) return;
  std::erase(accounts_, account);
  Count(*account, std::exchange(account->overhead, {}), false);
  if (account->residency) account->residency->resident = false;
  application_->network_bytes += account->network_bytes;
  application_->request_bytes += account->request_bytes;
  if (shared_) shared_->Remove(account->place);
  for (std::size_t type = 0; type < kMemoryTypeNames.size(); ++type) {
    const Block block = account->owned.Held(static_cast<MemoryType>(type));
    account->used.Remove(block, IsResident(block.type));
    application_->owned.Add(block, IsResident(block.type));
    application_->used.Add(block, IsResident(block.type));
    Record(*account, block, false);
    Record(*application_, block, true);
  }
  application_->pages.Add(account->pages);
  CountOverhead(*application_);
}

void Ledger::MakeEvictable(const AccountPtr& account) {
  const std::lock_guard lock(mutex_);
  account->residency.emplace();
  Publish(*account);
}

void Ledger::SetResident(const AccountPtr& account, bool resident) {
  const std::lock_guard lock(mutex_);
  ResidencyFigures& figures = *account->residency;
  if (std::exchange(figures.resident, resident) == resident) return;
  ++(resident ? figures.restores : figures.evictions);
  Publish(*account);
  Record({.owner = account->name, .kind = resident ? "restore" : "eviction"});
}

void Ledger::Anchor(const Block& block) {
  const std::lock_guard lock(mutex_);
  anchored_bytes_ += Resident({block});
}

void Ledger::Unanchor(const Block& block) {
  const std::lock_guard lock(mutex_);
  anchored_bytes_ -= Resident({block});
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

bool Ledger::IsPool(const Account& account) const {
  return &account == shared_pool_.get() || &account == shared_arenas_.get();
}

std::uint64_t Ledger::Evictable(const Account& account) const {
  if (&account == shared_pool_.get()) return Minus(account.network_bytes, anchored_bytes_);
  return account.residency || IsPool(account) ? account.network_bytes : 0;
}

std::uint64_t Ledger::Evictable() const {
  std::uint64_t sum = 0;
  for (const auto& account : accounts_) sum += Evictable(*account);
  return sum;
}

void Ledger::Refuse(const Account& account, std::uint64_t needed, std::uint64_t available,
                    bool after_evictions, const Limit& limit) const {
  Statistics holders;
  std::map<std::string, std::string> files;
  for (const auto& other : accounts_) {
    const std::uint64_t bytes = other->Claim() - (after_evictions ? Evictable(*other) : 0);
    if (other.get() != &account && bytes) holders[other->name] = bytes;
    files[other->name] = other->file;
  }
  for (const auto& other :
       limit.elsewhere ? shared_->Holders() : std::vector<SharedLedger::Holder>()) {
    holders[other.name] += other.bytes;
    files[other.name] = other.file;
  }
  OverBudget error(
      fmt::format("{} needs {} on {}, but {} are available of the {} of {}; {}", account.Title(),
                  Exactly(needed), device_, Exactly(available), limit.key,
                  FormatBytes(limit.budget), DescribeHolders(holders, files)),
      holders.empty() ? "Raise the budget"
                      : "Raise the budget, or unload a network or call its ReleaseMemory",
      needed, available);
  error.budget_key = limit.key;
  error.holders = std::move(holders);
  throw std::move(error);
}

void Ledger::CheckAlone(const Account& before, const Account& after) const {
  const std::uint64_t needed = after.Claim() + after.borrowed_weights + after.borrowed_arenas;
  if (after.budget && needed > *after.budget) {
    OverBudget error(fmt::format("{} needs {} on {}, but its MEMORY_BUDGET makes {} available",
                                 after.Title(), Exactly(needed), device_, Exactly(*after.budget)),
                     "Raise the budget", needed, *after.budget);
    error.budget_key = "MEMORY_BUDGET";
    throw std::move(error);
  }
  if (budget_) CheckAlone(before, after, {kDeviceBudgetKey, *budget_});
}

// Apart from the other checks, since it reads files and every inference passes those.
void Ledger::CheckAloneAmongProcesses(const Account& before, const Account& after) const {
  if (!shared_) return;
  if (const auto limit = LimitOf(shared_->Survey(shared_->budget())))
    CheckAlone(before, after, *limit);
}

void Ledger::CheckAlone(const Account& before, const Account& after, const Limit& limit) const {
  // A pool grows for a network, which has been through this check.
  if (IsPool(before)) return;
  const std::uint64_t evictable = Evictable();
  if (!evictable && !before.residency) return;
  // Its shared weights may be among those that stay anyway.
  const std::uint64_t needed =
      after.Claim() + Minus(after.borrowed_weights, anchored_bytes_) + after.borrowed_arenas;
  const std::uint64_t staying = Claimed() - evictable - (before.Claim() - Evictable(before));
  const std::uint64_t available = Minus(limit.budget, limit.elsewhere + staying);
  if (needed > available) Refuse(before, needed, available, true, limit);
}

void Ledger::Check(const Account& before, const Account& after) const {
  if (after.Claim() <= before.Claim()) return;
  const std::uint64_t others = Claimed() - before.Claim();
  std::optional<Limit> passed;
  if (budget_ && after.Claim() > Minus(*budget_, others)) {
    passed = {kDeviceBudgetKey, *budget_};
  } else if (shared_) {
    passed = LimitOf(shared_->Claim(others + after.Claim()));
  }
  if (!passed) return;
  Refuse(before, after.Claim(), Minus(passed->budget, passed->elsewhere + others), false, *passed);
}

void Ledger::Admit(Reservation& reservation, const AccountPtr& account, const Demand& demand,
                   const std::function<void(Account&)>& change) {
  for (Residency::Search search(residency_);;) {
    std::unique_lock lock(mutex_);
    Account after = *account;
    after.network_bytes += demand.network;
    after.request_bytes += demand.request;
    if (change) change(after);
    CheckAlone(*account, after);
    try {
      Check(*account, after);
    } catch (const OverBudget&) {
      CheckAloneAmongProcesses(*account, after);
      lock.unlock();
      if (!search.MakeRoom()) throw;
      continue;
    }
    account->request_room = after.request_room;
    return Grant(reservation, account, demand);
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
  Admit(reservation, account, demand, {});
}

void Ledger::ReserveLoad(Reservation& reservation, const AccountPtr& account,
                         const std::vector<Block>& network_blocks,
                         const std::vector<Block>& request_blocks,
                         const std::vector<Block>& borrowed_blocks) {
  Admit(reservation, account, DemandOf(network_blocks), [&](Account& after) {
    after.request_room = Resident(request_blocks);
    after.borrowed_weights += Resident(borrowed_blocks);
  });
}

void Ledger::RequireRoom(const AccountPtr& account, const std::vector<Block>& blocks,
                         const std::vector<Block>& shared_weights,
                         const std::vector<Block>& request_blocks) const {
  const std::lock_guard lock(mutex_);
  Account after = *account;
  after.network_bytes += Resident(blocks);
  after.borrowed_weights += Resident(shared_weights);
  after.request_room = std::max(after.request_room, Resident(request_blocks));
  CheckAlone(*account, after);
  CheckAloneAmongProcesses(*account, after);
}

void Ledger::Cancel(Reservation& reservation) {
  const std::lock_guard lock(mutex_);
  reservation.account_->network_bytes -= reservation.network_bytes_;
  reservation.account_->request_bytes -= reservation.request_bytes_;
  if (shared_) shared_->Lower(Claimed());
}

void Ledger::Commit(Reservation& reservation, const Block& block) {
  const Demand demand = DemandOf({block});
  const std::lock_guard lock(mutex_);
  if (!reservation.account_ || demand.network > reservation.network_bytes_ ||
      demand.request > reservation.request_bytes_) {
    throw Exception("Internal error: an allocation is larger than its reservation");
  }
  reservation.network_bytes_ -= demand.network;
  reservation.request_bytes_ -= demand.request;
  Account& owner = *reservation.account_;
  // First, so that the peak never holds what is saved.
  CountPages(owner, block, 1);
  Count(owner, Rounded(block), true);
}

void Ledger::Release(const AccountPtr& account, const Block& block, Reservation* into) {
  const Demand demand = DemandOf({block});
  const std::lock_guard lock(mutex_);
  const AccountPtr& owner = account->closed ? application_ : account;
  owner->network_bytes -= demand.network;
  owner->request_bytes -= demand.request;
  if (into) Grant(*into, owner, demand);
  Count(*owner, Rounded(block), false);
  CountPages(*owner, block, -1);
}

Block Ledger::Rounded(Block block) const {
  block.rounding = granularity_.Committed(block.size()) - block.size();
  return block;
}

void Ledger::Count(Account& owner, const Block& block, bool allocated) {
  const auto enter = [&](Tally& tally) {
    allocated ? tally.Add(block, IsResident(block.type))
              : tally.Remove(block, IsResident(block.type));
  };
  for (Tally* tally : {&owner.owned, &owner.used, &tally_}) enter(*tally);
  Record(owner, block, allocated);
  if (!grand_total_) return;
  const std::lock_guard lock(grand_total_->mutex_);
  enter(grand_total_->tally_);
}

void Ledger::SetQueueBytes(const AccountPtr& account, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  account->queue_bytes = bytes;
  CountOverhead(*account);
}

void Ledger::CountPages(Account& account, const Block& block, std::int64_t count) {
  if (!IsResident(block.type)) return;
  account.pages.Add(block.size(), count);
  CountOverhead(account);
}

void Ledger::CountOverhead(Account& account) {
  const std::uint64_t bytes = account.queue_bytes - account.pages.Saving();
  if (bytes == account.overhead.rounding) return;
  Count(account, account.overhead, false);
  account.overhead.rounding = bytes;
  Count(account, account.overhead, true);
}

void Ledger::Borrow(const AccountPtr& account, const Block& block) {
  const std::lock_guard lock(mutex_);
  Account after = *account;
  after.BorrowedLike(block) += Resident({block});
  CheckAlone(*account, after);
  account->BorrowedLike(block) += Resident({block});
  account->used.Add(Rounded(block), IsResident(block.type));
}

void Ledger::Return(const AccountPtr& account, const Block& block) {
  const std::lock_guard lock(mutex_);
  account->BorrowedLike(block) -= Resident({block});
  account->used.Remove(Rounded(block), IsResident(block.type));
}

void Ledger::Record(const Account& account, const Block& block, bool allocated) {
  Publish(account);
  for (std::size_t purpose = 0; purpose < block.bytes.size(); ++purpose) {
    const auto bytes = static_cast<std::int64_t>(block.bytes[purpose]);
    if (!bytes) continue;
    Record({.owner = account.name,
            .type = std::string(ToString(block.type)),
            .purpose = std::string(kPurposeNames[purpose]),
            .change = allocated ? bytes : -bytes,
            .kind = allocated ? "allocation" : "release"});
  }
}

void Ledger::Record(MemoryEvent event) {
  event.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  event.total_bytes = (timeline_.empty() ? 0 : timeline_.back().total_bytes) + event.change;
  if (timeline_.size() == kTimelineLength) timeline_.pop_front();
  timeline_.push_back(std::move(event));
}

void Ledger::Share(SharedLedger& shared) {
  const std::lock_guard lock(mutex_);
  shared_ = &shared;
  for (const auto& account : accounts_) account->place = shared.Add(account->name, {}, {});
}

void Ledger::Publish(const Account& account) const {
  if (!shared_) return;
  shared_->Lower(Claimed());
  if (account.closed) return;
  const bool is_network = &account != application_.get() && !IsPool(account);
  shared_->Show(account.place, account.owned, account.residency,
                is_network || account.owned.total());
}

void Ledger::SetBudget(std::optional<std::uint64_t> budget) {
  ShrinkTo(kDeviceBudgetKey, budget, [&] {
    budget_ = budget;
    if (shared_) shared_->ShowDeviceBudget(budget);
  });
}

void Ledger::SetSharedBudget(std::optional<std::uint64_t> budget) {
  ShrinkTo(SharedLedger::kBudgetKey, budget, [&] { shared_->SetBudget(budget); });
}

void Ledger::ShrinkTo(const char* key, std::optional<std::uint64_t> budget,
                      const std::function<void()>& set) try {
  residency_.Run(nullptr, [&](Residency::Turn&) {
    for (Residency::Search search(residency_);;) {
      std::unique_lock lock(mutex_);
      const std::uint64_t claimed = Claimed();
      if (claimed <= budget.value_or(claimed)) return set();
      const std::uint64_t staying = claimed - Evictable();
      lock.unlock();
      if (staying > *budget) throw OutOfMemory("", "", staying);
      if (!search.MakeRoom()) throw OutOfMemory("", "", claimed);
    }
  });
} catch (const OutOfMemory& error) {
  throw InvalidArgument(
      fmt::format("{} cannot be {} while {} are in use on {}. Unload networks first", key,
                  Exactly(*budget), Exactly(error.needed_bytes), device_));
}

std::optional<std::uint64_t> Ledger::shared_budget() const {
  const std::lock_guard lock(mutex_);
  return shared_ ? shared_->budget() : std::nullopt;
}

std::optional<Ledger::Limit> Ledger::SharedLimit(std::optional<std::uint64_t> own) const {
  const std::lock_guard lock(mutex_);
  return shared_ ? LimitOf(shared_->Survey(own)) : std::nullopt;
}

std::optional<std::uint64_t> Ledger::budget() const {
  const std::lock_guard lock(mutex_);
  return budget_;
}

std::uint64_t Ledger::claimed() const {
  const std::lock_guard lock(mutex_);
  return Claimed();
}

std::uint64_t Ledger::evictable() const {
  const std::lock_guard lock(mutex_);
  return Evictable();
}

std::uint64_t Ledger::resident() const {
  const std::lock_guard lock(mutex_);
  return tally_.resident();
}

MemoryFigures Ledger::Figures(const AccountPtr& account) const {
  const std::lock_guard lock(mutex_);
  MemoryFigures figures = account->used.Figures();
  figures.name = account->name;
  figures.file = account->file;
  figures.budget = account->budget;
  figures.residency = account->residency;
  return figures;
}

MemorySnapshot Ledger::Snapshot() const {
  const std::lock_guard lock(mutex_);
  MemorySnapshot snapshot{tally_.Figures()};
  snapshot.device.name = device_;
  snapshot.device.budget = budget_;
  for (const auto& account : accounts_) {
    const bool is_network = account != application_ && !IsPool(*account);
    if (!is_network && !account->owned.total()) continue;
    MemoryFigures& figures = snapshot.owners.emplace_back(account->owned.Figures());
    figures.name = account->name;
    figures.file = account->file;
    figures.budget = account->budget;
    figures.residency = account->residency;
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
