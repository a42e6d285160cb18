#include "memory/granularity.hpp"

#include <gtest/gtest.h>

namespace tonnage::runtime {
namespace {

constexpr std::uint64_t kKiB = 1 << 10;
constexpr std::uint64_t kMiB = 1 << 20;

// The figures are the rises of NVML's on an H100 with driver 580.
TEST(Granularity, NvidiaTakesPagesOfTwoMebibytesAndPoolsSmallBuffers) {
  const struct {
    std::uint64_t size, count, mebibytes;
  } measured[] = {{100 * kKiB, 100, 10}, {300 * kKiB, 48, 16},     {512 * kKiB, 24, 12},
                  {513 * kKiB, 24, 16},  {700 * kKiB, 24, 24},     {kMiB, 16, 16},
                  {kMiB + 128, 16, 32},  {2 * kMiB + 128, 12, 48}, {7 * kMiB, 8, 64},
                  {1025 * kMiB, 2, 2052}};
  const Granularity nvidia = Granularity::Of({.compute_capability = 90});
  for (const auto& [size, count, mebibytes] : measured)
    EXPECT_NEAR(count * nvidia.Committed(size), mebibytes * kMiB, count) << size;
  EXPECT_EQ(16 * nvidia.queue_bytes, 8 * kMiB);
  EXPECT_EQ(nvidia.Committed(0), 0);
}

TEST(Granularity, OtherDriversTakeWholePages) {
  const Granularity other = Granularity::Of({});
  EXPECT_EQ(other.Committed(128), 4096);
  EXPECT_EQ(other.Committed(4096), 4096);
  EXPECT_EQ(other.Committed(4224), 8192);
}

}  // namespace
}  // namespace tonnage::runtime
