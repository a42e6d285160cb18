#include "memory/granularity.hpp"

#include <gtest/gtest.h>

#include "memory/ledger.hpp"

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

// Fifty networks with these buffers, weights of 8 MiB and a queue raised NVML's by 526 MiB.
TEST(Granularity, SmallBuffersFillThePageOfALargerOne) {
  const Granularity nvidia = Granularity::Of({.compute_capability = 90});
  SharedPages pages(nvidia);
  std::uint64_t sum = 0;
  for (const std::uint64_t size : {1207808, 512, 602112, 4096}) {
    pages.Add(size, 1);
    sum += nvidia.Committed(size);
  }
  EXPECT_EQ(sum - pages.Saving(), 2 * kMiB);

  const std::uint64_t saving = pages.Saving();
  pages.Add(602112, 1);  // The page has no room for a second.
  EXPECT_EQ(pages.Saving(), saving);
  pages.Add(1207808, -1);
  EXPECT_EQ(pages.Saving(), 0);
}

TEST(Granularity, TheLedgerSharesPagesInAnyOrderAndAfterTheirOwnerHasGone) {
  const Block large(MemoryType::kClMem, Purpose::kActivations, 1200 * kKiB);
  const Block small(MemoryType::kClMem, Purpose::kIo, 600 * kKiB);
  for (const auto& blocks : {std::vector{large, small}, std::vector{small, large}}) {
    Ledger ledger("GPU", true, nullptr, Granularity::Of({.compute_capability = 90}));
    const auto committed = [&] { return ledger.Snapshot().device.committed_bytes; };
    const AccountPtr account = ledger.Open("network");
    for (const Block& block : blocks) {
      Reservation reservation;
      ledger.Reserve(reservation, account, {block});
      ledger.Commit(reservation, block);
    }
    EXPECT_EQ(ledger.Figures(account).committed_bytes, 2 * kMiB);
    ledger.Close(account);
    EXPECT_EQ(committed(), 2 * kMiB);
    ledger.Release(account, large);
    ledger.ResetPeaks();
    EXPECT_EQ(committed(), 2 * kMiB / 3);
    ledger.Release(account, small);
    ledger.ResetPeaks();
    EXPECT_EQ(committed(), 0);
  }
}

TEST(Granularity, OtherDriversTakeWholePages) {
  const Granularity other = Granularity::Of({});
  EXPECT_EQ(other.Committed(128), 4096);
  EXPECT_EQ(other.Committed(4096), 4096);
  EXPECT_EQ(other.Committed(4224), 8192);
}

}  // namespace
}  // namespace tonnage::runtime
