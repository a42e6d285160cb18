// Tiles beside the rest of the runtime. tests/execution/test_tiles.py has their values and shapes.

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

using ::testing::Contains;

constexpr std::uint64_t kBudget = 400 << 10;

Config Adapted(Config config = {}, std::uint64_t budget = kBudget) {
  config["OVER_BUDGET"] = "ADAPT";
  config["MEMORY_BUDGET"] = std::to_string(budget);
  return config;
}

Blob::Ptr Picture(const Shape& shape) {
  return BlobOf(shape, Noise(ElementCount(shape), shape[2]));
}

class Tiles : public OnDevice {
 protected:
  Floats Whole(const Blob::Ptr& x, bool normalises = false) {
    return Infer(Load(Hourglass("?,8,?,?", normalises)), x);
  }

  const CNNNetwork model = Hourglass("1,8,96,120");
  const Blob::Ptr image = Picture({1, 8, 96, 120});
};

TEST_F(Tiles, TheyRunAsEstimatedBesideEverySetting) {
  for (const bool normalises : {false, true}) {
    const Floats expected = Whole(image, normalises);
    const CNNNetwork each = Hourglass("1,8,96,120", normalises);
    for (const Config& config :
         {Adapted(), Adapted({{"RESIDENCY", "ON_DEMAND"}}), Adapted({{"PERF_COUNT", "YES"}}),
          Adapted({{"NUM_STREAMS", "2"}, {"SHARE_WEIGHTS", "YES"}})}) {
      ResetPeaks();
      const MemoryEstimate estimate = Estimate(each, config);
      const auto network = Load(each, config);
      InThreads(2, [&](int) { EXPECT_LT(Error(Infer(network, image), expected), 1e-6); });
      EXPECT_GT(network.GetMemoryPlan().tiles, 4);
      EXPECT_EQ(network.GetMemory().device_bytes, estimate.device_bytes);
      EXPECT_EQ(network.GetMemory().committed_bytes, estimate.committed_bytes);
      ExpectLedgerAgreesWithOpenCl();
    }
  }
}

TEST_F(Tiles, WeightsAreStreamedWhereTheyTakeTheRoom) {
  const Blob::Ptr small = Picture({1, 8, 24, 32});
  const std::uint64_t weights = Estimate(model).breakdown.at("weights");
  const auto network = Load(Hourglass("1,8,24,32"), Adapted({}, weights));
  EXPECT_GT(network.GetMemoryPlan().tiles, 1);
  EXPECT_GT(network.GetMemoryPlan().streamed_weight_bytes, 0);
  EXPECT_LT(Error(Infer(network, small), Whole(small)), 1e-6);
}

TEST_F(Tiles, DeviceBlobsAreReadAndWrittenInBoxes) {
  const Floats expected = Whole(image);
  InferRequest request = Load(model, Adapted()).CreateInferRequest();
  const Blob::Ptr on_device = core.CreateDeviceBlob(device, ElementType::f32, image->shape());
  on_device->CopyFrom(image->data());
  request.SetOutput(0, core.CreateDeviceBlob(device, ElementType::f32, {1, 16, 96, 120}));
  EXPECT_LT(Error(Infer(request, on_device), expected), 1e-6);
}

TEST_F(Tiles, AnOutputMayLieWhereItsInputDoes) {
  const Blob::Ptr output = Blob::Create(ElementType::f32, {1, 16, 96, 120});
  image->CopyTo(output->data());
  InferRequest request = Load(model, Adapted()).CreateInferRequest();
  request.SetOutput(0, output);
  const Blob::Ptr input = Blob::Wrap(ElementType::f32, image->shape(), output->data());
  EXPECT_LT(Error(Infer(request, input), Whole(image)), 1e-6);
}

TEST_F(Tiles, ProgressCountsThemAndMayCancel) {
  const auto network = Load(model, Adapted());
  const std::uint64_t tiles = network.GetMemoryPlan().tiles;
  InferRequest request = network.CreateInferRequest();
  std::vector<std::uint64_t> seen;
  request.SetProgressCallback([&](std::uint64_t done, std::uint64_t total) {
    EXPECT_EQ(total, tiles);
    seen.push_back(done);
    if (seen.size() == 3) request.Cancel();
  });
  EXPECT_THROW(Infer(request, image), InferCancelled);
  EXPECT_THAT(seen, ElementsAre(0, 1, 2));
  EXPECT_EQ(opencl_watch::Count().busy_queues, 0);
  EXPECT_LT(Error(Infer(request, image), Whole(image)), 1e-6);
  EXPECT_EQ(seen.size(), 3 + 1 + tiles);
  EXPECT_EQ(seen.back(), tiles);
}

TEST_F(Tiles, ATensorPastTheLargestAllocationIsTiled) {
  const Config config = {{"MAX_ALLOCATION", "128KiB"}, {"OVER_BUDGET", "ADAPT"}};
  const Floats expected = Whole(image);
  for (const CNNNetwork& each : {model, Hourglass("1,8,?,?")}) {
    const auto network = Load(each, config);
    EXPECT_LT(Error(Infer(network, image), expected), 1e-6);
    EXPECT_GT(network.GetMemoryPlan().tiles, 1);
  }
}

TEST_F(Tiles, ShapesWithNoBoundAreCutWhenTheyCome) {
  for (const char* residency : {"ALWAYS", "ON_DEMAND"}) {
    const auto network = Load(Hourglass("?,8,?,?"), Adapted({{"RESIDENCY", residency}}));
    InferRequest request = network.CreateInferRequest();
    const auto plan_after = [&](const Shape& shape) {
      const Blob::Ptr x = Picture(shape);
      EXPECT_LT(Error(Infer(request, x), Whole(x)), 1e-6);
      EXPECT_LE(network.GetMemory().device_bytes, kBudget);
      return network.GetMemoryPlan();
    };
    EXPECT_EQ(plan_after({1, 8, 16, 16}).tiles, 1);
    const MemoryPlan rows = plan_after({61, 8, 16, 16});
    EXPECT_GT(rows.partition_rows, 1);
    EXPECT_EQ(rows.tiles, rows.partitions);
    EXPECT_THAT(plan_after({1, 8, 96, 120}).adaptations, Contains(HasSubstr("tiles")));
    EXPECT_EQ(plan_after({2, 8, 50, 300}).partitions, 2);
    plan_after({1, 8, 30, 30});
    plan_after({1, 8, 96, 120});
  }
}

TEST_F(Tiles, EveryShapeWithinTheBoundsRunsInWhatWasEstimated) {
  const CNNNetwork bounded = Hourglass("1..3,8,2..96,2..200");
  const MemoryEstimate estimate = Estimate(bounded, Adapted());
  EXPECT_TRUE(estimate.fits && estimate.exact);
  const auto network = Load(bounded, Adapted());
  InferRequest request = network.CreateInferRequest();
  for (const Shape& shape :
       {Shape{3, 8, 96, 200}, {1, 8, 2, 2}, {3, 8, 10, 12}, {1, 8, 96, 30}, {2, 8, 14, 200}}) {
    const Blob::Ptr x = Picture(shape);
    EXPECT_LT(Error(Infer(request, x), Whole(x)), 1e-6);
    EXPECT_EQ(network.GetMemory().device_bytes, estimate.device_bytes);
  }
}

TEST_F(Tiles, ADiscreteGpuMovesOneWhileItComputesAnother) {
  if (!Estimate(model).host_bytes) GTEST_SKIP() << "needs a discrete GPU";
  const Floats expected = Whole(image);
  const auto network = Load(model, Adapted());
  opencl_watch::Reset();
  EXPECT_LT(Error(Infer(network, image), expected), 1e-6);
  EXPECT_EQ(opencl_watch::Count().pageable_bytes, 0);
  EXPECT_EQ(Calls("clFinish"), 2);
  EXPECT_GE(Calls("clEnqueueBarrierWithWaitList"), 2 * network.GetMemoryPlan().tiles);
}

}  // namespace
}  // namespace tonnage::test
