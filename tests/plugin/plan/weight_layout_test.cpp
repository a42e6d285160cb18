// Streamed weights of random stages, played on a window in which each place remembers whose it is.

#include "plan/weight_layout.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace tonnage::plugin {
namespace {

using Transfer = StreamingSchedule::Transfer;

/// Each step reads up to two new weights, and now and then an earlier one.
struct StreamedStage {
  explicit StreamedStage(unsigned seed) {
    constexpr int kSteps = 60;
    std::mt19937 random(seed);
    for (int step = 0; step < kSteps; ++step) {
      std::vector<int>& used = operands.emplace_back();
      if (!stage.weights.empty() && random() % 10 == 0)
        used.push_back(static_cast<int>(random() % stage.weights.size()));
      for (unsigned count = random() % 3; count > 0; --count) {
        const auto index = static_cast<int>(stage.weights.size());
        const auto size = static_cast<std::int64_t>(1 + random() % 4000);
        stage.weights.push_back(graph::Constant::FromBytes(
            {ElementType::u8, {size}},
            std::vector<std::byte>(size, static_cast<std::byte>(index))));
        keys.insert(stage.weights.back().Key());
        used.push_back(index);
      }
      Launch launch;
      for (const int weight : used) launch.arguments.emplace_back(Address{Space::kWeight, weight});
      stage.steps.push_back({std::move(launch)});
    }
  }

  StreamingSchedule Within(std::uint64_t window) const {
    return ScheduleStreaming(stage, {keys, window});
  }

  /// Whether every step finds its weights whole.
  bool Runs(const StreamingSchedule& schedule) const {
    std::vector<int> owners(schedule.window_bytes, -1);
    auto next = schedule.transfers.begin();
    for (int step = 0; step < std::ssize(operands); ++step) {
      for (; next != schedule.transfers.end() && next->send_step <= step; ++next) {
        if (next->offset % kAlignment || next->offset + SizeOf(next->weight) > owners.size())
          return false;
        std::fill_n(&owners[next->offset], SizeOf(next->weight), next->weight);
      }
      for (const int weight : operands[step]) {
        if (static_cast<std::uint64_t>(std::ranges::count(owners, weight)) != SizeOf(weight))
          return false;
      }
    }
    return true;
  }

  std::uint64_t SizeOf(int weight) const { return stage.weights[weight].type().Bytes(); }

  Stage stage;
  std::vector<std::vector<int>> operands;
  std::unordered_set<std::uint64_t> keys;
};

TEST(StreamingSchedule, NoWeightIsOverwrittenBeforeItsLastUse) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    const StreamedStage random(seed);
    const std::uint64_t least = random.Within(0).window_bytes;
    for (const std::uint64_t window : {least / 2, least, least * 3 / 2, least * 4, least * 100}) {
      const StreamingSchedule schedule = random.Within(window);
      EXPECT_TRUE(random.Runs(schedule)) << "seed " << seed << " in " << window;
      EXPECT_LE(schedule.window_bytes, std::max(window, least));
    }
  }
}

TEST(StreamingSchedule, WithRoomWeightsLeaveEarlyAndInFewBatches) {
  const StreamedStage random(1);
  const StreamingSchedule tight = random.Within(0), roomy = random.Within(tight.window_bytes * 4);
  const auto is_early = [](const Transfer& sent) { return sent.send_step < sent.use_step; };
  const auto batches = [](const StreamingSchedule& schedule) {
    return std::ranges::count_if(schedule.transfers, &Transfer::starts_batch);
  };
  EXPECT_EQ(std::ranges::count_if(tight.transfers, is_early), 0);
  EXPECT_GT(std::ranges::count_if(roomy.transfers, is_early), roomy.transfers.size() * 9 / 10);
  EXPECT_LT(batches(roomy), batches(tight) / 2);
}

}  // namespace
}  // namespace tonnage::plugin
