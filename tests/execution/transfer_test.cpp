// The way between host memory and a discrete GPU, as docs/memory.md describes it.

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

class Transfers : public OnDevice {
 protected:
  void SetUp() override {
    if (!Estimate(Dense().Read()).host_bytes) GTEST_SKIP() << "needs a discrete GPU";
  }

  /// Repeats `values`, whose number of rows is prime, so that no misplaced piece goes unseen.
  static Floats Repeated(const Floats& values, std::size_t size) {
    Floats all;
    while (all.size() < size) all.insert(all.end(), values.begin(), values.end());
    all.resize(size);
    return all;
  }

  /// Runs rows from ordinary host memory, none of which the driver may see.
  static void ExpectCorrectAndPinned(const Dense& model, InferRequest& request, std::int64_t rows,
                                     unsigned seed = 1) {
    const Floats period = Noise(61 * model.width, seed);
    const std::size_t size = rows * model.width;
    opencl_watch::Reset();
    const Floats y = Infer(request, BlobOf({rows, model.width}, Repeated(period, size)));
    EXPECT_LT(Error(y, Repeated(model.Expected(period), size)), 1e-5);
    EXPECT_EQ(opencl_watch::Count().pageable_bytes, 0);
  }

  static constexpr std::int64_t kRowsPastTheRing = 140'001;  // 17 MiB, at the width below
  static Dense Narrow(const std::string& rows) { return {.rows = rows, .width = 32, .layers = 1}; }
};

TEST_F(Transfers, DynamicPortsPassThroughStagingThatTheEstimateForesees) {
  const Dense model = Narrow("1.." + std::to_string(kRowsPastTheRing));
  const MemoryEstimate estimate = Estimate(model.Read());
  const auto network =
      Load(model.Read(), {{"MEMORY_BUDGET", std::to_string(estimate.device_bytes)}});
  InferRequest request = network.CreateInferRequest();
  for (const std::int64_t rows : {std::int64_t{3}, kRowsPastTheRing, std::int64_t{1000}})
    ExpectCorrectAndPinned(model, request, rows);
  EXPECT_EQ(estimate.host_bytes, 16 << 20);
  EXPECT_EQ(opencl_watch::Count().bytes_by_type.at("usm_host"), estimate.host_bytes);
  EXPECT_EQ(network.GetMemory().by_purpose, estimate.by_purpose);
}

TEST_F(Transfers, ACallersTensorsPassThroughTheRequestsOwn) {
  const Dense model = Narrow("40001");
  const auto network = Load(model.Read());
  InferRequest request = network.CreateInferRequest();
  request.SetOutput(0, Blob::Create(ElementType::f32, {40001, 32}));
  ExpectCorrectAndPinned(model, request, 40001);
  EXPECT_EQ(network.GetMemory().host_bytes, 2 * 40001 * 32 * sizeof(float));
}

TEST_F(Transfers, ARequestsTensorThatIsStillHeldKeepsItsValues) {
  const Dense model;
  InferRequest request = Load(model.Read()).CreateInferRequest();
  const Floats x = Noise(8 * 128, 7);
  const Blob::Ptr input = request.GetInput();
  input->CopyFrom(x.data());
  request.Infer();
  const Blob::Ptr output = request.GetOutput();
  request.SetOutput(0, Blob::Create(ElementType::f32, {8, 128}));
  ExpectCorrect(model, request);
  EXPECT_EQ(ValuesOf(input), x);
  EXPECT_LT(Error(ValuesOf(output), model.Expected(x)), 1e-5);
}

TEST_F(Transfers, PartitionsFollowEachOtherWithNoWaitForAnIdleDevice) {
  const Dense model = Narrow("20011");
  for (const std::string counts : {"YES", "NO"}) {
    const auto network =
        Load(model.Read(),
             {{"OVER_BUDGET", "ADAPT"}, {"MEMORY_BUDGET", "400KiB"}, {"PERF_COUNT", counts}});
    ASSERT_GT(network.GetMemoryPlan().partitions, 10);
    InferRequest request = network.CreateInferRequest();
    for (const unsigned seed : {1, 2}) ExpectCorrectAndPinned(model, request, 20011, seed);
    if (counts == "NO") {
      EXPECT_LE(Calls("clFinish"), 2);
    }
  }
}

TEST_F(Transfers, StreamedWeightsWaitPinnedOrPassThroughStaging) {
  const Dense model = {.layers = 24};
  const Config config = {{"OVER_BUDGET", "ADAPT"},
                         {"MEMORY_BUDGET", std::to_string(model.WeightBytes() / 3)}};
  for (const bool may_pin : {true, false}) {
    core.SetConfig({{"HOST_MEMORY_BUDGET", may_pin ? "1GiB" : "0"}}, device);
    const MemoryEstimate estimate = Estimate(model.Read(), config);
    const auto network = Load(model.Read(), config);
    InferRequest request = network.CreateInferRequest();
    ExpectCorrectAndPinned(model, request, 8);
    EXPECT_EQ(network.GetMemory().by_purpose.at("weights").at("usm_host"),
              may_pin ? estimate.plan.streamed_weight_bytes : 0);
    EXPECT_EQ(opencl_watch::Count().bytes_by_type, estimate.statistics);
  }
  core.SetConfig({{"HOST_MEMORY_BUDGET", "NONE"}}, device);
}

}  // namespace
}  // namespace tonnage::test
