// What ADAPT chooses, at load and for an input that comes later, and what a refusal advises.

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::IsEmpty;
using ::testing::Not;

Config Within(std::uint64_t budget, Config config = {}) {
  config["MEMORY_BUDGET"] = std::to_string(budget);
  return config;
}

Config Adapted(std::uint64_t budget, Config config = {}) {
  config["OVER_BUDGET"] = "ADAPT";
  return Within(budget, config);
}

class Adapt : public OnDevice {
 protected:
  /// What the rows of an input add to a network of `unbounded`.
  std::uint64_t BytesFor(std::int64_t rows) const {
    const Config at = {{"DATA_SHAPE", "[" + std::to_string(rows) + ",128]"}};
    return Estimate(unbounded.Read(), at).device_bytes - unbounded.WeightBytes();
  }

  /// Runs so many rows through `unbounded`. The host is slow, so it computes only the last.
  void Check(InferRequest request, std::int64_t rows) const {
    const Floats x = Noise(rows * 128, rows);
    const Floats y = Infer(request, BlobOf({rows, 128}, x));
    EXPECT_LT(Error({y.end() - 128, y.end()}, unbounded.Expected({x.end() - 128, x.end()})), 1e-4);
  }

  const Dense deep = {.layers = 24};
  const Dense unbounded = {.rows = "?", .layers = 24};
};

TEST_F(Adapt, ItLeavesRoomThatWouldBuyLittleSpeed) {
  const Dense tall = {.rows = "400000"};
  const std::uint64_t whole = Estimate(tall.Read()).device_bytes;
  const MemoryEstimate estimate = Estimate(tall.Read(), Adapted(whole - 4096));
  EXPECT_TRUE(estimate.fits);
  EXPECT_LT(estimate.device_bytes, whole / 4);
  EXPECT_GT(estimate.plan.partition_rows, 100);
}

TEST_F(Adapt, ItUsesRoomThatBuysSpeed) {
  constexpr std::uint64_t kWeights = std::uint64_t{2} << 30;
  const MemoryEstimate estimate =
      Estimate(SparseWeights(NewFolder(), kWeights), Adapted(kWeights * 9 / 10));
  EXPECT_TRUE(estimate.fits);
  EXPECT_LT(estimate.plan.streamed_weight_bytes, kWeights / 2);
}

TEST_F(Adapt, WeightsThatAreSharedAlreadyCostTheDeviceNothing) {
  const Config sharing = {{"SHARE_WEIGHTS", "YES"}};
  const std::uint64_t bytes = Estimate(deep.Read(), sharing).device_bytes;
  const std::uint64_t rest = bytes - deep.WeightBytes();
  const auto first = Load(deep.Read(), sharing);
  SetDeviceBudget(bytes + rest - 1024);
  EXPECT_FALSE(Estimate(deep.Read(), sharing).fits);

  SetDeviceBudget(bytes + rest);
  const MemoryEstimate estimate = Estimate(deep.Read(), sharing);
  EXPECT_TRUE(estimate.fits);
  EXPECT_EQ(estimate.device_bytes, bytes);
  EXPECT_EQ(estimate.already_shared_bytes, deep.WeightBytes());
  EXPECT_EQ(estimate.limit, "DEVICE_MEMORY_BUDGET");
  EXPECT_EQ(estimate.needed_bytes, rest);
  EXPECT_EQ(estimate.headroom_bytes, 0);
  EXPECT_FALSE(Estimate(Dense{.layers = 24, .seed = 2}.Read(), sharing).fits);
  EXPECT_FALSE(Estimate(deep.Read(), Within(bytes - 1024, sharing)).fits);

  const auto second = Load(deep.Read(), {{"SHARE_WEIGHTS", "YES"}, {"OVER_BUDGET", "ADAPT"}});
  EXPECT_THAT(second.GetMemoryPlan().adaptations, IsEmpty());
  ExpectCorrect(deep, second);
}

TEST_F(Adapt, ItStreamsOnlyWeightsThatAreNotSharedAlready) {
  const auto first = Load(deep.Read(), {{"SHARE_WEIGHTS", "YES"}});
  const Dense deeper = {.layers = 48};  // It begins with the same layers.
  SetDeviceBudget(Estimate(deep.Read()).device_bytes + deep.WeightBytes() / 4);
  const auto second = Load(deeper.Read(), {{"SHARE_WEIGHTS", "YES"}, {"OVER_BUDGET", "ADAPT"}});
  EXPECT_GT(second.GetMemoryPlan().streamed_weight_bytes, 0);
  EXPECT_LE(second.GetMemoryPlan().streamed_weight_bytes, deep.WeightBytes());
  ExpectCorrect(deeper, second);
}

TEST_F(Adapt, AnInputThatFitsOnlyWithWeightsStreamedRuns) {
  const std::uint64_t budget = unbounded.WeightBytes() + BytesFor(8);
  for (const char* residency : {"ALWAYS", "ON_DEMAND"}) {
    const auto network = Load(unbounded.Read(), Adapted(budget, {{"RESIDENCY", residency}}));
    InferRequest request = network.CreateInferRequest();
    Check(request, 8);
    EXPECT_EQ(network.GetMemoryPlan().streamed_weight_bytes, 0);
    for (const std::int64_t rows : {100, 3, 400, 730}) Check(request, rows);
    EXPECT_THAT(network.GetMemoryPlan().adaptations, ElementsAre(HasSubstr("streamed")));
    EXPECT_LE(network.GetMemory().device_bytes, budget);

    const std::uint64_t streamed = network.GetMemoryPlan().streamed_weight_bytes;
    Check(request, 1000);
    EXPECT_GT(network.GetMemoryPlan().partitions, 1);
    EXPECT_LE(network.GetMemory().device_bytes, budget);
    EXPECT_EQ(network.GetMemoryPlan().streamed_weight_bytes, streamed);
    Check(request, 8);
  }
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Adapt, AnInputThatNeitherStreamingNorPartitionsMakeRoomForIsRefused) {
  const Dense mixing = {.rows = "?", .layers = 24, .mixes_rows = true};
  const auto network = Load(mixing.Read(), Adapted(mixing.WeightBytes() + BytesFor(8)));
  EXPECT_THAT(
      [&] {
        Infer(network, BlobOf({1000, 128}, Noise(1000 * 128, 1)));
      },
      ThrowsMessage<OverBudget>(AllOf(HasSubstr("streaming all of the weights"),
                                      HasSubstr("SoftMax layer"),
                                      Not(HasSubstr("with OVER_BUDGET")))));
  EXPECT_EQ(network.GetMemoryPlan().streamed_weight_bytes, 0);
}

TEST_F(Adapt, OtherThreadsGoOnWhileWeightsAreRearranged) {
  const Config config = Adapted(unbounded.WeightBytes() + 2 * BytesFor(8), {{"NUM_STREAMS", "2"}});
  const auto network = Load(unbounded.Read(), config);
  InThreads(4, [&](int thread) {
    InferRequest request = network.CreateInferRequest();
    for (const std::int64_t rows : {2, 8, 10 * thread + 1, 4, 40 * thread + 1, 8}) {
      Check(request, rows);
      EXPECT_EQ(network.GetMemoryPlan().streams, 2);
    }
  });
  EXPECT_GT(network.GetMemoryPlan().streamed_weight_bytes, 0);
}

TEST_F(Adapt, AShapeThatFitsAloneRunsThoughAnotherStreamHasGrown) {
  const auto network = Load(unbounded.Read(),
                            Within(unbounded.WeightBytes() + BytesFor(64), {{"NUM_STREAMS", "2"}}));
  std::vector requests = {network.CreateInferRequest(), network.CreateInferRequest()};
  {
    const Gate gate("clEnqueueNDRangeKernel");
    for (InferRequest& request : requests) {
      request.SetInput(0, BlobOf({30, 128}, Noise(30 * 128, 1)));
      request.StartAsync();
    }
    gate.AwaitArrivals(2);
  }
  for (InferRequest& request : requests) request.Wait();
  Check(requests[0], 64);
}

TEST_F(Adapt, AnInferenceIsToldOfItOnlyWhereItWouldHelp) {
  const auto network = Load(unbounded.Read(), Within(unbounded.WeightBytes() + BytesFor(8)));
  EXPECT_THAT([&] { Check(network.CreateInferRequest(), 100); },
              ThrowsMessage<OverBudget>(HasSubstr("OVER_BUDGET=ADAPT")));
  EXPECT_THAT(
      [&] { Check(network.CreateInferRequest(), 1000); },
      ThrowsMessage<OverBudget>(AllOf(HasSubstr("smaller input"), Not(HasSubstr("ADAPT")))));
}

TEST_F(Adapt, AdviceIsGivenOnlyWhereItWouldHelp) {
  const auto advice = [&](const Dense& model, const Config& config) {
    const MemoryEstimate estimate = Estimate(model.Read(), config);
    EXPECT_EQ(estimate.fits, estimate.advice.empty());
    return estimate.advice;
  };
  const std::uint64_t two = Estimate(deep.Read(), {{"NUM_STREAMS", "2"}}).device_bytes;
  EXPECT_THAT(advice(deep, Within(two)), IsEmpty());
  EXPECT_THAT(advice(deep, Within(two, {{"NUM_STREAMS", "4"}})), Contains("Use NUM_STREAMS=2"));
  EXPECT_THAT(advice(deep, Within(deep.WeightBytes() * 2 / 3, {{"NUM_STREAMS", "4"}})),
              ElementsAre(HasSubstr("Raise MEMORY_BUDGET"), HasSubstr("f16"), HasSubstr("ADAPT")));
  EXPECT_THAT(advice(deep, Within(1000)), ElementsAre(HasSubstr("Raise MEMORY_BUDGET")));
  EXPECT_THAT(advice({.rows = "4000"}, Within(1 << 20)), Contains("Use a smaller batch"));
  EXPECT_THAT(advice({.rows = "1..4000"}, Within(1 << 20)),
              ElementsAre(HasSubstr("Raise"), HasSubstr("Lower the bounds"), HasSubstr("ADAPT")));
}

TEST_F(Adapt, ItSaysWhyItCouldDoNoMore) {
  const auto refusal = [&](const Dense& model) -> std::string {
    EXPECT_THAT(Estimate(model.Read(), Adapted(1000)).advice, Each(Not(HasSubstr("Load with"))));
    try {
      Load(model.Read(), Adapted(1000));
    } catch (const OverBudget& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_THAT(refusal({.rows = "600"}), HasSubstr("a row at a time"));
  EXPECT_THAT(refusal({.rows = "1"}), HasSubstr("only one row"));
  EXPECT_THAT(refusal({.rows = "1..600"}), HasSubstr("a row at a time"));
  EXPECT_THAT(refusal({.rows = "?"}), HasSubstr("'x' has a dynamic shape"));
  EXPECT_THAT(refusal({.rows = "600", .mixes_rows = true}), HasSubstr("SoftMax layer"));
  EXPECT_THAT(refusal({}), HasSubstr("64.0 KiB of weights"));
}

TEST_F(Adapt, CommittedBytesAreAsEstimatedAndGoWithTheNetwork) {
  for (const Config& config : {Config{{"NUM_STREAMS", "2"}}, Config{{"SHARE_WEIGHTS", "YES"}},
                               Adapted(deep.WeightBytes() / 2)}) {
    ResetPeaks();
    EXPECT_EQ(Device().committed_bytes, 0);
    const MemoryEstimate estimate = Estimate(Convolutional(), config);
    const auto network = Load(Convolutional(), config);
    const auto requests = RunAllRequests(network);
    EXPECT_GT(estimate.committed_bytes, estimate.device_bytes);
    EXPECT_EQ(network.GetMemory().committed_bytes, estimate.committed_bytes);
    EXPECT_EQ(Device().committed_bytes, estimate.committed_bytes);
  }
}

}  // namespace
}  // namespace tonnage::test
