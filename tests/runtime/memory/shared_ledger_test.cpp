// Each Process here has descriptors and locks of its own, so several can share one real process.

#include "memory/shared/shared_ledger.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <barrier>
#include <deque>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "memory/ledger.hpp"
#include "memory/shared/folder.hpp"
#include "tonnage/error.hpp"

namespace tonnage::runtime {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::ThrowsMessage;

Block Weights(std::uint64_t size) { return {MemoryType::kClMem, Purpose::kWeights, size}; }

struct Process {
  explicit Process(const std::string& key = "CPU") : shared(key, "CPU", false) {
    ledger.Share(shared);
    network = ledger.Open("faces", {}, "/models/faces.onnx");
  }

  void Take(std::uint64_t bytes) {
    Reservation reservation;
    ledger.Reserve(reservation, network, {Weights(bytes)});
    ledger.Commit(reservation, Weights(bytes));
  }
  bool TryTake(std::uint64_t bytes) try {
    Take(bytes);
    return true;
  } catch (const OverBudget&) {
    return false;
  }

  SharedLedger shared;
  Ledger ledger{"CPU", false};
  AccountPtr network;
};

class AcrossProcesses : public ::testing::Test {
 protected:
  AcrossProcesses() {
    EXPECT_NE(mkdtemp(root.data()), nullptr);
    setenv("TONNAGE_RUNTIME_DIR", root.c_str(), 1);
  }
  ~AcrossProcesses() override { fs::remove_all(root); }

  static AllProcessesSnapshot Look() { return SharedLedger("CPU", "CPU", false).Snapshot(); }

  std::string root = ::testing::TempDir() + "tonnage-test-XXXXXX";
};

TEST_F(AcrossProcesses, EveryChangeIsPublishedAtOnce) {
  Process process;
  EXPECT_TRUE(Look().processes.empty());
  process.Take(300);
  const AccountPtr second = process.ledger.Open(std::string(1000, 'n') + "\xff", 77);
  Reservation unused;
  process.ledger.Reserve(unused, second, {Weights(50)});

  const ProcessMemory seen = Look().processes.at(0);
  EXPECT_EQ(seen.pid, getpid());
  EXPECT_EQ(seen.claimed_bytes, 350);
  EXPECT_EQ(seen.device.current_bytes, 300);
  ASSERT_EQ(seen.owners.size(), 2);
  EXPECT_EQ(seen.owners[0].name, "faces");
  EXPECT_EQ(seen.owners[0].file, "/models/faces.onnx");
  EXPECT_EQ(seen.owners[0].by_purpose.at("weights").at("cl_mem"), 300);
  EXPECT_TRUE(seen.owners[1].name.ends_with("nn\\xff"));
  EXPECT_EQ(seen.owners[1].budget, 77);

  process.ledger.Close(process.network);
  EXPECT_EQ(Look().processes.at(0).owners.at(0).name, "(application)");
  process.ledger.Release(process.network, Weights(300));
  EXPECT_EQ(Look().claimed_bytes, 50);
  EXPECT_EQ(Look().processes.at(0).owners.size(), 1);
}

TEST_F(AcrossProcesses, TheSmallestLiveBudgetHoldsForAll) {
  Process loose;
  Process unaware;
  Process elsewhere("GPU");
  loose.ledger.SetSharedBudget(1000);
  loose.Take(300);
  {
    Process strict;
    strict.ledger.SetSharedBudget(500);
    EXPECT_EQ(Look().budget, 500);
    try {
      unaware.Take(201);
      ADD_FAILURE();
    } catch (const OverBudget& error) {
      EXPECT_EQ(error.budget_key, "ALL_PROCESSES_MEMORY_BUDGET");
      EXPECT_EQ(error.needed_bytes, 201);
      EXPECT_EQ(error.available_bytes, 200);
      EXPECT_THAT(error.holders,
                  ElementsAre(Pair("faces (pid " + std::to_string(getpid()) + ")", 300)));
      EXPECT_THAT(error.what(), HasSubstr("300 B, from /models/faces.onnx"));
    }
    EXPECT_EQ(Look().claimed_bytes, 300);
    unaware.Take(200);
    elsewhere.Take(5000);
  }
  EXPECT_FALSE(unaware.TryTake(501));
  EXPECT_TRUE(unaware.TryTake(500));
  EXPECT_THROW(loose.ledger.SetSharedBudget(299), InvalidArgument);
  loose.ledger.SetSharedBudget(300);
  EXPECT_FALSE(loose.TryTake(1));
  loose.ledger.SetSharedBudget({});
  EXPECT_TRUE(unaware.TryTake(5000));
}

TEST_F(AcrossProcesses, ASmallClaimIsNotRefusedForLargeOnesThatAre) {
  std::deque<Process> processes(8);
  processes[0].ledger.SetSharedBudget(400);
  for (int round = 0; round < 50; ++round) {
    std::barrier start(8);
    std::vector<char> won(8);
    std::vector<std::jthread> threads;
    threads.reserve(won.size());
    for (int i = 0; i < 8; ++i) {
      threads.emplace_back([&, i] {
        start.arrive_and_wait();
        won[i] = processes[i].TryTake(i < 6 ? 100 : 401);
      });
    }
    threads.clear();
    ASSERT_EQ(std::ranges::count(won, 1), 4);
    for (int i = 0; i < 6; ++i) {
      if (won[i]) processes[i].ledger.Release(processes[i].network, Weights(100));
    }
  }
}

TEST_F(AcrossProcesses, AStoppedProcessWithTheLockDelaysButDoesNotBlock) {
  Process process;
  process.ledger.SetSharedBudget(100);
  const Descriptor folder = shared::OpenFolder("CPU");
  ASSERT_EQ(flock(folder.number(), LOCK_EX), 0);
  EXPECT_TRUE(process.TryTake(100));
}

TEST_F(AcrossProcesses, WhatIsNoRecordIsLeftOut) {
  Process process;
  process.ledger.SetSharedBudget(100);
  const std::string folder = root + "/CPU/";
  mkfifo((folder + "pipe.ledger").c_str(), 0600);
  fs::create_directory(folder + "folder.ledger");
  fs::create_symlink("/dev/zero", folder + "link.ledger");
  std::vector<Descriptor> locks;
  std::mt19937 random(1);
  for (const std::size_t size : {0, 5, 128, 5000}) {
    const std::string path = folder + std::to_string(size) + ".ledger";
    std::string noise = "tonledgr";
    while (noise.size() < size) noise += static_cast<char>(random());
    std::ofstream(path) << noise.substr(0, size);
    flock(locks.emplace_back(open(path.c_str(), O_RDONLY)).number(), LOCK_EX);
  }
  fs::resize_file(folder + "5000.ledger", std::uint64_t{1} << 36);
  EXPECT_TRUE(process.TryTake(100));
  EXPECT_EQ(Look().processes.size(), 1);
  locks.clear();
  Look();
  EXPECT_FALSE(fs::exists(folder + "128.ledger"));
}

TEST_F(AcrossProcesses, AbsurdFiguresCannotWrapAndANewerVersionStillCounts) {
  Process process;
  process.ledger.SetSharedBudget(100);
  shared::OwnRecord liar;
  shared::OwnRecord newer;
  const Descriptor folder = shared::OpenFolder("CPU");
  liar.Create(folder);
  newer.Create(folder);
  shared::Line line{.number = 1};
  line.name.fill('\xff');
  newer.Write({.version = shared::kVersion + 1, .pid = 1, .claimed = 60});
  newer.Write(0, line);
  liar.Write({.pid = 2, .claimed = UINT64_MAX - 59});
  liar.Write(0, line);
  line.bytes[1][0] = UINT64_MAX;
  liar.Write(1, line);
  EXPECT_FALSE(process.TryTake(1));
  const AllProcessesSnapshot snapshot = Look();
  EXPECT_TRUE(snapshot.processes.at(0).owners.empty());
  ASSERT_EQ(snapshot.processes.at(1).owners.size(), 1);
  EXPECT_EQ(snapshot.processes[1].owners[0].name.size(), 4 * line.name.size());
  liar.Close();
  EXPECT_FALSE(process.TryTake(41));
  EXPECT_TRUE(process.TryTake(40));
}

TEST_F(AcrossProcesses, AFolderThatIsCleanedAwayComesBack) {
  Process first;
  first.ledger.SetSharedBudget(100);
  first.Take(60);
  fs::remove_all(root);
  first.Take(10);
  EXPECT_EQ(Look().processes.at(0).owners.at(0).current_bytes, 70);
  EXPECT_FALSE(Process().TryTake(31));
}

TEST_F(AcrossProcesses, AnUnusableFolderMattersOnlyToABudget) {
  fs::create_directory(root + "/target");
  fs::create_directory_symlink(root + "/target", root + "/CPU");
  Process process;
  EXPECT_TRUE(process.TryTake(100));
  EXPECT_THAT(
      [&] { process.ledger.SetSharedBudget(150); },
      ThrowsMessage<InvalidArgument>(AllOf(HasSubstr(root), HasSubstr("TONNAGE_RUNTIME_DIR"))));
  EXPECT_TRUE(process.TryTake(100));
  EXPECT_TRUE(fs::is_empty(root + "/target"));
}

TEST_F(AcrossProcesses, TheFolderIsTheFirstThatIsSetAndIsPrivate) {
  const auto is_private = [](const std::string& path) {
    return fs::status(path).permissions() == fs::perms::owner_all;
  };
  const auto in_turn = [&] {
    setenv("TONNAGE_RUNTIME_DIR", (root + "/a/b").c_str(), 1);
    setenv("XDG_RUNTIME_DIR", root.c_str(), 1);
    setenv("TMPDIR", root.c_str(), 1);
    const std::string temporary = root + "/tonnage-" + std::to_string(geteuid());
    umask(0);
    mkdir(temporary.c_str(), 0777);
    for (const auto& [variable, folder] :
         {std::pair("TONNAGE_RUNTIME_DIR", root + "/a/b"),
          std::pair("XDG_RUNTIME_DIR", root + "/tonnage"), std::pair("TMPDIR", temporary)}) {
      Process().Take(1);
      if (!is_private(folder) || !is_private(folder + "/CPU")) _exit(1);
      unsetenv(variable);
    }
    _exit(0);
  };
  EXPECT_EXIT(in_turn(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tonnage::runtime
