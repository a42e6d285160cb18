// The rules of docs/memory.md: who owns each byte, and when it comes and goes.

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

using ::testing::Key;
using ::testing::UnorderedElementsAre;
using Owners = std::map<std::string, Statistics>;

class Memory : public OnDevice {
 protected:
  Owners ByNetwork() const { return core.GetMetric(device, "GPU_MEMORY_BY_NETWORK"); }

  const Dense small = {.layers = 2, .name = "small"};
  const Dense medium = {.layers = 3, .seed = 2, .name = "medium"};
  const Dense large = {.layers = 5, .seed = 3, .name = "large"};
};

TEST_F(Memory, FiguresHaveEveryKeyAndMatchTheModelsSizes) {
  const auto network = Load(medium.Read());
  const InferRequest request = network.CreateInferRequest();
  const Statistics breakdown = network.GetMetric("GPU_MEMORY_BREAKDOWN");
  EXPECT_THAT(StatisticsOf(network),
              UnorderedElementsAre(Key("unknown"), Key("cl_mem"), Key("usm_host"),
                                   Key("usm_shared"), Key("usm_device")));
  EXPECT_THAT(breakdown, UnorderedElementsAre(Key("weights"), Key("activations"), Key("workspace"),
                                              Key("io"), Key("state")));
  EXPECT_EQ(Total(breakdown), Total(StatisticsOf(network)));

  const std::uint64_t tensor = 8 * 128 * sizeof(float);
  EXPECT_EQ(breakdown.at("weights"), medium.WeightBytes());
  EXPECT_EQ(breakdown.at("activations"), 2 * tensor);
  EXPECT_EQ(breakdown.at("io") - network.GetMemory().host_bytes, 2 * tensor);
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Memory, ANetworksFiguresNeverMoveBecauseOfAnother) {
  const auto first = Load(small.Read());
  const MemoryFigures alone = first.GetMemory();
  const auto expect_unmoved = [&] {
    EXPECT_EQ(first.GetMemory().by_purpose, alone.by_purpose);
    EXPECT_EQ(first.GetMemory().peak_statistics, alone.peak_statistics);
  };
  auto second = Load(large.Read(), {{"NUM_STREAMS", "2"}});
  expect_unmoved();
  EXPECT_EQ(DeviceStatistics(), StatisticsOf(first) + StatisticsOf(second));
  ExpectCorrect(large, second);
  expect_unmoved();
  second = {};
  expect_unmoved();
  EXPECT_EQ(DeviceStatistics(), alone.statistics);
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Memory, ThreeNetworksUnloadInAnyOrder) {
  const std::array models = {small, medium, large};
  std::array order = {0, 1, 2};
  do {
    std::array<ExecutableNetwork, 3> networks;
    for (int i = 0; i < 3; ++i) networks[i] = Load(models[i].Read());
    for (const int gone : order) {
      networks[gone] = {};
      Statistics sum = {
          {"unknown", 0}, {"cl_mem", 0}, {"usm_host", 0}, {"usm_shared", 0}, {"usm_device", 0}};
      for (int i = 0; i < 3; ++i) {
        if (!networks[i]) continue;
        ExpectCorrect(models[i], networks[i]);
        sum = sum + StatisticsOf(networks[i]);
      }
      EXPECT_EQ(DeviceStatistics(), sum);
      ExpectLedgerAgreesWithOpenCl();
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Memory, StreamsShareTheWeightsAndHaveAnArenaEach) {
  const auto one = Load(medium.Read());
  const auto three = Load(medium.Read(), {{"NUM_STREAMS", "3"}});
  const auto requests = std::pair(RunAllRequests(one), RunAllRequests(three));
  Statistics expected = one.GetMemory().breakdown;
  for (auto& [purpose, bytes] : expected) bytes *= purpose == "weights" ? 1 : 3;
  EXPECT_EQ(three.GetMemory().breakdown, expected);
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Memory, TwoCoresShareOneLedgerAndTwoLoadsAreTwoOwners) {
  const auto first = Load(small.Read());
  Core other;
  const auto second = other.LoadNetwork(small.Read(), device, BaseConfig());
  const Statistics one = StatisticsOf(first);
  EXPECT_EQ(ByNetwork(), (Owners{{"small", one}, {"small#2", one}}));
  EXPECT_EQ(DeviceStatistics(), one + one);
  EXPECT_EQ(other.GetMetric(device, "GPU_MEMORY_STATISTICS").as<Statistics>(), one + one);
  EXPECT_EQ(other.GetMetric("GPU_MEMORY_STATISTICS").as<Statistics>(), one + one);
}

TEST_F(Memory, ThreadedLoadsAddUpInEverySnapshot) {
  const CNNNetwork model = medium.Read();
  const auto first = Load(model);
  const Statistics one = StatisticsOf(first);
  std::array<ExecutableNetwork, 4> networks;
  std::atomic<int> loading = networks.size();
  InThreads(1 + networks.size(), [&](int thread) {
    if (thread < networks.size()) {
      for (int round = 0; round < 10; ++round) networks[thread] = Load(model);
      --loading;
    }
    do {
      ASSERT_TRUE(AddsUp(core.GetMemorySnapshot(device)));
      ASSERT_EQ(StatisticsOf(first), one);
    } while (loading && !HasFailure());
  });
  for (const auto& network : networks) EXPECT_EQ(StatisticsOf(network), one);
  EXPECT_EQ(DeviceStatistics(), one + one + one + one + one);
  EXPECT_EQ(DeviceStatistics(), opencl_watch::Count().bytes_by_type);
}

TEST_F(Memory, ARequestKeepsItsNetworkAndABlobPassesToTheApplication) {
  auto network = Load(small.Read());
  InferRequest request = network.CreateInferRequest();
  const Statistics loaded = StatisticsOf(network);
  network = {};
  EXPECT_EQ(DeviceStatistics(), loaded);
  ExpectCorrect(small, request);

  const Blob::Ptr output = request.GetOutput();
  const Floats values = ValuesOf(output);
  request = {};
  EXPECT_THAT(ByNetwork(), ElementsAre(Key("(application)")));
  EXPECT_EQ(Device().current_bytes, output->byteSize());
  EXPECT_EQ(ValuesOf(output), values);
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Memory, DeviceBlobsBelongToTheApplication) {
  const auto network = Load(small.Read());
  const Blob::Ptr blob = core.CreateDeviceBlob(device, ElementType::f32, {256});
  EXPECT_EQ(ValuesOf(blob), Floats(256));
  EXPECT_EQ(Total(ByNetwork().at("(application)")), 1024);
  EXPECT_EQ(DeviceStatistics(), StatisticsOf(network) + ByNetwork().at("(application)"));
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Memory, ARepeatedInferenceOnlyLaunchesCopiesAndWaits) {
  const auto network = Load(Transformer("16"));
  InferRequest request = network.CreateInferRequest();
  const Statistics committed = StatisticsOf(network);
  ResetPeaks();
  request.Infer();
  EXPECT_EQ(opencl_watch::Count().largest_allocation, 0);
  EXPECT_EQ(Calls("clBuildProgram") + Calls("clCreateKernel"), 0);

  ResetPeaks();
  request.Infer();
  auto calls = opencl_watch::Count().calls;
  for (const char* copy : {"clEnqueueWriteBuffer", "clEnqueueReadBuffer", "clEnqueueMemcpyINTEL"}) {
    calls.erase(copy);
  }
  EXPECT_EQ(calls,
            (decltype(calls){{"clEnqueueNDRangeKernel", network.GetMemoryPlan().layers.size()},
                             {"clFinish", 1}}));
  EXPECT_EQ(StatisticsOf(network), committed);
}

TEST_F(Memory, ThePeakIsTheTruePeakAndCanBeReset) {
  const std::uint64_t larger = Load(large.Read()).GetMemory().current_bytes;
  auto network = Load(small.Read());
  const MemoryFigures loaded = network.GetMemory();
  EXPECT_EQ(Device().peak_bytes, larger);
  core.ResetPeakMemory(device);
  EXPECT_EQ(Device().peak_bytes, loaded.current_bytes);

  network.CreateInferRequest();
  EXPECT_GT(network.GetMetric("GPU_PEAK_MEMORY").as<std::uint64_t>(), loaded.current_bytes);
  network.ResetPeakMemory();
  EXPECT_EQ(network.GetMetric("GPU_PEAK_MEMORY_STATISTICS").as<Statistics>(), loaded.statistics);
}

TEST_F(Memory, ReleaseMemoryGivesBackTheArenasUntilTheNextInference) {
  auto network = Load(medium.Read(), {{"NUM_STREAMS", "2"}});
  InferRequest request = network.CreateInferRequest();
  ExpectCorrect(medium, request);
  const Statistics working = network.GetMemory().breakdown;
  Statistics idle = working;
  idle["activations"] = idle["workspace"] = 0;

  network.ReleaseMemory();
  EXPECT_EQ(network.GetMemory().breakdown, idle);
  ExpectLedgerAgreesWithOpenCl();
  ExpectCorrect(medium, request);
  EXPECT_EQ(network.GetMemory().breakdown, working);
}

TEST_F(Memory, ReleaseMemoryLeavesARunningStreamAlone) {
  auto network = Load(medium.Read(), {{"NUM_STREAMS", "2"}});
  const std::uint64_t arenas = network.GetMemory().breakdown.at("activations");
  InferRequest request = network.CreateInferRequest();
  const Floats x = Noise(8 * 128, 1);
  request.SetInput(0, BlobOf({8, 128}, x));
  const Gate gate("clEnqueueNDRangeKernel");
  request.StartAsync();
  gate.AwaitArrivals();
  network.ReleaseMemory();
  EXPECT_EQ(network.GetMemory().breakdown.at("activations"), arenas / 2);
  gate.Open();
  request.Wait();
  EXPECT_LT(Error(ValuesOf(request.GetOutput()), medium.Expected(x)), 1e-5);
}

TEST_F(Memory, SharedWeightsCountForEachNetworkButOnceOnTheDevice) {
  const Config share = {{"SHARE_WEIGHTS", "YES"}};
  Dense longer = medium;  // Its first three layers are equal, in another file.
  longer.layers = 4;
  const DeviceEstimate estimate =
      core.EstimateMemory({medium.Read(), longer.Read()}, device, share);
  auto first = Load(medium.Read(), share);
  const auto second = Load(longer.Read(), share);
  auto requests = std::pair(RunAllRequests(first), RunAllRequests(second));
  EXPECT_EQ(first.GetMemory().breakdown.at("weights"), medium.WeightBytes());
  EXPECT_EQ(second.GetMemory().breakdown.at("weights"), longer.WeightBytes());
  EXPECT_EQ(Device().breakdown.at("weights"), longer.WeightBytes());
  EXPECT_EQ(Total(ByNetwork().at("(shared weights)")), longer.WeightBytes());
  EXPECT_TRUE(AddsUp(core.GetMemorySnapshot(device)));
  EXPECT_EQ(estimate.device.peak_bytes, Device().peak_bytes);
  EXPECT_EQ(estimate.networks[1].by_purpose, second.GetMemory().by_purpose);
  ExpectLedgerAgreesWithOpenCl();

  first = {};
  requests.first.clear();
  ExpectCorrect(longer, requests.second[0]);
  EXPECT_EQ(DeviceStatistics(), StatisticsOf(second));
}

TEST_F(Memory, WeightsAndArenasSplitAtTheLargestAllocation) {
  const Dense model = {.rows = "128"};  // Each weight and each tensor is 64 KiB.
  const auto network = Load(model.Read(), {{"MAX_ALLOCATION", "100KiB"}});
  ExpectCorrect(model, network, 128);
  EXPECT_LE(opencl_watch::Count().largest_allocation, 100 << 10);
  EXPECT_EQ(network.GetMemory().breakdown.at("activations"), 2 * (64 << 10));
  EXPECT_THAT(
      [&] {
        Load(model.Read(), {{"MAX_ALLOCATION", "50KiB"}});
      },
      ThrowsMessage<OutOfMemory>(HasSubstr("largest allocation")));
}

TEST_F(Memory, UnifiedMemoryServesAllThreeTypes) {
  const std::vector<std::string> capabilities = core.GetMetric(device, "OPTIMIZATION_CAPABILITIES");
  if (!std::ranges::count(capabilities, "GPU_USM_MEMORY") || !Device().name.starts_with("CPU")) {
    GTEST_SKIP() << "needs a CPU driver with USM: scripts/test-intel";
  }
  const auto dense = Load(small.Read());
  const auto stateful = Load(RunningSum());
  const auto requests = std::pair(RunAllRequests(dense), RunAllRequests(stateful));
  EXPECT_EQ(DeviceStatistics().at("cl_mem"), 0);
  EXPECT_GT(Calls("clDeviceMemAllocINTEL") * Calls("clHostMemAllocINTEL") *
                Calls("clSharedMemAllocINTEL"),
            0);
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Memory, UsageNamesTheSourceOfEachFigure) {
  const auto network = Load(large.Read());
  const DeviceMemoryUsage usage = core.GetMetric(device, "GPU_DEVICE_MEMORY_USAGE");
  EXPECT_EQ(usage.bytes.at("ledger"), network.GetMemory().device_bytes);
  for (const auto& [key, bytes] : usage.bytes) EXPECT_NE(usage.sources.at(key), "");
  if (usage.bytes.contains("free")) {
    EXPECT_EQ(usage.bytes.at("free") + usage.bytes.at("used"), usage.bytes.at("total"));
  }
}

TEST_F(Memory, PrometheusTextAndTheTimelineFollowTheLedger) {
  CNNNetwork model = small.Read();
  model.setName("a \"quoted\"\nname");
  const auto network = Load(model);
  const std::string labels = "{device=\"" + Device().name + R"(",network="a \"quoted\"\nname"} )";
  EXPECT_THAT(core.GetPrometheusText(), HasSubstr("tonnage_memory_peak_bytes" + labels +
                                                  std::to_string(Device().current_bytes) + "\n"));
  EXPECT_EQ(core.GetMemoryTimeline(device).back().total_bytes, Device().current_bytes);
}

}  // namespace
}  // namespace tonnage::test
