// Random stages, played on a model of the arena in which each byte remembers whose it is.

#include "plan/parking.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "memory/offset_planner.hpp"

namespace tonnage::plugin {
namespace {

/// Step i writes buffer i, and reads up to three earlier ones. It addresses the last byte of each.
struct RandomStage {
  explicit RandomStage(unsigned seed) {
    constexpr int kSteps = 40;
    std::mt19937 random(seed);
    std::vector<runtime::Lifetime> lifetimes;
    for (int step = 0; step < kSteps; ++step) {
      lifetimes.push_back({step, step + 1, 1 + random() % 30});
      std::vector<int>& used = operands.emplace_back(1, step);
      for (unsigned reads = step ? random() % 4 : 0; reads > 0; --reads) {
        const int buffer = static_cast<int>(random() % step);
        lifetimes[buffer].upper = step + 1;
        if (!std::ranges::count(used, buffer)) used.push_back(buffer);
      }
    }
    const runtime::Packing packing = runtime::PackBuffers(lifetimes, {.effort = 0});
    stage.arena_blocks = {packing.size};
    for (int i = 0; i < kSteps; ++i) {
      stage.buffers.push_back({"", false, Address{Space::kArena, 0, packing.offsets[i]},
                               lifetimes[i].size, i, static_cast<int>(lifetimes[i].upper) - 1});
    }
    for (const std::vector<int>& used : operands) {
      Launch launch;
      std::uint64_t bytes = 0;
      for (const int buffer : used) {
        const std::uint64_t last = packing.offsets[buffer] + lifetimes[buffer].size - 1;
        launch.arguments.emplace_back(Address{Space::kArena, 0, last});
        bytes += lifetimes[buffer].size;
      }
      launch.fallback = std::make_shared<const Launch>(launch);
      stage.steps.push_back({std::move(launch)});
      largest_step = std::max(largest_step, bytes);
    }
  }

  /// Whether every step finds its operands whole, with the arena's blocks of these sizes.
  bool Plays(const Parking& parking, const ArenaBlocks& blocks) const {
    std::vector<std::vector<int>> arena;
    for (const std::uint64_t size : blocks) arena.emplace_back(size, -1);
    std::vector<int> host(parking.host_bytes);
    auto move = parking.moves.begin();
    for (std::size_t step = 0; step < operands.size(); ++step) {
      for (; move != parking.moves.end() && move->step == step; ++move) {
        for (std::uint64_t i = 0; i < move->size; ++i) {
          int& there = arena.at(move->in_arena.index).at(move->in_arena.offset + i);
          int& here = host.at(move->host_offset + i);
          (move->to_host ? here : there) = move->to_host ? there : here;
        }
      }
      const auto& launch = std::get<Launch>(stage.steps[step].action);
      for (std::size_t i = 0; i < operands[step].size(); ++i) {
        const int buffer = operands[step][i];
        const auto last = std::get<Address>(launch.arguments[i]);
        if (std::get<Address>(launch.fallback->arguments[i]).offset != last.offset) return false;
        for (std::uint64_t back = 0; back < stage.buffers[buffer].size; ++back) {
          int& byte = arena.at(last.index).at(last.offset - back);
          if (i == 0) byte = buffer;
          if (byte != buffer) return false;
        }
      }
    }
    return true;
  }

  Stage stage;
  std::vector<std::vector<int>> operands;  // by step, the output first
  std::uint64_t largest_step = 0;
};

TEST(Parking, AnyArenaThatHoldsEachStepRunsTheStage) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const RandomStage packed(seed);
    const std::uint64_t least = packed.largest_step;
    const std::uint64_t between = (least + packed.stage.arena_blocks[0]) / 2;
    for (const ArenaBlocks& blocks : {ArenaBlocks{least}, {between}, {20, least}}) {
      RandomStage random = packed;
      const std::optional<Parking> parking = FitArena(random.stage, blocks);
      ASSERT_TRUE(parking) << seed;
      EXPECT_TRUE(Within(random.stage.arena_blocks, blocks)) << seed;
      EXPECT_TRUE(random.Plays(parking.value(), blocks)) << seed;
    }
  }
}

TEST(Parking, NothingMovesInAnArenaThatIsLargeEnough) {
  RandomStage random(1);
  EXPECT_TRUE(FitArena(random.stage, {random.stage.arena_blocks[0]}).value().moves.empty());
}

TEST(Parking, AStepThatDoesNotFitLeavesTheStageAsItWas) {
  RandomStage random(1);
  const ArenaBlocks packed = random.stage.arena_blocks;
  EXPECT_FALSE(FitArena(random.stage, {random.largest_step - 1}));
  EXPECT_TRUE(random.Plays({}, packed));
}

}  // namespace
}  // namespace tonnage::plugin
