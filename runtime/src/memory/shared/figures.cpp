#include "memory/shared/figures.hpp"

#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "memory/tally.hpp"

namespace tonnage::runtime::shared {
namespace {

template <std::size_t kSize>
std::string TextOf(const std::array<char, kSize>& field) {
  return ValidUtf8({field.data(), strnlen(field.data(), kSize)});
}

std::optional<std::uint64_t> BudgetOf(std::uint64_t field) {
  return field == kNoBudget ? std::nullopt : std::optional(field);
}

ProcessMemory ToProcess(const std::string& device, bool is_discrete, const Record& record) {
  ProcessMemory process;
  Tally all;
  for (const Line& line : record.lines) {
    Tally own;
    for (std::size_t type = 0; type < line.bytes.size(); ++type) {
      Block block;
      block.type = static_cast<MemoryType>(type);
      block.bytes = line.bytes[type];
      for (Tally* tally : {&own, &all}) tally->Add(block, IsResident(block.type, is_discrete));
    }
    MemoryFigures& owner = process.owners.emplace_back(own.Figures());
    owner.name = TextOf(line.name);
    owner.file = TextOf(line.file);
    owner.budget = BudgetOf(line.budget);
    if (line.presence != Presence::kAlways)
      owner.residency = {line.presence == Presence::kResident, line.evictions, line.restores};
  }
  process.device = all.Figures();
  process.device.name = device;
  process.device.budget = BudgetOf(record.head.device_budget);
  process.pid = static_cast<int>(record.head.pid);
  process.command = TextOf(record.head.command);
  process.claimed_bytes = record.head.claimed;
  process.all_processes_budget = BudgetOf(record.head.all_processes_budget);
  return process;
}

}  // namespace

AllProcessesSnapshot ToSnapshot(const std::string& device, bool is_discrete,
                                const std::vector<Record>& records) {
  AllProcessesSnapshot snapshot{device};
  std::uint64_t budget = kNoBudget;
  for (const Record& record : records) {
    snapshot.processes.push_back(ToProcess(device, is_discrete, record));
    snapshot.claimed_bytes += record.head.claimed;
    budget = std::min(budget, record.head.all_processes_budget);
  }
  snapshot.budget = BudgetOf(budget);
  std::ranges::stable_sort(snapshot.processes, {}, &ProcessMemory::pid);
  return snapshot;
}

}  // namespace tonnage::runtime::shared
