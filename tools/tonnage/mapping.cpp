#include "mapping.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "files.hpp"
#include "tonnage/error.hpp"
#include "tonnage/memory.hpp"

namespace tonnage::cli {
namespace {

constexpr off_t kSmallestMapped = 1 << 20;

/// Any thread may be the one that touches a page that its file no longer has.
void EndOnLostPages() {
  struct sigaction action {};
  action.sa_handler = [](int) {
    constexpr std::string_view kMessage =
        "tonnage: a file was cut short or became unreadable while it was in use. Run again.\n";
    constexpr int kBadInput = 2;
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(kBadInput);
  };
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace

std::shared_ptr<Mapping> Mapping::OfFile(const std::string& path) {
  // Opening a pipe would take it from whoever reads it next.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return nullptr;
  const std::shared_ptr<Mapping> mapping(new Mapping(open(path.c_str(), O_RDONLY | O_CLOEXEC)));
  struct stat status {};
  const bool is_mapped = fstat(mapping->descriptor_, &status) == 0 &&
                         status.st_size >= kSmallestMapped &&
                         mapping->Map(status.st_size, MAP_PRIVATE | MAP_NORESERVE);
  return is_mapped ? mapping : nullptr;
}

std::shared_ptr<Mapping> Mapping::Create(const std::string& folder, std::size_t size) {
  const std::shared_ptr<Mapping> mapping(
      new Mapping(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, DEFFILEMODE)));
  if (mapping->descriptor_ < 0) return nullptr;
  // Taking the space now keeps a full disk from ending a long run.
  if (const int error = posix_fallocate(mapping->descriptor_, 0, static_cast<off_t>(size))) {
    throw InvalidArgument(fmt::format("cannot write {} to '{}': {}.", FormatBytes(size), folder,
                                      std::strerror(error)));
  }
  return mapping->Map(size, MAP_SHARED) ? mapping : nullptr;
}

bool Mapping::Map(std::size_t size, int flags) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, descriptor_, 0);
  if (start == MAP_FAILED) return false;
  bytes_ = {static_cast<char*>(start), size};
  EndOnLostPages();
  return true;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  if (descriptor_ >= 0) close(descriptor_);
}

void Mapping::SaveAs(const std::string& path) const {
  // A file that is there already keeps its owner, its permissions and its links, by a copy.
  const std::string own = fmt::format("/proc/self/fd/{}", descriptor_);
  if (linkat(AT_FDCWD, own.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) != 0)
    WriteFile(path, {{bytes_.data(), bytes_.size()}});
}

}  // namespace tonnage::cli
