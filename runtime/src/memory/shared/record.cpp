#include "memory/shared/record.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstddef>
#include <system_error>
#include <thread>

#include "base/hash.hpp"
#include "memory/shared/folder.hpp"

namespace tonnage::runtime::shared {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kSuffix = ".ledger";
constexpr int kAttempts = 4;
// 16 TiB for one type and purpose, or for a process's claim. Sums of these cannot overflow.
constexpr std::uint64_t kLargestFigure = std::uint64_t{1} << 44;

template <class Part>
std::uint64_t ChecksumOf(const Part& part) {
  return Hasher("ledger").Bytes(&part, offsetof(Part, checksum)).value();
}

template <class Part>
bool IsWhole(const Part& part) {
  return part.checksum == ChecksumOf(part);
}

/// Reads again while a part is not whole, since its writer may have been at it.
template <class Part>
std::vector<Part> ReadParts(const Descriptor& file, std::uint64_t offset, std::size_t count) {
  std::vector<Part> parts(count);
  std::vector<Part> read(count);
  for (int attempt = 0; attempt < kAttempts && !std::ranges::all_of(parts, IsWhole<Part>);
       ++attempt) {
    if (attempt) std::this_thread::sleep_for(200us);
    const auto got = pread(file.number(), read.data(), count * sizeof(Part), offset);
    for (std::size_t i = 0; got > 0 && i < got / sizeof(Part); ++i) {
      if (IsWhole(read[i])) parts[i] = read[i];
    }
  }
  std::erase_if(parts, [](const Part& part) { return !IsWhole(part); });
  return parts;
}

bool IsOwner(const Line& line) {
  return line.number && line.presence <= Presence::kEvicted &&
         std::ranges::all_of(line.bytes, [](const auto& by_purpose) {
           return std::ranges::max(by_purpose) <= kLargestFigure;
         });
}

std::optional<Record> Read(const Descriptor& file, std::uint64_t size, Detail detail) {
  if (size < sizeof(Head)) return {};
  const auto heads = ReadParts<Head>(file, 0, 1);
  if (heads.empty() || heads[0].magic != Head().magic || heads[0].pid > INT_MAX) return {};
  Record record{heads[0]};
  record.head.claimed = std::min(record.head.claimed, kLargestFigure);
  if (detail == Detail::kHeads || record.head.version != kVersion) return record;
  record.lines =
      ReadParts<Line>(file, sizeof(Head),
                      std::min<std::uint64_t>((size - sizeof(Head)) / sizeof(Line), kMostLines));
  std::erase_if(record.lines, [](const Line& line) { return !IsOwner(line); });
  std::ranges::sort(record.lines, {}, &Line::number);
  return record;
}

}  // namespace

void OwnRecord::Create(const Descriptor& folder) {
  // A write past this limit would end the process with a signal.
  rlimit limit{};
  size_limit_ = getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    // Containers that share the folder have the same pids.
    name_ = fmt::format("{}-{:x}{}", getpid(),
                        std::chrono::system_clock::now().time_since_epoch().count(), kSuffix);
    file_ = Descriptor(openat(folder.number(), name_.c_str(),
                              O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR));
    // Until it is locked, a reader takes it for a dead process's.
    if (file_ && flock(file_.number(), LOCK_EX | LOCK_NB) == 0 && !IsGone()) return;
  }
  const int reason = errno;
  Close();
  throw std::system_error(reason, std::generic_category());
}

bool OwnRecord::IsGone() const {
  struct stat status {};
  return fstat(file_.number(), &status) != 0 || status.st_nlink == 0;
}

bool OwnRecord::Write(Head head) const {
  head.checksum = ChecksumOf(head);
  return WriteAt(0, &head, sizeof head);
}

bool OwnRecord::Write(std::size_t place, Line line) const {
  line.checksum = ChecksumOf(line);
  return WriteAt(sizeof(Head) + place * sizeof line, &line, sizeof line);
}

bool OwnRecord::WriteAt(std::uint64_t offset, const void* bytes, std::size_t size) const {
  errno = EFBIG;
  return offset + size <= size_limit_ && pwrite(file_.number(), bytes, size, offset) == size;
}

std::vector<Record> ReadRecords(const Descriptor& folder, Detail detail,
                                const std::string& except) {
  std::vector<Record> records;
  for (const std::string& name : ListFolder(folder)) {
    if (!name.ends_with(kSuffix) || name == except) continue;
    const Descriptor file(openat(folder.number(), name.c_str(),
                                 O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!file && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
      throw std::system_error(errno, std::generic_category());
    struct stat status {};
    if (!file || fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (flock(file.number(), LOCK_SH | LOCK_NB) == 0) {
      unlinkat(folder.number(), name.c_str(), 0);
    } else if (auto record = Read(file, status.st_size, detail)) {
      records.push_back(std::move(*record));
    }
  }
  return records;
}

}  // namespace tonnage::runtime::shared
