// Files that change while they are mapped, and files that are replaced.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/descriptor.hpp"
#include "base/mapped_file.hpp"
#include "tonnage/error.hpp"
#include "tonnage/process.hpp"

namespace tonnage {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using ::testing::UnorderedElementsAre;

constexpr std::size_t kSize = 1 << 20;

class WithFile : public ::testing::Test {
 protected:
  WithFile() {
    EXPECT_NE(mkdtemp(folder.data()), nullptr);
    path = folder + "/file";
    Write(path, old_contents);
  }
  ~WithFile() override { fs::remove_all(folder); }

  static void Write(const std::string& to, const std::string& text) { std::ofstream(to) << text; }
  static std::string Contents(const std::string& of) {
    return (std::ostringstream() << std::ifstream(of).rdbuf()).str();
  }
  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder))
      names.push_back(entry.path().filename());
    return names;
  }

  std::string folder = ::testing::TempDir() + "tonnage-test-XXXXXX";
  std::string path;
  const std::string old_contents = std::string(kSize, '1');
};

class Mapped : public WithFile {
 protected:
  static std::string Copy(const MappedFile& file) {
    std::string copy;
    file.Read([&] { copy = file.bytes(); });
    return copy;
  }
  void ExpectRefused(const MappedFile& file) const {
    EXPECT_THAT([&] { Copy(file); },
                ThrowsMessage<Exception>(AllOf(HasSubstr(path), HasSubstr("overwritten"))));
  }
};

TEST_F(Mapped, AnyNewVersionIsRefusedEvenAtOnce) {
  for (const std::size_t size : {kSize, 2 * kSize, kSize / 2, std::size_t{0}}) {
    Write(path, old_contents);
    const MappedFile file = MappedFile::Open(path, "model");
    Write(path, std::string(size, '2'));
    ExpectRefused(file);
  }
}

TEST_F(Mapped, OneByteWrittenInPlaceIsRefused) {
  const MappedFile file = MappedFile::Open(path, "model");
  std::fstream(path).seekp(5000) << '2';
  ExpectRefused(file);
}

TEST_F(Mapped, AVersionWithTheOldSizeAndTimeIsRefused) {
  const auto time = fs::last_write_time(path);
  const MappedFile file = MappedFile::Open(path, "model");
  Write(path, std::string(kSize, '2'));
  fs::last_write_time(path, time);
  ExpectRefused(file);
}

TEST_F(Mapped, NewNamesAndPermissionsAreNoNewVersion) {
  const MappedFile file = MappedFile::Open(path, "model");
  fs::permissions(path, fs::perms::owner_read);
  fs::create_hard_link(path, folder + "/link");
  fs::remove(folder + "/link");
  EXPECT_TRUE(Copy(file) == old_contents);
  Write(folder + "/next", "2");
  fs::rename(folder + "/next", path);
  EXPECT_TRUE(Copy(file) == old_contents);
}

TEST_F(Mapped, AWriteUnderAnotherNameIsSeen) {
  const MappedFile file = MappedFile::Open(path, "model");
  fs::rename(path, folder + "/moved");
  Write(folder + "/moved", "2");
  ExpectRefused(file);
}

TEST_F(Mapped, ShorteningDuringAReadIsAnErrorOnEveryThread) {
  const MappedFile file = MappedFile::Open(path, "model");
  const auto read = [&] {
    file.Read([&] {
      fs::resize_file(path, 0);
      std::thread([&] { ExpectRefused(file); }).join();
      throw InvalidModel(std::string(file.bytes().substr(kSize - 4)));
    });
  };
  EXPECT_THAT(read, ThrowsMessage<Exception>(HasSubstr("overwritten")));
}

TEST_F(Mapped, TheApplicationKeepsItsOwnBusErrors) {
  const auto fault_elsewhere = [&] {
    std::signal(SIGBUS, [](int) { _exit(7); });
    const MappedFile file = MappedFile::Open(path, "model");
    Copy(file);
    struct sigaction between {};
    sigaction(SIGBUS, nullptr, &between);
    if (between.sa_flags & SA_SIGINFO) _exit(1);
    const Descriptor own(open(path.c_str(), O_RDONLY));
    const auto* pages = static_cast<volatile char*>(
        mmap(nullptr, 2 * kSize, PROT_READ, MAP_PRIVATE, own.number(), 0));
    file.Read([&] { _exit(pages[2 * kSize - 1]); });
  };
  EXPECT_EXIT(fault_elsewhere(), ::testing::ExitedWithCode(7), "");
}

TEST_F(Mapped, MoreFilesThanDescriptorsAreStillWatched) {
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{64, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  std::vector<MappedFile> files;
  EXPECT_NO_THROW(while (files.size() < 200) files.push_back(MappedFile::Open(path, "model")));
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_TRUE(Copy(files.back()) == old_contents);
  Write(path, "2");
  ExpectRefused(files.back());
}

class Replacing : public WithFile {
 protected:
  static void Replace(const std::string& target, const std::string& text = "new") {
    ReplaceFile(target, [&](std::ostream& out) { out << text; });
  }
  struct stat Status() const {
    struct stat status {};
    stat(path.c_str(), &status);
    return status;
  }
};

TEST_F(Replacing, KeepsTheModeAndTheOwnerAndSparesAMapping) {
  const MappedFile mapped = MappedFile::Open(path, "model");
  const uid_t owner = geteuid() == 0 ? 1234 : geteuid();
  ASSERT_EQ(chown(path.c_str(), owner, -1), 0);
  for (const mode_t mode : {0600, 0664, 0444}) {
    chmod(path.c_str(), mode);
    Replace(path);
    EXPECT_EQ(Status().st_mode & ALLPERMS, mode);
    EXPECT_EQ(Status().st_uid, owner);
  }
  EXPECT_EQ(Contents(path), "new");
  mapped.Read([&] { EXPECT_TRUE(mapped.bytes() == old_contents); });
}

TEST_F(Replacing, ANewFileFollowsTheUmask) {
  fs::remove(path);
  const mode_t before = umask(027);
  Replace(path);
  umask(before);
  EXPECT_EQ(Status().st_mode & ALLPERMS, 0640);
  Replace(folder + "/" + std::string(255, 'n'));
}

TEST_F(Replacing, WritesThroughLinks) {
  fs::create_symlink("file", folder + "/near");
  fs::create_symlink(folder + "/near", folder + "/far");
  fs::create_symlink("absent", folder + "/dangling");
  fs::create_hard_link(path, folder + "/twin");
  Replace(folder + "/far");
  Replace(folder + "/dangling", "made");
  for (const char* name : {"/near", "/far", "/dangling"})
    EXPECT_TRUE(fs::is_symlink(folder + name));
  EXPECT_EQ(Contents(path), "new");
  EXPECT_EQ(Contents(folder + "/twin"), "new");
  EXPECT_EQ(Contents(folder + "/absent"), "made");
  fs::create_symlink("loop", folder + "/loop");
  EXPECT_THROW(Replace(folder + "/loop"), InvalidArgument);
}

TEST_F(Replacing, WritesIntoAPipeAndAnOpenDescriptor) {
  const std::string pipe = folder + "/pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  std::string received;
  std::thread reader([&] { received = Contents(pipe); });
  Replace(pipe, old_contents);
  reader.join();
  EXPECT_TRUE(received == old_contents && fs::is_fifo(pipe));

  const ino_t before = Status().st_ino;
  const Descriptor redirected(open(path.c_str(), O_WRONLY));
  Replace("/dev/fd/" + std::to_string(redirected.number()));
  EXPECT_EQ(Contents(path), "new");
  EXPECT_EQ(Status().st_ino, before);
}

TEST_F(Replacing, AFailureLeavesTheOldFileAndNothingElse) {
  const auto give_up = [](std::ostream& out) {
    out << "half";
    throw Unsupported("no more");
  };
  EXPECT_THROW(ReplaceFile(path, give_up), Unsupported);
  EXPECT_THROW(ReplaceFile(folder + "/other", give_up), Unsupported);
  fs::create_hard_link(path, folder + "/twin");
  EXPECT_THROW(ReplaceFile(path, give_up), Unsupported);
  EXPECT_THAT([&] { Replace("/dev/full"); }, ThrowsMessage<InvalidArgument>(HasSubstr("No space")));
  EXPECT_THAT([&] { Replace(folder); }, ThrowsMessage<InvalidArgument>(HasSubstr(folder)));
  EXPECT_THROW(Replace(folder + "/absent/file"), InvalidArgument);
  EXPECT_TRUE(Contents(path) == old_contents);
  EXPECT_THAT(Names(), UnorderedElementsAre("file", "twin"));
}

TEST_F(Replacing, KilledWritersLeaveNothingToPileUp) {
  const auto die = [&] {
    ReplaceFile(path, [](std::ostream& out) { out << "half", raise(SIGKILL); });
  };
  for (int i = 0; i < 3; ++i) EXPECT_EXIT(die(), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_LE(Names().size(), 2);
  EXPECT_TRUE(Contents(path) == old_contents);
  Write(path + ".123-1.partial", "of a file system that has no nameless files");
  Write(path + ".notes.partial", "the user's");
  Replace(path);
  EXPECT_THAT(Names(), UnorderedElementsAre("file", "file.notes.partial"));
}

}  // namespace
}  // namespace tonnage
