// RESIDENCY=ON_DEMAND, Evict, Prefetch and Close.

#include <future>
#include <sstream>

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::Not;

Config OnDemand(Config config = {}) {
  config["RESIDENCY"] = "ON_DEMAND";
  return config;
}

Statistics ResidencyOf(const ExecutableNetwork& network) {
  return network.GetMetric(GPU_METRIC_KEY(RESIDENCY));
}

Statistics Counts(int resident, int evictions, int restores) {
  return {{"resident", resident}, {"evictions", evictions}, {"restores", restores}};
}

bool IsResident(const ExecutableNetwork& network) { return ResidencyOf(network).at("resident"); }

class Residency : public OnDevice {
 protected:
  void TearDown() override {
    core.SetConfig({{"HOST_MEMORY_BUDGET", "NONE"}});
    OnDevice::TearDown();
  }

  /// Room for so many networks like Dense(), and not for the weights of one more.
  void SetBudgetFor(int count) { SetDeviceBudget(count * one_ + Dense().WeightBytes() / 4); }

  std::uint64_t OnTheDevice(const MemoryFigures& figures) const {
    return figures.current_bytes - (is_discrete_ ? figures.statistics.at("usm_host") : 0);
  }

  std::uint64_t HeldBy(const std::string& name) const {
    for (const MemoryFigures& owner : core.GetMemorySnapshot(device).owners) {
      if (owner.name == name) return OnTheDevice(owner);
    }
    return 0;
  }

  const std::uint64_t one_ = Estimate(Dense().Read(), OnDemand()).device_bytes;
  const bool is_discrete_ = Estimate(Dense().Read()).host_bytes > 0;
  const Dense a{.seed = 1, .name = "a"}, b{.seed = 2, .name = "b"}, c{.seed = 3, .name = "c"};
};

TEST_F(Residency, TheLeastRecentlyUsedLeavesAndComesBackForAnInference) {
  SetBudgetFor(2);
  const ExecutableNetwork first = Load(a.Read(), OnDemand());
  const ExecutableNetwork second = Load(b.Read(), OnDemand());
  InferRequest request = second.CreateInferRequest();
  ExpectCorrect(a, first);
  const ExecutableNetwork third = Load(c.Read(), OnDemand());
  EXPECT_EQ(ResidencyOf(first), Counts(1, 0, 0));
  EXPECT_EQ(ResidencyOf(second), Counts(0, 1, 0));
  EXPECT_EQ(OnTheDevice(second.GetMemory()), 0);

  ExpectCorrect(b, request);
  EXPECT_EQ(ResidencyOf(first), Counts(0, 1, 0));
  EXPECT_EQ(ResidencyOf(second), Counts(1, 1, 1));
  EXPECT_EQ(ResidencyOf(third), Counts(1, 0, 0));
  EXPECT_TRUE(AddsUp(core.GetMemorySnapshot(device)));
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Residency, PriorityComesBeforeRecency) {
  SetBudgetFor(3);
  const ExecutableNetwork high = Load(a.Read(), OnDemand({{"MODEL_PRIORITY", "HIGH"}}));
  const ExecutableNetwork medium = Load(b.Read(), OnDemand());
  const ExecutableNetwork low = Load(c.Read(), OnDemand({{"MODEL_PRIORITY", "LOW"}}));
  const ExecutableNetwork fixed = Load(a.Read());
  EXPECT_THAT((std::array{IsResident(high), IsResident(medium), IsResident(low)}),
              ElementsAre(true, true, false));
  const ExecutableNetwork another = Load(a.Read());
  EXPECT_THAT((std::array{IsResident(high), IsResident(medium)}), ElementsAre(true, false));
  EXPECT_EQ(ResidencyOf(fixed), Counts(1, 0, 0));
}

TEST_F(Residency, ItLoadsInExactlyItsEstimateBesideWhatCannotLeave) {
  for (const Config& config :
       {OnDemand(), OnDemand({{"NUM_STREAMS", "2"}}), OnDemand({{"SHARE_WEIGHTS", "YES"}})}) {
    const ExecutableNetwork fixed = Load(a.Read());
    const ExecutableNetwork idle = Load(b.Read(), OnDemand());
    const std::uint64_t staying = Estimate(a.Read()).device_bytes;
    const MemoryEstimate estimate = Estimate(c.Read(), config);
    SetDeviceBudget(staying + estimate.device_bytes - 1);
    const Statistics before = ResidencyOf(idle);
    EXPECT_FALSE(Estimate(c.Read(), config).fits);
    try {
      Load(c.Read(), config);
      ADD_FAILURE();
    } catch (const OverBudget& error) {
      EXPECT_EQ(error.needed_bytes, estimate.device_bytes);
      EXPECT_EQ(error.available_bytes, estimate.device_bytes - 1);
      EXPECT_EQ(error.holders, (Statistics{{"a", staying}}));
    }
    EXPECT_EQ(ResidencyOf(idle), before);

    SetDeviceBudget(staying + estimate.device_bytes);
    EXPECT_TRUE(Estimate(c.Read(), config).fits);
    const ExecutableNetwork network = Load(c.Read(), config);
    const auto requests = RunAllRequests(network);
    EXPECT_EQ(network.GetMemory().device_bytes, estimate.device_bytes);
    EXPECT_EQ(network.GetMemory().host_bytes, estimate.host_bytes);
    ExpectCorrect(b, idle);
    ExpectCorrect(c, network);
    core.SetConfig({{"DEVICE_MEMORY_BUDGET", "NONE"}});
  }
}

TEST_F(Residency, AnEstimateOfSeveralIsWhatLoadingThemTakes) {
  const std::vector models = {a.Read(), Dense{.rows = "32"}.Read(), b.Read(), b.Read(), c.Read()};
  for (const bool has_budget : {false, true}) {
    if (has_budget) SetBudgetFor(2);
    for (const Config& config : {OnDemand(), OnDemand({{"SHARE_WEIGHTS", "YES"}})}) {
      ResetPeaks();
      const DeviceEstimate estimate = core.EstimateMemory(models, device, config);
      EXPECT_TRUE(estimate.device.fits);
      std::vector<ExecutableNetwork> networks;
      std::vector<std::vector<InferRequest>> requests;
      requests.reserve(models.size());
      for (const CNNNetwork& model : models)
        requests.push_back(RunAllRequests(networks.emplace_back(Load(model, config))));
      EXPECT_EQ(Device().statistics, estimate.device.statistics);
      if (config.size() == 1) {
        EXPECT_EQ(Device().device_bytes, estimate.device.device_bytes);
      }
    }
  }
  // State cannot leave, so that of the last can keep the first out.
  SetDeviceBudget(one_);
  EXPECT_TRUE(core.EstimateMemory({a.Read(), b.Read()}, device, OnDemand()).device.fits);
  EXPECT_FALSE(core.EstimateMemory({a.Read(), RunningSum()}, device, OnDemand()).device.fits);
}

TEST_F(Residency, WhatCanNeverFitEvictsNobody) {
  SetBudgetFor(2);
  const ExecutableNetwork idle = Load(a.Read(), OnDemand());
  const ExecutableNetwork dynamic = Load(Dense{.rows = "?"}.Read(), OnDemand());
  InferRequest request = dynamic.CreateInferRequest();
  EXPECT_THROW(Load(Dense{.layers = 9}.Read()), OverBudget);
  EXPECT_THROW(core.CreateDeviceBlob(device, ElementType::u8, {1 << 20}), OverBudget);
  EXPECT_THROW(Infer(request, Blob::Create(ElementType::f32, {4096, 128})), OverBudget);
  EXPECT_EQ(ResidencyOf(idle), Counts(1, 0, 0));
  ExpectCorrect({.rows = "?"}, request, 3);
}

TEST_F(Residency, EveryKindOfOwnerMakesRoom) {
  const Dense dynamic{.rows = "?"};
  const ExecutableNetwork fixed = Load(dynamic.Read());
  const ExecutableNetwork wide = Load(Dense{.rows = "64"}.Read());
  InferRequest request = fixed.CreateInferRequest();
  const InferRequest reserved = wide.CreateInferRequest();
  ExecutableNetwork idle = Load(a.Read(), OnDemand());
  const std::uint64_t full = OnTheDevice(Device());
  const std::vector<std::function<void()>> needs = {
      [&] { core.CreateDeviceBlob(device, ElementType::u8, {50'000}); },
      [&] { wide.CreateInferRequest(); },
      [&] {
        Load(Dense{.layers = 1}.Read(), {{"SHARE_WEIGHTS", "YES"}});
      },
      [&] { SetDeviceBudget(full - 50'000); }, [&] { ExpectCorrect(dynamic, request, 64); }};
  for (std::size_t i = 0; i < needs.size(); ++i) {
    SetDeviceBudget(full);
    idle.Prefetch();
    needs[i]();
    EXPECT_EQ(ResidencyOf(idle), Counts(0, i + 1, i));
  }
  // What has grown cannot leave, so now there is no way back.
  EXPECT_THROW(idle.Prefetch(), OverBudget);
  EXPECT_EQ(HeldBy("a") + HeldBy("(shared arenas)"), 0);
  EXPECT_THROW(SetDeviceBudget(1000), InvalidArgument);
}

TEST_F(Residency, TheDriversRefusalEvictsWhereThereIsNoBudget) {
  const ExecutableNetwork first = Load(a.Read(), OnDemand());
  const ExecutableNetwork second = Load(b.Read(), OnDemand());
  opencl_watch::SetHook([&](std::string_view function) {
    const bool allocates = function == "clCreateBuffer" || function == "clDeviceMemAllocINTEL";
    return allocates && IsResident(first) ? -4 : 0;
  });
  const ExecutableNetwork third = Load(c.Read());
  opencl_watch::SetHook(nullptr);
  EXPECT_FALSE(IsResident(first));
  EXPECT_TRUE(IsResident(second));
  ExpectCorrect(c, third);
  ExpectCorrect(a, first);
}

TEST_F(Residency, NetworksThatTakeTurnsShareTheLargestArena) {
  const std::vector<Dense> models = {{.rows = "8"}, {.rows = "64"}, {.rows = "32"}};
  std::vector<ExecutableNetwork> networks;
  networks.reserve(models.size());
  for (const Dense& model : models) networks.push_back(Load(model.Read(), OnDemand()));
  const auto arena = [&](int i) { return Estimate(models[i].Read()).plan.arena_bytes; };
  for (int i = 0; i < 6; ++i) {
    ExpectCorrect(models[i % 3], networks[i % 3], std::stoi(models[i % 3].rows));
    EXPECT_EQ(HeldBy("(shared arenas)"), arena(1));
    EXPECT_EQ(networks[i % 3].GetMemory().breakdown.at("activations"), 0);
  }
  networks[1].Evict();
  ExpectCorrect(models[2], networks[2], 32);
  EXPECT_EQ(HeldBy("(shared arenas)"), arena(2));
  networks[2].ReleaseMemory();
  EXPECT_EQ(HeldBy("(shared arenas)"), 0);
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Residency, ALargerArenaThanItNeedsDoesNotKeepANetworkOut) {
  const Dense tall{.rows = "128", .layers = 2};
  const Dense deep{.layers = 5};
  SetDeviceBudget(std::max(Estimate(tall.Read(), OnDemand()).device_bytes,
                           Estimate(deep.Read(), OnDemand()).device_bytes));
  const ExecutableNetwork first = Load(tall.Read(), OnDemand());
  const ExecutableNetwork second = Load(deep.Read(), OnDemand());
  ExpectCorrect(tall, first, 128);
  ExpectCorrect(deep, second);
}

TEST_F(Residency, WhatAnotherNetworkLeftInTheArenaChangesNothing) {
  const Dense poisoner{.rows = "256"};
  InferRequest poison = Load(poisoner.Read(), OnDemand()).CreateInferRequest();
  const std::vector<std::pair<CNNNetwork, Blob::Ptr>> cases = {
      {Convolutional(), BlobOf({1, 8, 12, 12}, Noise(8 * 12 * 12, 1))},
      {Transformer("?"), Tokens(13)},
      {PlacesOfNonZeros(), BlobOf({16}, Noise(16, 1))}};
  // In f16, a GPU may run these as chains, whose counters must not be in the arena.
  for (const char* precision : {"f32", is_discrete_ ? "f16" : "f32"}) {
    for (const auto& [model, input] : cases) {
      const Config config = {{"INFERENCE_PRECISION_HINT", precision}};
      const Floats expected = Infer(Load(model, config), input);
      ExecutableNetwork network = Load(model, OnDemand(config));
      for (const float value : {NAN, 1e30F, NAN}) {
        Infer(poison, BlobOf({256, 128}, Floats(256 * 128, value)));
        EXPECT_EQ(Infer(network, input), expected);
        if (value > 0) network.Evict();
      }
    }
  }
}

TEST_F(Residency, RequestsKeepTheirTensorsAndTheirState) {
  ExecutableNetwork network = Load(RunningSum(), OnDemand());
  InferRequest request = network.CreateInferRequest();
  const Blob::Ptr input = request.GetInput(0);
  const Blob::Ptr output = request.GetOutput();
  input->CopyFrom(Floats{1, 2, 3, 4}.data());
  for (const float turns : {1, 2, 3}) {
    request.Infer();
    network.Evict();
    const Floats expected = {turns, 2 * turns, 3 * turns, 4 * turns};
    EXPECT_EQ(ValuesOf(output), expected);
    EXPECT_EQ(ValuesOf(request.QueryState()[0].GetState()), expected);
  }
  request.QueryState()[0].SetState(BlobOf({4}, {9, 8, 7, 6}));
  EXPECT_FALSE(IsResident(network));
  request.Infer();
  EXPECT_THAT(ValuesOf(output), ElementsAre(10, 10, 10, 10));
  EXPECT_EQ(ResidencyOf(network), Counts(1, 3, 3));
}

TEST_F(Residency, EveryKindOfPlanComesBackWhole) {
  const Config smallest = {{"OVER_BUDGET", "ADAPT"}, {"MEMORY_BUDGET", "75KiB"}};
  for (const Config& config :
       {smallest, Config{{"MAX_ALLOCATION", "64KiB"}}, Config{{"SHARE_WEIGHTS", "YES"}},
        Config{{"NUM_STREAMS", "3"}, {"PERF_COUNT", "YES"}}, Config{{"HOST_MEMORY_BUDGET", "0"}}}) {
    std::stringstream exported;
    Load(a.Read(), OnDemand(config)).Export(exported);
    ExecutableNetwork network = core.ImportNetwork(exported, device);
    for (int turn = 0; turn < 2; ++turn) {
      network.Evict();
      EXPECT_EQ(OnTheDevice(Device()), 0);
      InThreads(3, [&](int) { ExpectCorrect(a, network); });
    }
    EXPECT_EQ(ResidencyOf(network), Counts(1, 2, 2));
  }
}

TEST_F(Residency, LargeWeightsReturnInPiecesThatTheLayersWaitFor) {
  const Dense large{.rows = "1", .width = 1024, .layers = 3};
  const Blob::Ptr x = BlobOf({1, 1024}, Noise(1024, 1));
  const Floats expected = large.Expected(ValuesOf(x));
  for (const char* pinned : {"NONE", "0"}) {
    ExecutableNetwork network = Load(large.Read(), OnDemand({{"HOST_MEMORY_BUDGET", pinned}}));
    network.Evict();
    ResetPeaks();
    EXPECT_LT(Error(Infer(network, x), expected), 1e-5);
    EXPECT_GE(Calls("clEnqueueBarrierWithWaitList"), 2);
    ResetPeaks();
    EXPECT_LT(Error(Infer(network, x), expected), 1e-5);
    EXPECT_EQ(Calls("clEnqueueBarrierWithWaitList"), 0);
  }
}

TEST_F(Residency, WeightsWaitInPinnedMemoryWithinTheHostsBudget) {
  const auto pinned = [](const ExecutableNetwork& network) {
    return network.GetMemory().by_purpose.at("weights").at("usm_host");
  };
  core.SetConfig({{"HOST_MEMORY_BUDGET", std::to_string(a.WeightBytes() * 3 / 2)}}, device);
  ExecutableNetwork first = Load(a.Read(), OnDemand());
  const MemoryEstimate estimate = Estimate(b.Read(), OnDemand());
  ExecutableNetwork second = Load(b.Read(), OnDemand());
  first.Evict();
  second.Evict();
  EXPECT_EQ(pinned(first), is_discrete_ ? a.WeightBytes() : 0);
  EXPECT_EQ(pinned(second), 0);
  EXPECT_EQ(estimate.by_purpose.at("weights").at("usm_host"), 0);
  ExpectCorrect(a, first);
  ExpectCorrect(b, second);
  if (is_discrete_) {
    EXPECT_THROW(core.SetConfig({{"HOST_MEMORY_BUDGET", "1KiB"}}, device), InvalidArgument);
  }
  first.Close();
  EXPECT_EQ(pinned(Load(c.Read(), OnDemand())), is_discrete_ ? c.WeightBytes() : 0);
}

TEST_F(Residency, SharedWeightsLeaveWithTheLastNetworkThatUsesThem) {
  const Config shared = {{"SHARE_WEIGHTS", "YES"}};
  ExecutableNetwork first = Load(a.Read(), OnDemand(shared));
  ExecutableNetwork second = Load(a.Read(), OnDemand(shared));
  first.Evict();
  EXPECT_EQ(HeldBy("(shared weights)"), a.WeightBytes());
  second.Evict();
  EXPECT_EQ(HeldBy("(shared weights)"), 0);
  ExpectCorrect(a, first);
  ExpectCorrect(a, second);
  EXPECT_EQ(HeldBy("(shared weights)"), a.WeightBytes());

  SetBudgetFor(1);
  ExpectCorrect(b, Load(b.Read()));
  // Those of a network that stays are no room for others, and no cost to those that share them.
  const ExecutableNetwork fixed = Load(a.Read(), shared);
  ExpectCorrect(a, first);
  EXPECT_THROW(Load(b.Read(), OnDemand()), OverBudget);
  EXPECT_TRUE(IsResident(first));
}

TEST_F(Residency, AdaptPlansWithTheRoomThatIdleNetworksWouldLeave) {
  SetBudgetFor(1);
  const ExecutableNetwork idle = Load(a.Read(), OnDemand());
  const ExecutableNetwork adapted = Load(b.Read(), OnDemand({{"OVER_BUDGET", "ADAPT"}}));
  EXPECT_THAT(adapted.GetMemoryPlan().adaptations, ElementsAre());
  const Dense deep{.layers = 8};
  const ExecutableNetwork streamed = Load(deep.Read(), OnDemand({{"OVER_BUDGET", "ADAPT"}}));
  EXPECT_GT(streamed.GetMemoryPlan().streamed_weight_bytes, 0);
  ExpectCorrect(a, idle);
  ExpectCorrect(deep, streamed);
}

TEST_F(Residency, ARunningNetworkStaysAndOthersWaitForIt) {
  SetBudgetFor(1);
  const ExecutableNetwork waiter = Load(b.Read(), OnDemand());
  ExecutableNetwork running = Load(a.Read(), OnDemand());
  InferRequest request = running.CreateInferRequest();
  std::optional<Gate> gate("clEnqueueNDRangeKernel");
  request.StartAsync();
  gate->AwaitArrivals();
  std::array waits = {std::async(std::launch::async, [&] { ExpectCorrect(b, waiter); }),
                      std::async(std::launch::async, [&] { running.Evict(); }),
                      std::async(std::launch::async, [&] {
                        core.CreateDeviceBlob(device, ElementType::u8, {100'000});
                      })};
  for (auto& wait : waits) EXPECT_EQ(wait.wait_for(30ms), std::future_status::timeout);
  EXPECT_EQ(ResidencyOf(running), Counts(1, 0, 0));
  gate.reset();
  EXPECT_EQ(request.Wait(), OK);
  waits[1].get();
  waits[2].get();
  try {
    waits[0].get();
  } catch (const OverBudget& error) {
    EXPECT_THAT(error.holders, Contains(::testing::Key("(application)")));
  }
  EXPECT_EQ(ResidencyOf(running), Counts(0, 1, 0));
}

TEST_F(Residency, CancelEndsTheWaitForRoom) {
  SetBudgetFor(1);
  InferRequest waiter = Load(b.Read(), OnDemand()).CreateInferRequest();
  const ExecutableNetwork running = Load(a.Read(), OnDemand());
  InferRequest request = running.CreateInferRequest();
  std::optional<Gate> gate("clEnqueueNDRangeKernel");
  request.StartAsync();
  gate->AwaitArrivals();
  waiter.StartAsync();
  EXPECT_EQ(waiter.Wait(30), RESULT_NOT_READY);
  waiter.Cancel();
  EXPECT_THROW(waiter.Wait(20'000), InferCancelled);
  gate.reset();
  request.Wait();
  EXPECT_EQ(ResidencyOf(running), Counts(1, 0, 0));
  ExpectCorrect(b, waiter);
}

TEST_F(Residency, AnIdleNetworkLeavesAfterItsTimeout) {
  const ExecutableNetwork patient = Load(a.Read(), OnDemand({{"IDLE_TIMEOUT", "3600"}}));
  const ExecutableNetwork brief = Load(b.Read(), OnDemand({{"IDLE_TIMEOUT", "0.02"}}));
  for (int turn = 1; turn <= 2; ++turn) {
    EXPECT_TRUE(Eventually([&] { return ResidencyOf(brief) == Counts(0, turn, turn - 1); }));
    ExpectCorrect(b, brief);
  }
  EXPECT_EQ(ResidencyOf(patient), Counts(1, 0, 0));
}

TEST_F(Residency, EvictionsShowInTheTimelineAndInPrometheus) {
  ExecutableNetwork network = Load(Dense{.name = "seen"}.Read(), OnDemand());
  network.Evict();
  network.Evict();
  EXPECT_THAT(core.GetPrometheusText(), HasSubstr("network=\"seen\"} 0\n"));
  network.Prefetch();
  network.Prefetch();
  network.Evict();
  const std::string labels = "{device=\"" + Device().name + "\",network=\"seen\"} ";
  EXPECT_THAT(core.GetPrometheusText(),
              AllOf(HasSubstr("tonnage_resident" + labels + "0\n"),
                    HasSubstr("tonnage_evictions_total" + labels + "2\n"),
                    HasSubstr("tonnage_restores_total" + labels + "1\n")));
  network = {};
  std::vector<std::string> moves;
  for (const MemoryEvent& event : core.GetMemoryTimeline(device)) {
    if (event.owner == "seen" && !event.change) moves.push_back(event.kind);
  }
  EXPECT_THAT(moves, ElementsAre("eviction", "restore", "eviction"));
}

TEST_F(Residency, BadSettingsAndCallsNameTheirCause) {
  for (const auto& [key, value] : Config{
           {"RESIDENCY", "LAZY"}, {"MODEL_PRIORITY", "URGENT"}, {"HOST_MEMORY_BUDGET", "lots"}}) {
    const Config config = {{key, value}};
    EXPECT_THAT([&] { Load(a.Read(), config); }, ThrowsMessage<InvalidArgument>(HasSubstr(key)));
  }
  for (const char* seconds : {"-1", "nan", "inf", "1e30", "5s"})
    EXPECT_THROW(Load(a.Read(), OnDemand({{"IDLE_TIMEOUT", seconds}})), InvalidArgument);
  ExecutableNetwork fixed = Load(a.Read());
  EXPECT_THAT([&] { fixed.Evict(); }, ThrowsMessage<InvalidArgument>(HasSubstr("ON_DEMAND")));
  EXPECT_THAT(core.GetPrometheusText(), Not(HasSubstr("tonnage_resident")));
  fixed.ReleaseMemory();
  fixed.Prefetch();
  EXPECT_GT(fixed.GetMemory().breakdown.at("activations"), 0);
}

TEST_F(Residency, CloseFreesEverythingWhateverHandlesRemain) {
  for (const Config& config : {Config(), OnDemand(), OnDemand({{"SHARE_WEIGHTS", "YES"}})}) {
    ExecutableNetwork network = Load(a.Read(), config);
    InferRequest request = network.CreateInferRequest();
    const Floats result = Infer(request, BlobOf({8, 128}, Noise(8 * 128, 1)));
    const Blob::Ptr kept = network.CreateInferRequest().GetInput(0);
    ExecutableNetwork(network).Close();
    network.Close();
    EXPECT_EQ(network.GetMemory().current_bytes, 0);
    EXPECT_EQ(ResidencyOf(network), Counts(0, 0, 0));
    EXPECT_LE(Device().current_bytes, kept->byteSize());
    EXPECT_EQ(DeviceStatistics(), opencl_watch::Count().bytes_by_type);
    EXPECT_EQ(ValuesOf(request.GetOutput()), result);
    EXPECT_EQ(ValuesOf(kept), Floats(8 * 128));
    EXPECT_FALSE(network.GetMemoryPlan().layers.empty());
    const std::vector<std::function<void()>> calls = {
        [&] { request.Infer(); },    [&] { request.StartAsync(); },
        [&] { network.Prefetch(); }, [&] { network.CreateInferRequest(); },
        [&] { network.Evict(); },    [&] { network.ReleaseMemory(); }};
    for (const auto& call : calls)
      EXPECT_THAT(call, ThrowsMessage<InvalidArgument>(HasSubstr("is closed")));
  }
}

TEST_F(Residency, CloseLetsStartedInferencesEndEvenFromACallback) {
  ExecutableNetwork network = Load(RunningSum(), OnDemand());
  std::array requests = {network.CreateInferRequest(), network.CreateInferRequest()};
  requests[0].SetCompletionCallback([&] { network.Close(); });
  std::optional<Gate> gate("clEnqueueNDRangeKernel");
  for (InferRequest& request : requests) {
    request.SetInput(0, BlobOf({4}, {1, 2, 3, 4}));
    request.StartAsync();
  }
  auto closing = std::async(std::launch::async, [&] { network.Close(); });
  EXPECT_EQ(closing.wait_for(30ms), std::future_status::timeout);
  gate.reset();
  closing.get();
  EXPECT_EQ(Device().current_bytes, 0);
  for (InferRequest& request : requests) {
    EXPECT_EQ(request.Wait(), OK);
    EXPECT_THAT(ValuesOf(request.GetOutput()), ElementsAre(1, 2, 3, 4));
    EXPECT_THROW(request.QueryState()[0].GetState(), InvalidArgument);
  }
}

}  // namespace
}  // namespace tonnage::test
