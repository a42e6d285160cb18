#include "memory/offset_planner.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

namespace tonnage::runtime {
namespace {

/// Replays the packing in time order and checks it, with none of the planner's own code.
void ExpectSound(const std::vector<Lifetime>& buffers, const Packing& packing) {
  ASSERT_EQ(packing.offsets.size(), buffers.size());
  std::multimap<std::pair<std::int64_t, bool>, std::size_t> events;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].size == 0 || buffers[i].lower == buffers[i].upper) continue;
    events.insert({{buffers[i].lower, true}, i});
    events.insert({{buffers[i].upper, false}, i});
  }
  std::map<std::uint64_t, std::uint64_t> begin_by_end;
  std::uint64_t live = 0;
  std::uint64_t most_live = 0;
  std::uint64_t top = 0;
  for (const auto& [event, i] : events) {
    const std::uint64_t begin = packing.offsets[i];
    const std::uint64_t end = begin + buffers[i].size;
    if (!event.second) {
      begin_by_end.erase(end);
      live -= buffers[i].size;
      continue;
    }
    const auto above = begin_by_end.upper_bound(begin);
    ASSERT_TRUE(above == begin_by_end.end() || above->second >= end) << "buffer " << i;
    begin_by_end[end] = begin;
    live += buffers[i].size;
    most_live = std::max(most_live, live);
    top = std::max(top, end);
  }
  EXPECT_EQ(packing.lower_bound, most_live);
  EXPECT_EQ(packing.size, top);
}

std::vector<Lifetime> RandomBuffers(unsigned seed, int count, int longest_life) {
  std::mt19937 random(seed);
  std::vector<Lifetime> buffers;
  buffers.reserve(count);
  for (int i = 0; i < count; ++i) {
    const std::int64_t lower = random() % count;
    const std::int64_t life = 1 + random() % longest_life;
    buffers.push_back({lower, lower + life, 64 * (1 + random() % 100)});
  }
  return buffers;
}

/// Cuts a rectangle of time by bytes into pieces, so a packing with no waste is known to exist.
std::vector<Lifetime> CutRectangle(unsigned seed, std::uint64_t capacity, std::size_t pieces) {
  std::mt19937 random(seed);
  std::vector<Lifetime> buffers = {{0, 1000, capacity}};
  while (buffers.size() < pieces) {
    Lifetime& piece = buffers[random() % buffers.size()];
    Lifetime rest = piece;
    if (piece.upper - piece.lower < 20 || piece.size < 20) continue;
    if (random() % 2 == 0) {
      piece.upper = rest.lower = piece.lower + 1 + random() % (piece.upper - piece.lower - 1);
    } else {
      piece.size = 1 + random() % (piece.size - 1);
      rest.size -= piece.size;
    }
    buffers.push_back(rest);
  }
  return buffers;
}

TEST(OffsetPlanner, PacksNothing) { EXPECT_EQ(PackBuffers({}).size, 0); }

TEST(OffsetPlanner, ReusesBytesAtTheStepWhereALifetimeEnds) {
  const std::vector<Lifetime> buffers = {{0, 2, 100}, {2, 4, 100}, {-5, 0, 100}};
  EXPECT_EQ(PackBuffers(buffers).size, 100);
}

TEST(OffsetPlanner, GivesEmptyBuffersNoRoom) {
  const std::vector<Lifetime> buffers = {{0, 9, 0}, {3, 3, 500}, {0, 9, 64}};
  const Packing packing = PackBuffers(buffers);
  EXPECT_EQ(packing.size, 64);
  ExpectSound(buffers, packing);
}

TEST(OffsetPlanner, HandlesSizesBeyond32Bits) {
  constexpr std::uint64_t kTiB = std::uint64_t{1} << 40;
  const std::vector<Lifetime> buffers = {{0, 2, kTiB}, {1, 3, 2 * kTiB}, {2, 4, 3 * kTiB}};
  const Packing packing = PackBuffers(buffers);
  EXPECT_EQ(packing.size, 5 * kTiB);
  ExpectSound(buffers, packing);
}

TEST(OffsetPlanner, RandomProblemsAreSoundAlignedAndRepeatable) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const auto buffers = RandomBuffers(seed, 5 + 2 * seed, 1 + seed % 20);
    const PackingOptions options{.effort = seed % 4};
    const Packing packing = PackBuffers(buffers, options);
    ExpectSound(buffers, packing);
    for (const std::uint64_t offset : packing.offsets) EXPECT_EQ(offset % 64, 0);
    EXPECT_EQ(PackBuffers(buffers, options).offsets, packing.offsets);
  }
}

TEST(OffsetPlanner, SearchFindsPerfectPackingsThatGreedyMisses) {
  constexpr std::uint64_t kCapacity = 1 << 20;
  int missed_by_greedy = 0;
  for (unsigned seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    const auto buffers = CutRectangle(seed, kCapacity, 40);
    missed_by_greedy += PackBuffers(buffers, {.effort = 0}).size > kCapacity;
    const Packing packing = PackBuffers(buffers, {.effort = 200});
    ExpectSound(buffers, packing);
    EXPECT_EQ(packing.size, kCapacity);
  }
  EXPECT_GT(missed_by_greedy, 0);
}

TEST(OffsetPlanner, StopsWhenGoodEnoughHoweverMuchEffortIsLeft) {
  const auto buffers = RandomBuffers(1, 1000, 200);
  const Packing greedy = PackBuffers(buffers, {.effort = 0});
  ASSERT_GT(greedy.size, greedy.lower_bound);
  EXPECT_EQ(PackBuffers(buffers, {.good_enough = greedy.size, .effort = UINT64_MAX}).size,
            greedy.size);
}

TEST(OffsetPlanner, PacksAHundredThousandBuffersFewOrManyOfThemLiveAtOnce) {
  for (const int longest_life : {8, 100'000}) {
    const auto buffers = RandomBuffers(2, 100'000, longest_life);
    const Packing packing = PackBuffers(buffers);
    ExpectSound(buffers, packing);
    EXPECT_LT(packing.size, 1.1 * packing.lower_bound);
  }
}

}  // namespace
}  // namespace tonnage::runtime
