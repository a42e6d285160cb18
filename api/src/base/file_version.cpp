#include "base/file_version.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <thread>

#include "base/hash.hpp"

namespace tonnage {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kSamples = 32;
constexpr std::int64_t kSampleBytes = 4096;

std::chrono::nanoseconds ToDuration(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// Files are stamped by a clock that ticks every few milliseconds, so a second write within the
/// tick of the first would leave no trace.
void OutlastTick(const timespec& stamp) {
  timespec now{};
  timespec tick{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  clock_getres(CLOCK_REALTIME_COARSE, &tick);
  if (std::chrono::abs(ToDuration(now) - ToDuration(stamp)) <= ToDuration(tick))
    std::this_thread::sleep_for(ToDuration(tick));
}

/// A hash of pages from the first to the last, which is all of a small file.
std::uint64_t SampleOf(const Descriptor& file, std::int64_t size) {
  const std::int64_t count = std::min(kSamples, (size + kSampleBytes - 1) / kSampleBytes);
  const std::int64_t last = std::max<std::int64_t>(0, size - kSampleBytes);
  Hasher hasher("sample");
  std::array<char, kSampleBytes> page{};
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t offset = i ? last * i / (count - 1) : 0;
    const auto got = pread(file.number(), page.data(), page.size(), offset);
    hasher.Bytes(page.data(), std::max<std::int64_t>(got, 0));
  }
  return hasher.value();
}

/// A model may have a file for each of its thousands of tensors.
bool IsScarce(const Descriptor& file) {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && file.number() > limit.rlim_cur / 4;
}

}  // namespace

FileVersion::FileVersion(Descriptor file, const struct stat& status, const std::string& path)
    : file_(std::move(file)), status_(status), sample_(SampleOf(file_, status.st_size)) {
  OutlastTick(status.st_ctim);
  if (!IsScarce(file_)) return;
  std::error_code error;
  path_ = std::filesystem::canonical(path, error);
  if (!error) file_ = {};
}

bool FileVersion::IsCurrent() const {
  const Descriptor reopened(file_ ? -1 : open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const Descriptor& file = file_ ? file_ : reopened;
  struct stat now {};
  if (fstat(file.number(), &now) != 0 || now.st_dev != status_.st_dev ||
      now.st_ino != status_.st_ino) {
    return !file_;  // The name has gone to another file, which leaves this one as it was.
  }
  if (now.st_size != status_.st_size || ToDuration(now.st_mtim) != ToDuration(status_.st_mtim))
    return false;
  // The last stamp also moves with a new name or mode. But `cp -p` can hide a write from the
  // others.
  return ToDuration(now.st_ctim) == ToDuration(status_.st_ctim) ||
         SampleOf(file, now.st_size) == sample_;
}

std::uint64_t FileVersion::Identity() const {
  return Hasher("file")
      .Number(status_.st_dev)
      .Number(status_.st_ino)
      .Number(status_.st_size)
      .Number(ToDuration(status_.st_ctim).count())
      .value();
}

}  // namespace tonnage
