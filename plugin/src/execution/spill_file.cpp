#include "execution/spill_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "tonnage/error.hpp"
#include "tonnage/memory.hpp"

namespace tonnage::plugin {
namespace {

std::byte* MapIn(const std::string& folder, std::uint64_t size) {
  std::string path = folder + "/tonnage-weights-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  if (file < 0) return nullptr;
  unlink(path.c_str());
  // Taking the space now keeps a full disk from killing the process at a later write.
  void* data = posix_fallocate(file, 0, static_cast<off_t>(size)) == 0
                   ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                   : MAP_FAILED;
  close(file);
  return data == MAP_FAILED ? nullptr : static_cast<std::byte*>(data);
}

}  // namespace

SpillFile::SpillFile(const std::string& folder, std::uint64_t size) : size_(size) {
  const char* temporary = std::getenv("TMPDIR");
  for (const char* candidate : {folder.c_str(), temporary, "/var/tmp", "/tmp"}) {
    if (!data_ && candidate && *candidate) data_ = MapIn(candidate, size);
  }
  if (data_) return;
  throw OutOfMemory(
      fmt::format("Weights or tensors that wait on the host need a temporary file of {}, and no "
                  "folder has room for it. Point CACHE_DIR or TMPDIR at a disk that does",
                  FormatBytes(size)));
}

SpillFile::~SpillFile() { munmap(data_, size_); }

}  // namespace tonnage::plugin
