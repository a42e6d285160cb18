#include "memory/ledger.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "tonnage/error.hpp"

namespace tonnage::runtime {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;
using ::testing::Pair;

Block Weights(std::uint64_t size) { return {MemoryType::kClMem, Purpose::kWeights, size}; }
Block Pinned(std::uint64_t size) { return {MemoryType::kUsmHost, Purpose::kIo, size}; }

Block RequestIo(std::uint64_t size) {
  Block block(MemoryType::kClMem, Purpose::kIo, size);
  block.for_request = true;
  return block;
}

void Allocate(Ledger& ledger, const AccountPtr& account, const Block& block) {
  Reservation reservation;
  ledger.Reserve(reservation, account, {block});
  ledger.Commit(reservation, block);
}

OverBudget Refusal(Ledger& ledger, const AccountPtr& account, const Block& block) {
  try {
    Allocate(ledger, account, block);
  } catch (const OverBudget& error) {
    return error;
  }
  ADD_FAILURE() << block.size() << " bytes were granted";
  return OverBudget("none");
}

class LedgerOfAGpu : public ::testing::Test {
 protected:
  Ledger ledger{"GPU", true};
};

TEST_F(LedgerOfAGpu, CountsByOwnerTypeAndPurpose) {
  const AccountPtr faces = ledger.Open("faces");
  const AccountPtr text = ledger.Open("text");
  Block arena(MemoryType::kClMem, Purpose::kActivations, 300);
  arena[Purpose::kWorkspace] = 20;
  Allocate(ledger, faces, Weights(1000));
  Allocate(ledger, faces, arena);
  Allocate(ledger, text, Pinned(4));

  const MemoryFigures figures = ledger.Figures(faces);
  EXPECT_THAT(figures.breakdown,
              ElementsAre(Pair("activations", 300), Pair("io", 0), Pair("state", 0),
                          Pair("weights", 1000), Pair("workspace", 20)));
  EXPECT_EQ(figures.current_bytes, 1320);
  EXPECT_THAT(ledger.Snapshot().device.statistics,
              ElementsAre(Pair("cl_mem", 1320), Pair("unknown", 0), Pair("usm_device", 0),
                          Pair("usm_host", 4), Pair("usm_shared", 0)));
}

TEST_F(LedgerOfAGpu, ThePeakIsOfTheTotalAndNotASumOfPeaks) {
  const AccountPtr first = ledger.Open("first");
  const AccountPtr second = ledger.Open("second");
  Allocate(ledger, first, Weights(700));
  ledger.Release(first, Weights(700));
  Allocate(ledger, second, Weights(500));
  EXPECT_EQ(ledger.Snapshot().device.peak_bytes, 700);

  ledger.ResetPeaks();
  EXPECT_EQ(ledger.Snapshot().device.peak_bytes, 500);
  EXPECT_EQ(ledger.Figures(first).peak_bytes, 700);
  ledger.ResetPeaks(first);
  EXPECT_EQ(ledger.Figures(first).peak_bytes, 0);
}

TEST_F(LedgerOfAGpu, ARepeatedNameGetsTheFirstFreeNumber) {
  const AccountPtr first = ledger.Open("net");
  const AccountPtr second = ledger.Open("net");
  EXPECT_EQ(ledger.Figures(ledger.Open("net")).name, "net#3");
  ledger.Close(second);
  EXPECT_EQ(ledger.Figures(ledger.Open("net")).name, "net#2");
  EXPECT_EQ(ledger.Figures(first).name, "net");
}

TEST_F(LedgerOfAGpu, AnOwnersBudgetIsMetToTheByte) {
  const AccountPtr account = ledger.Open("net", 1000);
  Allocate(ledger, account, Weights(600));
  const OverBudget error = Refusal(ledger, account, Weights(401));
  EXPECT_EQ(error.budget_key, "MEMORY_BUDGET");
  EXPECT_EQ(error.needed_bytes, 1001);
  EXPECT_EQ(error.available_bytes, 1000);
  Allocate(ledger, account, Weights(400));
  EXPECT_EQ(ledger.Figures(account).current_bytes, 1000);
}

TEST_F(LedgerOfAGpu, TheDevicesBudgetNamesWhoHoldsTheRest) {
  ledger.SetBudget(1000);
  ledger.Open("holds nothing");
  Allocate(ledger, ledger.Open("faces"), Weights(600));
  Allocate(ledger, ledger.application(), Weights(100));
  const OverBudget error = Refusal(ledger, ledger.Open("text"), Weights(301));
  EXPECT_EQ(error.budget_key, "DEVICE_MEMORY_BUDGET");
  EXPECT_EQ(error.needed_bytes, 301);
  EXPECT_EQ(error.available_bytes, 300);
  EXPECT_THAT(error.holders, ElementsAre(Pair("(application)", 100), Pair("faces", 600)));

  EXPECT_THROW(ledger.SetBudget(699), InvalidArgument);
  EXPECT_EQ(ledger.budget(), 1000);
}

TEST(Ledger, PinnedMemoryIsOutsideBudgetsOnlyBesideADiscreteGpu) {
  Ledger discrete("GPU", true);
  const AccountPtr account = discrete.Open("net", 10);
  Allocate(discrete, account, Pinned(100));
  EXPECT_EQ(discrete.Figures(account).host_bytes, 100);
  EXPECT_EQ(discrete.Figures(account).device_bytes, 0);

  Ledger cpu("CPU", false);
  EXPECT_EQ(Refusal(cpu, cpu.Open("net", 10), Pinned(100)).needed_bytes, 100);
}

TEST_F(LedgerOfAGpu, AReservationHoldsRoomButShowsInNoFigure) {
  ledger.SetBudget(1000);
  const AccountPtr loading = ledger.Open("loading");
  const AccountPtr other = ledger.Open("other");
  {
    Reservation reservation;
    ledger.Reserve(reservation, loading, {Weights(300), Weights(500)});
    EXPECT_EQ(ledger.Snapshot().device.peak_bytes, 0);
    EXPECT_EQ(Refusal(ledger, other, Weights(201)).available_bytes, 200);
    ledger.Commit(reservation, Weights(300));
    EXPECT_THROW(ledger.Commit(reservation, Weights(501)), Exception);
  }
  EXPECT_EQ(ledger.claimed(), 300);
}

TEST_F(LedgerOfAGpu, AReservationIsAllOrNothing) {
  const AccountPtr account = ledger.Open("net", 1000);
  Reservation reservation;
  EXPECT_THROW(ledger.Reserve(reservation, account, {Weights(900), Weights(101)}), OverBudget);
  EXPECT_EQ(ledger.claimed(), 0);
}

TEST_F(LedgerOfAGpu, ABlockGrowsInRoomThatNobodyElseCanTake) {
  ledger.SetBudget(1000);
  const AccountPtr account = ledger.Open("net");
  Allocate(ledger, account, Weights(600));
  Reservation reservation;
  ledger.Reserve(reservation, account, {Weights(1000)}, {Weights(600)});
  ledger.Release(account, Weights(600), &reservation);
  EXPECT_EQ(Refusal(ledger, ledger.Open("other"), Weights(1)).available_bytes, 0);
  ledger.Commit(reservation, Weights(1000));
  EXPECT_EQ(ledger.Figures(account).peak_bytes, 1000);
}

TEST_F(LedgerOfAGpu, ALoadKeepsRoomForItsRequestsUntilItCloses) {
  ledger.SetBudget(1000);
  const AccountPtr account = ledger.Open("net");
  {
    Reservation load;
    ledger.ReserveLoad(load, account, {Weights(500)}, {RequestIo(200)});
    ledger.Commit(load, Weights(500));
  }
  Allocate(ledger, ledger.Open("other"), Weights(300));
  Allocate(ledger, account, RequestIo(200));
  EXPECT_EQ(Refusal(ledger, account, RequestIo(200)).needed_bytes, 900);

  ledger.Release(account, RequestIo(200));
  ledger.Release(account, Weights(500));
  EXPECT_EQ(ledger.claimed(), 500);
  ledger.Close(account);
  EXPECT_EQ(ledger.claimed(), 300);
}

TEST_F(LedgerOfAGpu, WhatOutlivesItsOwnerPassesToTheApplication) {
  const AccountPtr account = ledger.Open("net");
  Allocate(ledger, account, RequestIo(64));
  ledger.Close(account);
  EXPECT_THAT(ledger.Snapshot().owners, ElementsAre(Field(&MemoryFigures::name, "(application)")));
  EXPECT_EQ(ledger.claimed(), 64);

  ledger.Release(account, RequestIo(64));
  EXPECT_THAT(ledger.Snapshot().owners, IsEmpty());
  EXPECT_EQ(ledger.claimed(), 0);
}

TEST_F(LedgerOfAGpu, SharedWeightsCountOnceOnTheDeviceAndForEachBorrower) {
  const AccountPtr first = ledger.Open("first");
  const AccountPtr second = ledger.Open("second", 500);
  Allocate(ledger, ledger.shared_pool(), Weights(500));
  ledger.Borrow(first, Weights(500));
  ledger.Borrow(second, Weights(500));
  EXPECT_EQ(ledger.Snapshot().device.current_bytes, 500);
  EXPECT_EQ(ledger.Figures(first).current_bytes, 500);
  EXPECT_EQ(Refusal(ledger, second, Weights(1)).needed_bytes, 501);

  ledger.Return(second, Weights(500));
  EXPECT_EQ(ledger.Figures(second).current_bytes, 0);
}

TEST_F(LedgerOfAGpu, TheTimelineKeepsTheLatestEventsWithTheirTotals) {
  const AccountPtr account = ledger.Open("net");
  for (int i = 0; i < 5000; ++i) Allocate(ledger, account, Weights(2));
  ledger.Release(account, Weights(2));
  const std::vector<MemoryEvent> events = ledger.Timeline();
  EXPECT_EQ(events.size(), 4096);
  EXPECT_EQ(events.back().owner, "net");
  EXPECT_EQ(events.back().change, -2);
  EXPECT_EQ(events.back().total_bytes, 9998);
}

TEST(Ledger, TheGrandTotalHasATruePeakAcrossDevices) {
  GrandTotal total;
  Ledger gpu("GPU", true, &total);
  Ledger cpu("CPU", false, &total);
  Allocate(gpu, gpu.application(), Weights(400));
  Allocate(cpu, cpu.application(), Weights(100));
  gpu.Release(gpu.application(), Weights(400));
  Allocate(cpu, cpu.application(), Weights(200));
  EXPECT_EQ(total.Figures().current_bytes, 300);
  EXPECT_EQ(total.Figures().peak_bytes, 500);
}

TEST_F(LedgerOfAGpu, OfRacingThreadsAsManySucceedAsFit) {
  ledger.SetBudget(1005);
  std::atomic<int> granted = 0;
  const auto take_some = [&] {
    const AccountPtr account = ledger.Open("net");
    for (int i = 0; i < 50; ++i) {
      try {
        Allocate(ledger, account, Weights(10));
        ++granted;
      } catch (const OverBudget&) {
        return;
      }
    }
  };
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) thread = std::jthread(take_some);
  threads.clear();
  EXPECT_EQ(granted, 100);
  EXPECT_EQ(ledger.Snapshot().device.peak_bytes, 1000);
}

}  // namespace
}  // namespace tonnage::runtime
