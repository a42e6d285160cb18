#include "base/interruption.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "tonnage/error.hpp"

namespace tonnage {
namespace {

using namespace std::chrono_literals;

TEST(Interruption, AShortCallIsNeverAsked) {
  int questions = 0;
  const InterruptionScope scope([&] { return ++questions; });
  InterruptionScope::Poll();
  EXPECT_EQ(questions, 0);
}

TEST(Interruption, EndsAWaitOfItsOwnThreadAndStaysInterrupted) {
  std::mutex mutex;
  std::condition_variable changed;
  std::unique_lock lock(mutex);
  {
    int questions = 0;
    const InterruptionScope scope([&] {
      EXPECT_FALSE(lock.owns_lock());
      return ++questions == 2;
    });
    EXPECT_THROW(WaitInterruptibly(changed, lock, [] { return false; }), InferCancelled);
    EXPECT_TRUE(lock.owns_lock());
    EXPECT_THROW(InterruptionScope::Poll(), InferCancelled);
    std::thread([] { EXPECT_NO_THROW(InterruptionScope::Poll()); }).join();
    EXPECT_EQ(questions, 2);
  }
  const auto soon = std::chrono::steady_clock::now() + 1ms;
  EXPECT_FALSE(WaitInterruptibly(
      changed, lock, [] { return false; }, soon));
  EXPECT_TRUE(WaitInterruptibly(
      changed, lock, [] { return true; }, soon));
}

}  // namespace
}  // namespace tonnage
