#include "base/copy.hpp"

#include <gmock/gmock.h>

#include <cstring>
#include <numeric>
#include <thread>
#include <vector>

namespace tonnage {
namespace {

std::vector<std::uint32_t> Counting(std::uint32_t first) {
  std::vector<std::uint32_t> values(800'000);
  std::iota(values.begin(), values.end(), first);
  return values;
}

std::byte* At(std::vector<std::uint32_t>& values, std::size_t offset) {
  return reinterpret_cast<std::byte*>(values.data()) + offset;
}

TEST(CopyBytes, EqualsMemmoveAtAnyAlignmentAndOverlap) {
  auto source = Counting(1 << 30);
  for (const std::size_t bytes : {0, 5, 1 << 20, (2 << 20) + 1, 3'000'001}) {
    for (const std::size_t shift : {0, 1, 63}) {
      auto actual = Counting(0);
      auto expected = actual;
      CopyBytes(At(actual, shift), At(source, 7), bytes);
      std::memmove(At(expected, shift), At(source, 7), bytes);
      CopyBytes(At(actual, shift), At(actual, 30), bytes);
      std::memmove(At(expected, shift), At(expected, 30), bytes);
      EXPECT_TRUE(actual == expected) << bytes << " bytes at " << shift;
    }
  }
}

TEST(CopyBytes, ServesSeveralThreadsAtOnce) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::uint32_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([thread] {
      const auto source = Counting(thread << 24);
      for (int round = 0; round < 10; ++round) {
        std::vector<std::uint32_t> copy(source.size());
        CopyBytes(copy.data(), source.data(), source.size() * sizeof source[0]);
        EXPECT_TRUE(copy == source);
      }
    });
  }
}

}  // namespace
}  // namespace tonnage
