// Estimates, budgets and OVER_BUDGET=ADAPT, as docs/budgets.md describes them.

#include <atomic>
#include <barrier>
#include <fstream>

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

Config Within(std::uint64_t budget, Config config = {}) {
  config["MEMORY_BUDGET"] = std::to_string(budget);
  return config;
}

Config Adapted(std::uint64_t budget, Config config = {}) {
  config["OVER_BUDGET"] = "ADAPT";
  return Within(budget, config);
}

class Budget : public OnDevice {
 protected:
  /// Loads and runs a network on an empty device, and compares its figures with the estimate's.
  ExecutableNetwork LoadAsEstimated(const CNNNetwork& model, const Config& config) {
    ResetPeaks();
    const MemoryEstimate estimate = Estimate(model, config);
    EXPECT_TRUE(opencl_watch::Count().calls.empty());
    EXPECT_TRUE(estimate.exact && estimate.fits);

    auto network = Load(model, config);
    const auto requests = RunAllRequests(network);
    const MemoryFigures measured = network.GetMemory();
    EXPECT_EQ(estimate.by_purpose, measured.by_purpose);
    EXPECT_EQ(estimate.peak_statistics, measured.peak_statistics);
    EXPECT_EQ(estimate.device_bytes, measured.device_bytes);
    EXPECT_EQ(estimate.host_bytes, measured.host_bytes);
    EXPECT_EQ(estimate.peak_bytes, opencl_watch::Count().peak_bytes);
    EXPECT_EQ(estimate.plan.adaptations, network.GetMemoryPlan().adaptations);
    ExpectLedgerAgreesWithOpenCl();
    return network;
  }

  const Dense dense = {};
  const Dense tall = {.rows = "607", .layers = 3};  // mostly activations and io
  const Dense deep = {.layers = 24};                // mostly weights
};

TEST_F(Budget, TheEstimateIsThePeakAndTheSmallestBudget) {
  const std::vector<Config> configs = {{},
                                       {{"NUM_STREAMS", "3"}},
                                       {{"NUM_STREAMS", "2"}, {"NUM_REQUESTS", "5"}},
                                       {{"SHARE_WEIGHTS", "YES"}},
                                       {{"ENABLE_MEMORY_REUSE", "NO"}}};
  for (const CNNNetwork& model : {dense.Read(), Convolutional(), Transformer("16"), RunningSum()}) {
    for (const Config& config : configs) {
      SCOPED_TRACE(model.getName() + ::testing::PrintToString(config));
      const std::uint64_t bytes = Estimate(model, config).device_bytes;
      LoadAsEstimated(model, Within(bytes, config));
      EXPECT_FALSE(Estimate(model, Within(bytes - 1, config)).fits);
      ResetPeaks();
      EXPECT_THROW(Load(model, Within(bytes - 1, config)), OverBudget);
      EXPECT_EQ(opencl_watch::Count().peak_bytes, 0);
    }
  }
}

TEST_F(Budget, HalfPrecisionIsEstimatedAsExactly) {
  const auto network = LoadAsEstimated(dense.Read(), {{"INFERENCE_PRECISION_HINT", "f16"}});
  EXPECT_EQ(network.GetMemory().breakdown.at("weights"), dense.WeightBytes() / 2);
}

TEST_F(Budget, ALoadKeepsRoomForItsRequestsAndNoMore) {
  const std::uint64_t bytes = Estimate(dense.Read(), {{"NUM_REQUESTS", "2"}}).device_bytes;
  SetDeviceBudget(bytes);
  const auto network = Load(dense.Read(), {{"NUM_REQUESTS", "2"}});
  EXPECT_THROW(core.CreateDeviceBlob(device, ElementType::u8, {1}), OverBudget);
  auto requests = RunAllRequests(network);
  EXPECT_THROW(network.CreateInferRequest(), OverBudget);
  requests.pop_back();
  ExpectCorrect(dense, network);
}

TEST_F(Budget, TheErrorSaysWhatIsNeededWhatIsLeftAndWhoHoldsTheRest) {
  const Dense holder = {.name = "holder"};
  const std::uint64_t bytes = Estimate(dense.Read()).device_bytes;
  SetDeviceBudget(bytes + 1000);
  const auto first = Load(holder.Read());
  EXPECT_FALSE(Estimate(dense.Read()).fits);
  EXPECT_EQ(Estimate(dense.Read()).available_bytes, 1000);
  EXPECT_THAT(
      [&] { Load(dense.Read()); },
      ThrowsMessage<OverBudget>(AllOf(HasSubstr("needs " + std::to_string(bytes) + " bytes"),
                                      HasSubstr("1000 bytes"), HasSubstr("'holder'"))));
  EXPECT_THAT([&] { SetDeviceBudget(bytes - 1); },
              ThrowsMessage<InvalidArgument>(HasSubstr("in use")));
  EXPECT_EQ(Core().GetConfig(device, "DEVICE_MEMORY_BUDGET").as<std::uint64_t>(), bytes + 1000);
  ExpectCorrect(holder, first);
}

TEST_F(Budget, SizesTakeUnitsAndShares) {
  const std::uint64_t total = core.GetMetric(device, "GPU_DEVICE_TOTAL_MEM_SIZE");
  for (const auto& [text, bytes] : Statistics{
           {"4096", 4096}, {"512MiB", 512 << 20}, {"1.5 GB", 1'500'000'000}, {"25%", total / 4}}) {
    for (const char* key : {"MEMORY_BUDGET", "DEVICE_MEMORY_BUDGET"}) {
      core.SetConfig({{key, text}}, device);
      EXPECT_EQ(core.GetConfig(device, key).as<std::uint64_t>(), bytes);
    }
  }
  for (const char* text : {"-1", "12 cats", "101%", "0.5", "99999999999999999999"}) {
    EXPECT_THAT(([&] {
                  core.SetConfig({{"MEMORY_BUDGET", text}});
                }),
                ThrowsMessage<InvalidArgument>(HasSubstr("512MiB")));
  }
}

TEST_F(Budget, ThreadsRacingForTheLastBytesGetExactlyWhatFits) {
  const CNNNetwork model = dense.Read();
  const std::uint64_t bytes = Estimate(model).device_bytes;
  SetDeviceBudget(4 * bytes - 1);
  for (int round = 0; round < 10; ++round) {
    std::atomic<int> loaded = 0;
    std::barrier together(8);
    InThreads(8, [&](int) {
      ExecutableNetwork network;
      together.arrive_and_wait();
      try {
        network = Load(model);
        ++loaded;
      } catch (const OverBudget&) {
      }
      together.arrive_and_wait();
      if (network) RunAllRequests(network);
    });
    EXPECT_EQ(loaded, 3);
  }
  EXPECT_LE(Device().device_bytes, 3 * bytes);
}

TEST_F(Budget, ReleasedMemoryMayBeTakenByAnother) {
  const MemoryEstimate estimate = Estimate(dense.Read());
  SetDeviceBudget(estimate.device_bytes);
  auto network = Load(dense.Read());
  InferRequest request = network.CreateInferRequest();
  network.ReleaseMemory();
  Blob::Ptr intruder = core.CreateDeviceBlob(device, ElementType::u8, {1});
  const Statistics before = DeviceStatistics();
  EXPECT_THROW(request.Infer(), OverBudget);
  EXPECT_EQ(DeviceStatistics(), before);
  intruder.reset();
  ExpectCorrect(dense, request);
}

TEST_F(Budget, MaxBatchSizeFitsAndOneMoreDoesNot) {
  CNNNetwork model = dense.Read();
  for (const std::uint64_t room : {300'000, 1'000'000, 77'777'777}) {
    const std::size_t batch = core.GetMetric(
        device, "MAX_BATCH_SIZE",
        {{"MODEL_PTR", &model}, {"NUM_STREAMS", 2}, {"AVAILABLE_DEVICE_MEM_SIZE", room}});
    const Config config = Within(room, {{"NUM_STREAMS", "2"}});
    model.setBatchSize(batch);
    EXPECT_NO_THROW(Load(model, config));
    model.setBatchSize(batch + 1);
    EXPECT_THROW(Load(model, config), OverBudget);
  }
  const auto max_batch = [&](const std::string& key, const std::string& size) -> std::uint64_t {
    return core.GetMetric(device, "MAX_BATCH_SIZE", {{"MODEL_PTR", &model}, {key, size}});
  };
  EXPECT_EQ(max_batch("AVAILABLE_DEVICE_MEM_SIZE", "1000"), 0);
  EXPECT_EQ(max_batch("MAX_ALLOCATION", "1MiB"), (1 << 20) / (128 * sizeof(float)));
}

TEST_F(Budget, AdaptChangesNothingThatFits) {
  const MemoryEstimate plain = Estimate(tall.Read());
  const MemoryEstimate adapted = Estimate(tall.Read(), Adapted(plain.device_bytes));
  EXPECT_EQ(adapted.by_purpose, plain.by_purpose);
  EXPECT_TRUE(adapted.plan.adaptations.empty());
}

TEST_F(Budget, AdaptDropsStreamsFirst) {
  const std::uint64_t two = Estimate(dense.Read(), {{"NUM_STREAMS", "2"}}).device_bytes;
  const auto network = LoadAsEstimated(dense.Read(), Adapted(two, {{"NUM_STREAMS", "4"}}));
  EXPECT_EQ(network.GetConfig("NUM_STREAMS").as<int>(), 2);
  EXPECT_THAT(network.GetMetric("GPU_MEMORY_ADAPTATIONS").as<std::vector<std::string>>(),
              ElementsAre(HasSubstr("from 4 to 2")));
}

TEST_F(Budget, AdaptRunsTheBatchInPartitions) {
  const std::uint64_t budget = Estimate(tall.Read()).device_bytes / 3;
  const auto network = LoadAsEstimated(tall.Read(), Adapted(budget));
  const MemoryPlan plan = network.GetMemoryPlan();
  EXPECT_GT(plan.partitions, 3);
  EXPECT_GT(plan.partition_rows, 1);  // 607 is prime, so the last partition is uneven.
  EXPECT_LE(network.GetMemory().device_bytes, budget);

  InferRequest request = network.CreateInferRequest();
  const Floats x = Noise(607 * 128, 1);
  const Floats expected = tall.Expected(x);
  EXPECT_LT(Error(Infer(request, BlobOf({607, 128}, x)), expected), 1e-5);
  const Blob::Ptr on_device = core.CreateDeviceBlob(device, ElementType::f32, {607, 128});
  on_device->CopyFrom(x.data());
  request.SetOutput(0, core.CreateDeviceBlob(device, ElementType::f32, {607, 128}));
  EXPECT_LT(Error(Infer(request, on_device), expected), 1e-5);
}

TEST_F(Budget, AdaptPartitionsATensorPastTheLargestAllocation) {
  EXPECT_FALSE(Estimate(tall.Read(), {{"MAX_ALLOCATION", "128KiB"}}).fits);
  const auto network =
      LoadAsEstimated(tall.Read(), {{"MAX_ALLOCATION", "128KiB"}, {"OVER_BUDGET", "ADAPT"}});
  ExpectCorrect(tall, network, 607);
}

TEST_F(Budget, AdaptPartitionsABatchPastTheKernelsIndexRange) {
  const Dense huge = {.rows = "3000000000"};
  const MemoryEstimate estimate = Estimate(huge.Read(), Adapted(1 << 30));
  EXPECT_TRUE(estimate.fits);
  EXPECT_GE(estimate.plan.partitions * estimate.plan.partition_rows, 3'000'000'000);
}

TEST_F(Budget, AdaptNeverPartitionsRowsThatDependOnEachOther) {
  Dense mixing = tall;
  mixing.mixes_rows = true;
  const Config config = Adapted(Estimate(mixing.Read()).device_bytes / 3);
  EXPECT_EQ(Estimate(mixing.Read(), config).plan.partitions, 1);
  EXPECT_THROW(Load(mixing.Read(), config), OverBudget);
}

TEST_F(Budget, AdaptStreamsWeights) {
  const auto network = LoadAsEstimated(deep.Read(), Adapted(deep.WeightBytes() / 3));
  EXPECT_GE(network.GetMemoryPlan().streamed_weight_bytes, deep.WeightBytes() * 2 / 3);
  EXPECT_LE(network.GetMemory().device_bytes, deep.WeightBytes() / 3);
  ExpectCorrect(deep, network);
}

TEST_F(Budget, AdaptLeavesRoomForShapesWithNoBound) {
  const Dense model = {.rows = "?", .layers = 24};
  const auto network = Load(model.Read(), Adapted(model.WeightBytes() / 3));
  for (const std::int64_t rows : {3, 60}) ExpectCorrect(model, network, rows);
}

TEST_F(Budget, AdaptTakesWhatOtherNetworksLeave) {
  const std::uint64_t bytes = Estimate(deep.Read()).device_bytes;
  SetDeviceBudget(bytes * 3 / 2);
  const auto first = Load(deep.Read(), {{"OVER_BUDGET", "ADAPT"}});
  const auto second = Load(deep.Read(), {{"OVER_BUDGET", "ADAPT"}});
  EXPECT_EQ(first.GetMemoryPlan().streamed_weight_bytes, 0);
  EXPECT_GT(second.GetMemoryPlan().streamed_weight_bytes, 0);
  ExpectCorrect(deep, second);
}

TEST_F(Budget, WhenNothingFitsTheErrorNamesTheSmallestBudgetThatWould) {
  for (const Dense& model : {tall, deep}) {
    std::uint64_t smallest = 0;
    try {
      Load(model.Read(), Adapted(1000));
    } catch (const OverBudget& error) {
      const std::string message = error.what();
      smallest = std::stoull(message.substr(message.find("would is ") + 9));
    }
    ExpectCorrect(model, LoadAsEstimated(model.Read(), Adapted(smallest)), std::stoi(model.rows));
    EXPECT_THROW(Load(model.Read(), Adapted(smallest - 1)), OverBudget);
  }
}

TEST_F(Budget, AModelLargerThanTheDeviceIsEstimatedButRefused) {
  const auto bystander = Load(dense.Read());
  const Statistics usage = core.GetMetric(device, "GPU_DEVICE_MEMORY_USAGE");
  const std::uint64_t bytes = ((usage.at("total") >> 30) + 1) << 30;
  const CNNNetwork model = SparseWeights(NewFolder(), bytes);
  const MemoryEstimate estimate = Estimate(model);
  EXPECT_EQ(estimate.breakdown.at("weights"), bytes);
  EXPECT_FALSE(estimate.fits);
  EXPECT_TRUE(Estimate(model, {{"OVER_BUDGET", "ADAPT"}}).fits);

  EXPECT_THAT([&] { Load(model); }, ThrowsMessage<OutOfMemory>(HasSubstr("out of memory")));
  EXPECT_EQ(DeviceStatistics(), StatisticsOf(bystander));
  ExpectCorrect(dense, bystander);
}

TEST_F(Budget, AProfileGivesTheEstimateOfItsDevice) {
  const std::string path = NewFolder() + "/profile.json";
  std::ofstream(path) << core.GetDeviceProfiles();
  EXPECT_EQ(Estimate(Convolutional(), {{"DEVICE_PROFILE", path}}).by_purpose,
            Estimate(Convolutional()).by_purpose);
  EXPECT_THROW(Load(dense.Read(), {{"DEVICE_PROFILE", path}}), InvalidArgument);
}

}  // namespace
}  // namespace tonnage::test
