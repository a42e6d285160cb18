// A process always writes its claim before it looks at the others', so two that race cannot both
// miss each other. That alone keeps the budget. The folder's lock only keeps them from both being
// refused, so it is never waited for long: its holder may have been stopped.

#include "memory/shared/shared_ledger.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/log.hpp"
#include "memory/shared/figures.hpp"
#include "memory/shared/folder.hpp"
#include "tonnage/error.hpp"

namespace tonnage::runtime {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using shared::Detail;
using shared::kNoBudget;

/// An empty file that is there whenever a process has a budget, so that one look tells if none has.
constexpr const char* kBudgetSign = "budgeted";
constexpr auto kPatience = 1s;
constexpr auto kPauseAfterFailure = 5s;

class Turn {
 public:
  explicit Turn(const Descriptor& folder) : folder_(folder.number()) {
    const auto deadline = Clock::now() + kPatience;
    for (auto pause = 20us; !(held_ = flock(folder_, LOCK_EX | LOCK_NB) == 0) &&
                            errno == EWOULDBLOCK && Clock::now() < deadline;
         pause = std::min(2 * pause, 1000us)) {
      std::this_thread::sleep_for(pause);
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { flock(folder_, LOCK_UN); }

  bool held() const { return held_; }

 private:
  const int folder_;
  bool held_ = false;
};

bool RaiseSign(const Descriptor& folder) {
  return static_cast<bool>(Descriptor(
      openat(folder.number(), kBudgetSign, O_CREAT | O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
             S_IRUSR | S_IWUSR)));
}

[[noreturn]] void RefuseUnusable(const std::error_code& reason) {
  throw InvalidArgument(
      fmt::format("Cannot use the ledger that processes share: {}. TONNAGE_RUNTIME_DIR chooses its "
                  "folder",
                  reason.message()));
}

void Require(bool succeeded) {
  if (!succeeded) RefuseUnusable({errno, std::generic_category()});
}

std::vector<shared::Record> Read(const Descriptor& folder, Detail detail,
                                 const std::string& except = {}) try {
  return shared::ReadRecords(folder, detail, except);
} catch (const std::system_error& error) {
  RefuseUnusable(error.code());
}

struct Instances {
  static Instances& Get() {
    static auto* const instances = new Instances;
    return *instances;
  }

  std::mutex mutex;
  std::vector<SharedLedger*> all;
};

}  // namespace

SharedLedger::SharedLedger(std::string key, std::string device, bool is_discrete)
    : key_(std::move(key)), device_(std::move(device)), is_discrete_(is_discrete) {
  head_.pid = getpid();
  shared::SetText(head_.command, program_invocation_short_name);
  [[maybe_unused]] static const int once =
      pthread_atfork([] { Instances::Get().mutex.lock(); }, [] { Instances::Get().mutex.unlock(); },
                     LeaveToParent);
  const std::lock_guard lock(Instances::Get().mutex);
  Instances::Get().all.push_back(this);
}

SharedLedger::~SharedLedger() {
  const std::lock_guard lock(Instances::Get().mutex);
  std::erase(Instances::Get().all, this);
}

// A forked child's descriptors would keep the locks, and so the claim, past the parent's death.
void SharedLedger::LeaveToParent() {
  for (SharedLedger* ledger : Instances::Get().all) {
    ledger->record_.Close();
    ledger->folder_ = {};
  }
  Instances::Get().mutex.unlock();
}

void SharedLedger::Publish() {
  folder_ = shared::OpenFolder(key_);
  try {
    record_.Create(folder_);
    shared::ReadRecords(folder_, Detail::kHeads, record_.name());  // to clear away the dead
  } catch (const std::system_error& error) {
    record_.Close();
    RefuseUnusable(error.code());
  }
  if (!record_.Write(head_) || (budget() && !RaiseSign(folder_))) {
    const std::error_code reason(errno, std::generic_category());
    record_.Close();
    RefuseUnusable(reason);
  }
  for (std::size_t place = 0; place < lines_.size(); ++place) Write(place);
}

bool SharedLedger::Attach() {
  if (record_ && !record_.IsGone()) return true;
  record_.Close();
  if (!budget() && Clock::now() < next_attempt_) return false;
  try {
    Publish();
  } catch (const InvalidArgument& error) {
    if (budget()) throw;
    Log().Info("{}", error.what());
    next_attempt_ = Clock::now() + kPauseAfterFailure;
  }
  return static_cast<bool>(record_);
}

bool SharedLedger::MayBeBudgeted() const {
  return budget() || faccessat(folder_.number(), kBudgetSign, F_OK, 0) == 0;
}

bool SharedLedger::WriteClaim(std::uint64_t bytes) {
  head_.claimed = bytes;
  return record_ && record_.Write(head_);
}

SharedLedger::Others SharedLedger::ReadOthers(std::uint64_t own_budget) const {
  Others others{own_budget};
  for (const shared::Record& record : Read(folder_, Detail::kHeads, record_.name())) {
    others.budget = std::min(others.budget, record.head.all_processes_budget);
    others.claimed += record.head.claimed;
  }
  return others;
}

std::optional<SharedLedger::Others> SharedLedger::Claim(std::uint64_t bytes) {
  const std::uint64_t before = head_.claimed;
  if (!Attach()) {
    head_.claimed = bytes;
    return {};
  }
  if (!MayBeBudgeted()) {
    WriteClaim(bytes);
    if (!MayBeBudgeted()) return {};
    WriteClaim(before);
  }
  const Turn turn(folder_);
  try {
    const bool is_published = WriteClaim(bytes);
    if (budget()) Require(is_published && RaiseSign(folder_));
    const Others others = ReadOthers(head_.all_processes_budget);
    if (others.budget == kNoBudget && turn.held()) unlinkat(folder_.number(), kBudgetSign, 0);
    if (bytes <= others.Room()) return {};
    WriteClaim(before);
    return others;
  } catch (...) {
    if (!budget()) return {};
    WriteClaim(before);
    throw;
  }
}

void SharedLedger::Lower(std::uint64_t bytes) noexcept {
  if (bytes != head_.claimed) WriteClaim(bytes);
}

std::optional<SharedLedger::Others> SharedLedger::Survey(std::optional<std::uint64_t> own_budget) {
  Others others{own_budget.value_or(kNoBudget)};
  try {
    // A process that only estimates needs no record.
    if (!record_) folder_ = shared::OpenFolder(key_);
    if (own_budget || MayBeBudgeted()) {
      const Turn turn(folder_);  // or else a claim that is about to be refused would count
      others = ReadOthers(others.budget);
    }
  } catch (const InvalidArgument&) {
    if (own_budget) throw;
  }
  return others.budget == kNoBudget ? std::nullopt : std::optional(others);
}

std::vector<SharedLedger::Holder> SharedLedger::Holders() const {
  std::vector<Holder> holders;
  const auto records = Read(folder_, Detail::kLines, record_.name());
  for (const ProcessMemory& process : ToSnapshot(device_, is_discrete_, records).processes) {
    std::uint64_t left = process.claimed_bytes;
    const auto add = [&](std::string_view name, const std::string& file, std::uint64_t bytes) {
      if (bytes) holders.push_back({fmt::format("{} (pid {})", name, process.pid), file, bytes});
      left -= bytes;
    };
    for (const MemoryFigures& owner : process.owners)
      add(owner.name, owner.file, std::min(owner.device_bytes, left));
    add("(reserved)", "", left);
  }
  return holders;
}

void SharedLedger::SetBudget(std::optional<std::uint64_t> budget) {
  const std::uint64_t before = head_.all_processes_budget;
  head_.all_processes_budget = budget ? std::min(*budget, kNoBudget - 1) : kNoBudget;
  if (!budget) {
    WriteClaim(head_.claimed);
    return;
  }
  try {
    Attach();
    const Turn turn(folder_);
    Require(record_.Write(head_) && RaiseSign(folder_));
  } catch (...) {
    head_.all_processes_budget = before;
    WriteClaim(head_.claimed);
    throw;
  }
}

std::optional<std::uint64_t> SharedLedger::budget() const {
  if (head_.all_processes_budget == kNoBudget) return {};
  return head_.all_processes_budget;
}

void SharedLedger::ShowDeviceBudget(std::optional<std::uint64_t> budget) {
  head_.device_budget = budget.value_or(kNoBudget);
  WriteClaim(head_.claimed);
}

std::size_t SharedLedger::Add(std::string_view name, std::string_view file,
                              std::optional<std::uint64_t> budget) {
  const std::size_t place =
      std::ranges::find_if(lines_, [](const Entry& entry) { return !entry.line.number; }) -
      lines_.begin();
  if (place == lines_.size()) lines_.emplace_back();
  shared::Line& added = lines_[place].line;
  shared::SetText(added.name, name);
  shared::SetText(added.file, file);
  added.budget = budget.value_or(kNoBudget);
  added.number = ++owners_ever_;
  Write(place);  // A hole in the file would look half written.
  return place;
}

void SharedLedger::Show(std::size_t place, const Tally& held,
                        const std::optional<ResidencyFigures>& residency, bool shown) noexcept {
  shared::Line& line = lines_[place].line;
  for (std::size_t type = 0; type < line.bytes.size(); ++type)
    line.bytes[type] = held.Held(static_cast<MemoryType>(type)).bytes;
  if (residency) {
    line.presence = residency->resident ? shared::Presence::kResident : shared::Presence::kEvicted;
    line.evictions = residency->evictions;
    line.restores = residency->restores;
  }
  lines_[place].shown = shown;
  Write(place);
}

void SharedLedger::Remove(std::size_t place) noexcept {
  lines_[place] = {};
  Write(place);
}

void SharedLedger::Write(std::size_t place) const {
  if (record_) record_.Write(place, lines_[place].shown ? lines_[place].line : shared::Line());
}

AllProcessesSnapshot SharedLedger::Snapshot() const {
  return ToSnapshot(device_, is_discrete_, Read(shared::OpenFolder(key_), Detail::kLines));
}

}  // namespace tonnage::runtime
