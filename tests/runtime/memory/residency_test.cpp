// The policy alone, on a device that is a counter.

#include "memory/residency.hpp"

#include <gmock/gmock.h>

#include <deque>
#include <future>
#include <latch>
#include <random>

#include "tonnage/error.hpp"

namespace tonnage::runtime {
namespace {

using namespace std::chrono_literals;
using Rank = Residency::Rank;

class Policy : public ::testing::Test {
 protected:
  struct Guest {
    Guest(Policy& test, char name, int bytes, Rank rank,
          std::optional<Residency::Clock::duration> timeout)
        : size(bytes), tenant(test.residency, rank, timeout, [this, &test, name] {
            EXPECT_EQ(running, 0);
            const std::lock_guard lock(test.mutex);
            if (held) test.departed += name;
            test.free += held.exchange(0);
          }) {}

    const int size;
    std::atomic<int> held = 0;
    std::atomic<int> running = 0;
    Residency::Tenant tenant;
  };

  Guest& Add(char name, int bytes, Rank rank = Rank::kMedium,
             std::optional<Residency::Clock::duration> timeout = {}) {
    return guests.emplace_back(*this, name, bytes, rank, timeout);
  }

  void Take(int bytes) {
    for (Residency::Search search(residency);;) {
      std::unique_lock lock(mutex);
      if (bytes <= free) return void(free -= bytes);
      lock.unlock();
      if (!search.MakeRoom()) throw OutOfMemory("no room");
    }
  }

  void Give(int bytes) {
    const std::lock_guard lock(mutex);
    free += bytes;
  }

  /// Brings a guest in, and runs `work` on it.
  void Use(
      Guest& guest, const std::function<void()>& work = [] {}) {
    residency.Run(&guest.tenant, [&](Residency::Turn& turn) {
      if (!guest.held) Take(guest.size);
      guest.held = guest.size;
      turn.Pass();
      ++guest.running;
      const std::shared_ptr<void> ends(nullptr, [&](void*) { --guest.running; });
      work();
    });
  }

  /// Keeps a guest running on another thread, from now until `stop` is counted down.
  std::jthread Occupy(Guest& guest, std::latch& stop) {
    auto started = std::make_shared<std::latch>(1);
    std::jthread thread([&, started] {
      Use(guest, [&] {
        started->count_down();
        stop.wait();
      });
    });
    started->wait();
    return thread;
  }

  std::string Departed() {
    const std::lock_guard lock(mutex);
    return departed;
  }

  Residency residency;
  std::mutex mutex;
  int free = 10;
  std::string departed;
  std::deque<Guest> guests;
};

TEST_F(Policy, TheLowestRankLeavesFirstThenTheLeastRecentlyUsed) {
  Guest& first = Add('a', 2);
  Use(Add('h', 2, Rank::kHigh));
  Use(first);
  Use(Add('b', 2));
  Use(Add('l', 2, Rank::kLow));
  Use(Add('s', 2, Rank::kSpare));
  Use(first);
  Take(3);
  EXPECT_EQ(Departed(), "sl");
  Take(7);
  EXPECT_EQ(Departed(), "slbah");
  EXPECT_THROW(Take(1), OutOfMemory);
}

TEST_F(Policy, WorkWaitsForARunningTenantAndNeverEvictsIt) {
  std::latch stop(1);
  const std::jthread running = Occupy(Add('a', 8, Rank::kLow), stop);
  Guest& other = Add('b', 8, Rank::kHigh);
  auto waiting = std::async(std::launch::async, [&] { Use(other); });
  EXPECT_EQ(waiting.wait_for(50ms), std::future_status::timeout);
  EXPECT_EQ(Departed(), "");
  stop.count_down();
  waiting.get();
  EXPECT_EQ(Departed(), "a");
}

TEST_F(Policy, AStreamOfSmallWorkDoesNotStarveLargeWork) {
  std::atomic<bool> served = false;
  std::latch all_running(3);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  // Left to themselves, these are next to never all idle at once.
  for (const char name : {'a', 'b', 'c'}) {
    threads.emplace_back([&, guest = &Add(name, 3)] {
      Use(*guest, [&] { all_running.arrive_and_wait(); });
      while (!served) Use(*guest, [] { std::this_thread::sleep_for(2ms); });
    });
  }
  all_running.wait();
  int tries = 0;
  residency.Run(nullptr, [&](Residency::Turn&) {
    ++tries;
    Take(10);
    Give(10);
  });
  served = true;
  EXPECT_LE(tries, 5);  // one, one for each that was running, and one alone
}

TEST_F(Policy, WorkThatCannotFitAloneFailsAndLetsOthersGoOn) {
  Guest& small = Add('s', 1);
  Use(small);
  EXPECT_THROW(Use(Add('x', 11)), OutOfMemory);
  Use(small);
  EXPECT_EQ(small.held, 1);
}

TEST_F(Policy, OtherFailuresAreNotRunAgain) {
  int runs = 0;
  const auto fail = [&] {
    ++runs;
    throw OutOfMemory("not the device's room");
  };
  EXPECT_THROW(Use(Add('a', 1), fail), OutOfMemory);
  EXPECT_EQ(runs, 1);
}

TEST_F(Policy, TwoThatBothNeedTheOthersRoomTakeTurns) {
  std::latch both_running(2);
  std::atomic<int> done = 0;
  const auto grow = [&](Guest* guest) {
    bool is_first = true;
    Use(*guest, [&] {
      if (std::exchange(is_first, false)) both_running.arrive_and_wait();
      Take(5);
      ++done;
      Give(5);
    });
  };
  {
    Guest& a = Add('a', 4);
    Guest& b = Add('b', 4);
    const std::jthread one(grow, &a);
    const std::jthread other(grow, &b);
  }
  EXPECT_EQ(done, 2);
}

TEST_F(Policy, EvictWaitsForRunningWork) {
  Guest& guest = Add('a', 3);
  std::latch stop(1);
  const std::jthread running = Occupy(guest, stop);
  auto eviction = std::async(std::launch::async, [&] { guest.tenant.Evict(); });
  EXPECT_EQ(eviction.wait_for(50ms), std::future_status::timeout);
  stop.count_down();
  eviction.get();
  EXPECT_EQ(Departed(), "a");
}

TEST_F(Policy, ATenantLeavesOnceItHasBeenIdleForItsTimeout) {
  Use(Add('n', 1));
  Use(Add('p', 1, Rank::kLow, 1h));
  Guest& brief = Add('b', 1, Rank::kHigh, 20ms);
  for (const std::string expected : {"b", "bb"}) {
    Residency::Clock::time_point ended;
    Use(brief, [&] {
      std::this_thread::sleep_for(40ms);
      EXPECT_EQ(brief.held, 1);
      ended = Residency::Clock::now();
    });
    for (int tries = 0; tries < 20'000 && Departed() != expected; ++tries)
      std::this_thread::sleep_for(1ms);
    EXPECT_EQ(Departed(), expected);
    EXPECT_GE(Residency::Clock::now() - ended, 20ms);
  }
}

TEST_F(Policy, ManyThreadsAllGetThroughWhateverTheyNeed) {
  constexpr int kThreads = 8;
  for (int i = 0; i < 5 * kThreads; ++i)
    Add('g', 1 + i % 7, static_cast<Rank>(1 + i % 3), i % 4 ? 1h : 0h);
  std::atomic<int> done = 0;
  const auto serve = [&](int thread) {
    std::minstd_rand random(thread + 1);
    for (int i = 0; i < 500; ++i) {
      Guest& guest = guests[random() % 5 * kThreads + thread];
      const int extra = static_cast<int>(random() % (11 - guest.size));
      Use(guest, [&] {
        Take(extra);
        std::this_thread::yield();
        Give(extra);
        ++done;
      });
      if (i % 16 == 0) guests[random() % guests.size()].tenant.Evict();
    }
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) threads.emplace_back(serve, thread);
  }
  EXPECT_EQ(done, kThreads * 500);
  for (Guest& guest : guests) guest.tenant.Evict();
  EXPECT_EQ(free, 10);
}

}  // namespace
}  // namespace tonnage::runtime
