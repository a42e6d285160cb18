#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/hash.hpp"
#include "tonnage/error.hpp"

namespace tonnage {
namespace {

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit Descriptor(const std::string& path)
      : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const { return number_; }

 private:
  int number_;
};

[[noreturn]] void Refuse(const std::string& path, const std::string& message) {
  InvalidModel error(message);
  error.path = path;
  throw std::move(error);
}

std::string LastError() { return std::generic_category().message(errno); }

std::uint64_t IdentityOf(const struct stat& status) {
  return Hasher("file")
      .Number(status.st_dev)
      .Number(status.st_ino)
      .Number(status.st_size)
      .Number(status.st_ctim.tv_sec)
      .Number(status.st_ctim.tv_nsec)
      .value();
}

}  // namespace

MappedFile MappedFile::Open(const std::string& path, std::string_view role) {
  const Descriptor descriptor(path);
  struct stat status {};
  if (descriptor.number() < 0 || fstat(descriptor.number(), &status) != 0) {
    Refuse(path, fmt::format("Cannot open the {} file '{}': {}. Check the path", role, path,
                             LastError()));
  }
  if (!S_ISREG(status.st_mode)) {
    Refuse(path, fmt::format("'{}' is {}: give the path of the {} file", path,
                             S_ISDIR(status.st_mode) ? "a folder" : "not a regular file", role));
  }
  MappedFile file;
  file.name_ = path;
  file.identity_ = IdentityOf(status);
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return file;

  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor.number(), 0);
  if (address == MAP_FAILED) {
    const auto message = fmt::format("Cannot map the {} file '{}': {}", role, path, LastError());
    if (errno == ENOMEM) throw OutOfMemory(message + ". Raise the address-space limit (ulimit -v)");
    Refuse(path, message + ". Copy it to a local disk");
  }
  file.owner_ = std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); });
  file.bytes_ = {static_cast<const char*>(address), size};
  return file;
}

MappedFile MappedFile::FromMemory(std::string contents, std::string name) {
  const auto owner = std::make_shared<const std::string>(std::move(contents));
  MappedFile file;
  file.name_ = std::move(name);
  file.bytes_ = *owner;
  file.owner_ = owner;
  file.identity_ = Hasher("memory").Bytes(owner->data(), owner->size()).value();
  return file;
}

}  // namespace tonnage
