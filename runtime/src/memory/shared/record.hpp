#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "memory/memory_kinds.hpp"

/// The file in which one process publishes its ledger of one device: a Head, then a Line for each
/// owner. The process keeps it locked, so the lock ends when the process does. Each part ends in a
/// checksum, since a reader may meet it half written. Numbers are in the machine's byte order.
namespace tonnage::runtime::shared {

inline constexpr std::uint64_t kVersion = 1;
inline constexpr std::uint64_t kNoBudget = UINT64_MAX;
inline constexpr std::size_t kMostLines = 16384;

/// The same in every version, so that releases hold each other to a budget.
struct Head {
  std::array<char, 8> magic = {'t', 'o', 'n', 'l', 'e', 'd', 'g', 'r'};
  std::uint64_t version = kVersion;  ///< of the lines
  std::uint64_t pid = 0;
  std::uint64_t claimed = 0;
  std::uint64_t all_processes_budget = kNoBudget;
  std::uint64_t device_budget = kNoBudget;
  std::array<char, 72> command{};
  std::uint64_t checksum = 0;
};

enum class Presence : std::uint64_t { kAlways, kResident, kEvicted };

struct Line {
  std::uint64_t number = 0;  ///< rises with each new owner; 0 for a vacant line
  std::uint64_t budget = kNoBudget;
  Presence presence = Presence::kAlways;
  std::uint64_t evictions = 0;
  std::uint64_t restores = 0;
  std::array<decltype(Block::bytes), kMemoryTypeNames.size()> bytes{};  ///< by type, then purpose
  std::array<char, 256> name{};
  std::array<char, 520> file{};
  std::uint64_t checksum = 0;
};

static_assert(sizeof(Head) == 128 && sizeof(Line) == 1024, "A new layout needs a new kVersion");

/// Text that is too long keeps its end, where a name has its number and a path its file.
template <std::size_t kSize>
void SetText(std::array<char, kSize>& field, std::string_view text) {
  const bool is_cut = text.size() > kSize;
  const std::string kept =
      is_cut ? "..." + std::string(text.substr(text.size() - kSize + 3)) : std::string(text);
  field = {};
  kept.copy(field.data(), kSize);
}

/// This process's record. Writes say whether they succeeded, and errno why not.
class OwnRecord {
 public:
  /// Throws std::system_error.
  void Create(const Descriptor& folder);
  /// Leaves the file as it is.
  void Close() { file_ = {}; }

  explicit operator bool() const { return static_cast<bool>(file_); }
  const std::string& name() const { return name_; }
  /// Whether it has been deleted, as old temporary files are.
  bool IsGone() const;

  bool Write(Head head) const;
  bool Write(std::size_t place, Line line) const;

 private:
  bool WriteAt(std::uint64_t offset, const void* bytes, std::size_t size) const;

  Descriptor file_;
  std::string name_;
  std::uint64_t size_limit_ = 0;
};

/// What a live process has published. Its figures are small enough to add up, and its texts may be
/// any bytes.
struct Record {
  Head head;
  std::vector<Line> lines;  ///< oldest first
};

enum class Detail : std::uint8_t { kHeads, kLines };

/// Reads the records but the one named `except`. It leaves out whatever is damaged or no record,
/// and removes those of dead processes. Throws std::system_error if it cannot tell.
std::vector<Record> ReadRecords(const Descriptor& folder, Detail detail,
                                const std::string& except = {});

}  // namespace tonnage::runtime::shared
