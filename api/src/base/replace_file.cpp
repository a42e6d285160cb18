// A file is written as a draft, which then takes the target's name. Where the target must stay the
// same file, the finished draft is copied into it instead.

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <atomic>
#include <filesystem>
#include <optional>
#include <ostream>
#include <system_error>
#include <thread>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "tonnage/error.hpp"
#include "tonnage/interruption.hpp"
#include "tonnage/process.hpp"

namespace tonnage {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Writer = std::function<void(std::ostream&)>;

constexpr int kMostLinks = 40;
constexpr auto kPatienceWithPipe = 10s;
constexpr std::size_t kLongestStem = 200;
constexpr std::string_view kDraftSuffix = ".partial";
constexpr const char* kAccessList = "system.posix_acl_access";

void Require(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

/// An unbuffered stream into a descriptor, which throws the system's reason for a failure.
class Sink final : public std::streambuf {
 public:
  static void Fill(const Descriptor& file, const Writer& write) {
    Sink sink(file);
    std::ostream stream(&sink);
    stream.exceptions(std::ios::badbit);
    write(stream);
  }

 private:
  explicit Sink(const Descriptor& file) : file_(file) {}

  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    for (std::streamsize done = 0; done < count;) {
      InterruptionScope::Poll();
      const auto written = ::write(file_.number(), bytes + done, count - done);
      Require(written >= 0 || errno == EAGAIN || errno == EINTR);
      if (written >= 0) {
        done += written;
      } else {
        pollfd room{file_.number(), POLLOUT};
        poll(&room, 1, InterruptionScope::kPeriod.count());
      }
    }
    return count;
  }

  int_type overflow(int_type character) override {
    const char byte = traits_type::to_char_type(character);
    if (character != traits_type::eof()) xsputn(&byte, 1);
    return traits_type::not_eof(character);
  }

  const Descriptor& file_;
};

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Where the symbolic links lead, though nothing need be there. Nothing if they lead to an open
/// descriptor, as /dev/stdout does, which a new file under its name would not reach.
std::optional<fs::path> FollowLinks(fs::path path) {
  std::error_code ignored;
  for (int links = 0; fs::is_symlink(path, ignored); ++links) {
    struct statfs system {};
    if (statfs(FolderOf(path).c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
      return {};
    if (links == kMostLinks) throw std::system_error(ELOOP, std::generic_category());
    path = FolderOf(path) / fs::read_symlink(path);
  }
  return path;
}

/// Opening a pipe that nobody reads would wait for ever.
Descriptor OpenStream(const std::string& path) {
  const auto deadline = std::chrono::steady_clock::now() + kPatienceWithPipe;
  while (true) {
    Descriptor file(open(path.c_str(), O_WRONLY | O_TRUNC | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (file) return file;
    const int reason = errno;
    if (reason != ENXIO || !fs::is_fifo(path))
      throw std::system_error(reason, std::generic_category());
    if (std::chrono::steady_clock::now() > deadline)
      throw std::system_error(EPIPE, std::generic_category());
    InterruptionScope::Poll();
    std::this_thread::sleep_for(10ms);
  }
}

/// The new contents of `target`. It has no name until it is whole, where the file system allows
/// that, and is locked while its writer lives, so that a later one can clear away a dead one's.
class Draft {
 public:
  Draft(const fs::path& target, mode_t mode)
      : folder_(FolderOf(target)), stem_(target.filename().string().substr(0, kLongestStem) + ".") {
    RemoveAbandoned();
    if (access("/proc/self/fd", X_OK) == 0)
      file_ = Descriptor(open(folder_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
    if (!file_) {
      TakeName([&](const char* name) {
        file_ = Descriptor(open(name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode));
        return static_cast<bool>(file_);
      });
    }
    flock(file_.number(), LOCK_EX | LOCK_NB);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!name_.empty()) unlink(name_.c_str());
  }

  const Descriptor& file() const { return file_; }

  /// Takes the owner and the permissions of the file at `path`, and says whether it could.
  bool Resemble(const fs::path& path, const struct stat& status) const {
    if (fchown(file_.number(), status.st_uid, status.st_gid) != 0) return false;
    std::string list(XATTR_SIZE_MAX, '\0');
    const auto size = getxattr(path.c_str(), kAccessList, list.data(), list.size());
    if (size < 0) fremovexattr(file_.number(), kAccessList);  // The folder may have given it one.
    return (size < 0 || fsetxattr(file_.number(), kAccessList, list.data(), size, 0) == 0) &&
           fchmod(file_.number(), status.st_mode & ALLPERMS) == 0;
  }

  bool MoveTo(const fs::path& target) {
    if (name_.empty()) {
      const std::string own = fmt::format("/proc/self/fd/{}", file_.number());
      TakeName([&](const char* name) {
        return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      });
    }
    if (std::rename(name_.c_str(), target.c_str()) != 0) return false;
    name_.clear();
    return true;
  }

  void CopyInto(const fs::path& target) const {
    const Descriptor to(open(target.c_str(), O_WRONLY | O_CLOEXEC));
    Require(static_cast<bool>(to));
    const off_t size = lseek(file_.number(), 0, SEEK_END);
    // With the room taken first, a full disk leaves the old contents whole.
    Require(size == 0 || fallocate(to.number(), FALLOC_FL_KEEP_SIZE, 0, size) == 0 ||
            errno == EOPNOTSUPP);
    std::string piece(1 << 20, '\0');
    for (off_t done = 0; done < size;) {
      const auto got = pread(file_.number(), piece.data(), piece.size(), done);
      Require(got > 0 && to.WriteAll({piece.data(), static_cast<std::size_t>(got)}));
      done += got;
    }
    Require(ftruncate(to.number(), size) == 0);
  }

 private:
  template <class Create>
  void TakeName(const Create& create) {
    static std::atomic<int> drafts = 0;
    while (name_.empty()) {
      const fs::path name =
          folder_ / fmt::format("{}{}-{}{}", stem_, getpid(), ++drafts, kDraftSuffix);
      const bool created = create(name.c_str());
      Require(created || errno == EEXIST);
      if (created) name_ = name;
    }
  }

  bool IsDraftName(std::string_view name) const {
    if (!name.starts_with(stem_)) return false;
    name.remove_prefix(stem_.size());
    if (!name.ends_with(kDraftSuffix)) return false;
    name.remove_suffix(kDraftSuffix.size());
    const auto dash = name.find('-');
    return dash != name.npos && ParseInt(name.substr(0, dash)) && ParseInt(name.substr(dash + 1));
  }

  void RemoveAbandoned() const {
    std::error_code error;
    for (fs::directory_iterator entry(folder_, error), end; !error && entry != end;
         entry.increment(error)) {
      const fs::path& path = entry->path();
      if (!IsDraftName(path.filename().native())) continue;
      const Descriptor other(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
      if (other && flock(other.number(), LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
    }
  }

  const fs::path folder_;
  const std::string stem_;
  Descriptor file_;
  fs::path name_;
};

void Create(const fs::path& target, const Writer& write) {
  Draft draft(target, DEFFILEMODE);
  Sink::Fill(draft.file(), write);
  Require(draft.MoveTo(target));
}

// A new file is best, since networks that have the old one mapped go on with it.
void Overwrite(const fs::path& target, const struct stat& status, const Writer& write) {
  const bool can_draft_beside =
      faccessat(AT_FDCWD, FolderOf(target).c_str(), W_OK, AT_EACCESS) == 0;
  Draft draft(can_draft_beside ? target : fs::temp_directory_path() / target.filename(),
              S_IRUSR | S_IWUSR);
  Sink::Fill(draft.file(), write);
  if (can_draft_beside && status.st_nlink == 1 && draft.Resemble(target, status)) {
    Require(fdatasync(draft.file().number()) == 0 || errno == EINVAL);
    if (draft.MoveTo(target)) return;  // It fails for a file that is itself a mount.
  }
  draft.CopyInto(target);
}

}  // namespace

void ReplaceFile(const std::string& path, const Writer& write) try {
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  const std::optional<fs::path> target = FollowLinks(path);
  if (!target || (exists && !S_ISREG(status.st_mode))) return Sink::Fill(OpenStream(path), write);
  exists ? Overwrite(*target, status, write) : Create(*target, write);
} catch (const std::system_error& failure) {
  const int reason = failure.code().value();
  InvalidArgument error(fmt::format("Cannot write '{}': {}. {}", path, failure.code().message(),
                                    reason == ENOSPC || reason == EDQUOT ? "Free some space"
                                    : reason == EPIPE ? "Start the program that reads it"
                                                      : "Check the path"));
  error.path = path;
  throw std::move(error);
}

}  // namespace tonnage
