// Chains keep counters on the device and wait inside a kernel. These test what could upset that.
#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

constexpr double kTolerance = 3e-3;

class Chains : public OnDevice {
 protected:
  void SetUp() override {
    core.SetConfig({{"INFERENCE_PRECISION_HINT", "f16"}});
    const MemoryPlan plan = Estimate(model.Read()).plan;
    if (plan.launches == plan.layers.size()) GTEST_SKIP() << "needs an NVIDIA Hopper GPU";
  }

  void ExpectClose(InferRequest& request, std::int64_t rows) const {
    const Floats x = Noise(rows * model.width, rows);
    EXPECT_LT(Error(Infer(request, BlobOf({rows, model.width}, x)), model.Expected(x)), kTolerance);
  }

  Dense model = {.rows = "1000", .width = 256, .layers = 6};
};

TEST_F(Chains, AnInferenceMakesThePlansLaunchesAndNoOtherWrite) {
  const auto network = Load(model.Read());
  InferRequest request = network.CreateInferRequest();
  ResetPeaks();
  ExpectClose(request, 1000);
  EXPECT_EQ(Calls("clBuildProgram") + Calls("clCreateKernel"), 0);
  ResetPeaks();
  request.Infer();
  EXPECT_EQ(Calls("clEnqueueNDRangeKernel"), network.GetMemoryPlan().launches);
  EXPECT_EQ(network.GetMemoryPlan().launches, Estimate(model.Read()).plan.launches);
  EXPECT_EQ(Calls("clEnqueueWriteBuffer"), 1);  // the input
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Chains, ManyShareTheDeviceAndAlwaysGiveTheSameBits) {
  std::vector networks = {Load(model.Read(), {{"NUM_STREAMS", "4"}}),
                          Load(model.Read(), {{"NUM_STREAMS", "4"}})};
  const std::vector inputs = {BlobOf({1000, model.width}, Noise(1000 * model.width, 1)),
                              BlobOf({1000, model.width}, Noise(1000 * model.width, 2))};
  const std::vector expected = {Infer(networks[0], inputs[0]), Infer(networks[0], inputs[1])};
  EXPECT_LT(Error(expected[0], model.Expected(ValuesOf(inputs[0]))), kTolerance);
  InThreads(8, [&](int thread) {
    InferRequest request = networks[thread % 2].CreateInferRequest();
    for (int round = 0; round < 300; ++round) {
      if (thread == 0 && round % 50 == 0) networks[0].ReleaseMemory();
      ASSERT_TRUE(Infer(request, inputs[round % 2]) == expected[round % 2]);
    }
  });
}

TEST_F(Chains, ShapesWithAndWithoutThemShareAnArena) {
  model = {.rows = "1..40000", .width = 32, .layers = 6};
  const auto network = Load(model.Read());
  InferRequest request = network.CreateInferRequest();
  for (const std::int64_t rows : {5, 40000}) ExpectClose(request, rows);
  ResetPeaks();
  for (const std::int64_t rows : {5, 40000, 5, 5, 900, 1, 30000, 900}) ExpectClose(request, rows);
  EXPECT_EQ(Calls("clBuildProgram"), 0);
  EXPECT_EQ(opencl_watch::Count().largest_allocation, 0);
}

TEST_F(Chains, NoLengthOfATransformerBuildsAnotherProgram) {
  InferRequest chained = Load(Transformer("?")).CreateInferRequest();
  InferRequest exact =
      Load(Transformer("?"), {{"INFERENCE_PRECISION_HINT", "f32"}}).CreateInferRequest();
  const auto compare = [&](std::int64_t length) {
    EXPECT_LT(Error(Infer(chained, Tokens(length)), Infer(exact, Tokens(length))), kTolerance);
  };
  for (const std::int64_t length : {1, 3, 16, 90}) compare(length);
  ResetPeaks();
  for (std::int64_t length = 1; length <= 90; ++length) compare(length);
  EXPECT_EQ(Calls("clBuildProgram"), 0);
}

TEST_F(Chains, TheirLayersRunOneByOneIfTheProgramDoesNotBuild) {
  constexpr int kInvalidBinary = -42;
  // With nothing cached, only the programs for Hopper are built from binaries.
  opencl_watch::SetHook([](std::string_view function) {
    return function == "clCreateProgramWithBinary" ? kInvalidBinary : 0;
  });
  const auto network = Load(model.Read(), {{"CACHE_DIR", NewFolder()}});
  InferRequest request = network.CreateInferRequest();
  ExpectClose(request, 1000);
  EXPECT_EQ(network.GetMemoryPlan().launches, network.GetMemoryPlan().layers.size());
  EXPECT_EQ(network.GetMemory().peak_bytes, Estimate(model.Read()).peak_bytes);
}

}  // namespace
}  // namespace tonnage::test
