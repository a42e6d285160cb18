// Memory rule 5, proved by failing each OpenCL call in turn.

#include <atomic>
#include <filesystem>
#include <fstream>

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

namespace fs = std::filesystem;

constexpr int kAllocationFailure = -4;
constexpr int kOutOfResources = -5;
constexpr int kBuildFailure = -11;

/// Fails the Nth of the OpenCL calls that it counts, and if persistent, all calls after it.
class Fault {
 public:
  Fault(int nth, bool persistent, bool counts_builds) {
    opencl_watch::SetHook([=, this](std::string_view function) {
      const bool builds = function.find("Program") != std::string_view::npos;
      if (!armed_) return 0;
      const bool is_nth = builds == counts_builds && calls_++ == nth;
      if (!is_nth && !(persistent && fired_)) return 0;
      fired_ = true;
      if (function == "clBuildProgram") return kBuildFailure;
      return nth % 2 ? kAllocationFailure : kOutOfResources;
    });
  }
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  ~Fault() { opencl_watch::SetHook(nullptr); }

  void Disarm() { armed_ = false; }
  bool fired() const { return fired_; }

 private:
  std::atomic<int> calls_ = 0;
  std::atomic<bool> armed_ = true;
  std::atomic<bool> fired_ = false;
};

/// Which calls a sweep fails: those that make programs, or all others.
enum class Target { kOtherCalls, kBuildsFromCache, kBuildsFromSource };

struct Scenario {
  CNNNetwork model;
  std::vector<Blob::Ptr> inputs;  ///< for one inference each
  Config config;
  bool grows = false;  ///< whether an inference enlarges the arena
};

class Faults : public OnDevice {
 protected:
  const Blob::Ptr image = BlobOf({1, 8, 12, 12}, Noise(8 * 12 * 12, 1));
  const Blob::Ptr rows = BlobOf({8, 128}, Noise(8 * 128, 1));

  /// Programs stay in memory under their folder's name, so a new name for it makes them load again.
  std::string NewNameFor(const std::string& folder) {
    std::string name = links_ + "/" + std::to_string(++names_);
    fs::create_directory_symlink(folder, name);
    return name;
  }

  void Sweep(const Scenario& scenario, Target target = Target::kOtherCalls) {
    const bool of_builds = target != Target::kOtherCalls;
    grows_ = scenario.grows;
    bystander_ = Load(Dense().Read()).CreateInferRequest();
    bystander_result_ = Infer(bystander_, rows);
    InferRequest request = Load(scenario.model, scenario.config).CreateInferRequest();
    expected_.clear();
    for (const Blob::Ptr& input : scenario.inputs) expected_.push_back(Infer(request, input));
    request = {};

    const std::string cache = NewFolder();
    if (target == Target::kBuildsFromCache) Load(scenario.model, {{"CACHE_DIR", cache}});
    for (const bool persistent : {false, true}) {
      int nth = 0;
      for (bool fired = true; fired && !HasFailure(); ++nth) {
        SCOPED_TRACE("call " + std::to_string(nth) + (persistent ? " and all after it" : ""));
        Scenario run = scenario;
        if (of_builds) run.config["CACHE_DIR"] = NewNameFor(cache);
        if (target == Target::kBuildsFromSource) run.config["CACHE_DIR"] = NewFolder();
        Fault fault(nth, persistent, of_builds);
        Live(run, fault);
        fired = fault.fired();
      }
      EXPECT_GT(nth, of_builds ? 2 : 20);
      std::cout << scenario.model.getName() << ": failed " << nth - 1 << " calls "
                << (persistent ? "for good\n" : "once\n");
    }
    bystander_ = {};
  }

  /// The same, for a network that takes turns with a rival in a budget that holds one of them.
  void SweepEvictions(Scenario scenario) {
    scenario.config["RESIDENCY"] = "ON_DEMAND";
    InferRequest request = Load(scenario.model, scenario.config).CreateInferRequest();
    expected_.clear();
    for (const Blob::Ptr& input : scenario.inputs) expected_.push_back(Infer(request, input));
    request = {};
    const CNNNetwork rival = Dense{.layers = 4}.Read();
    const Config on_demand = {{"RESIDENCY", "ON_DEMAND"}};
    SetDeviceBudget(Estimate(rival, on_demand).device_bytes + 1024);  // and the other's state
    bystander_ = Load(rival, on_demand).CreateInferRequest();
    bystander_result_ = Infer(bystander_, rows);
    for (const bool persistent : {false, true}) {
      int nth = 0;
      for (bool fired = true; fired && !HasFailure(); ++nth) {
        SCOPED_TRACE("call " + std::to_string(nth) + (persistent ? " and all after it" : ""));
        Fault fault(nth, persistent, false);
        TakeTurns(scenario, fault);
        fired = fault.fired();
      }
      EXPECT_GT(nth, 40);
    }
    bystander_ = {};
    core.SetConfig({{"DEVICE_MEMORY_BUDGET", "NONE"}});
  }

 private:
  /// A network's whole life, with each step retried if it fails.
  void Live(const Scenario& scenario, Fault& fault) {
    const std::int64_t objects = opencl_watch::Count().objects;
    const Statistics before = DeviceStatistics();
    ExecutableNetwork network;
    InferRequest request;
    Attempt(fault, network, [&] { network = Load(scenario.model, scenario.config); });
    Attempt(fault, network, [&] { request = network.CreateInferRequest(); });
    for (std::size_t i = 0; i < scenario.inputs.size(); ++i) {
      const bool is_last = i + 1 == scenario.inputs.size();
      if (is_last) network.ReleaseMemory();
      request.SetInput(0, scenario.inputs[i]);
      Attempt(fault, network, [&] {
        is_last ? request.StartAsync() : request.Infer();
        request.Wait();
      });
      EXPECT_LT(Error(ValuesOf(request.GetOutput()), expected_[i]), 1e-5);
    }
    request = {};
    network = {};
    EXPECT_EQ(DeviceStatistics(), before);
    EXPECT_EQ(opencl_watch::Count().bytes_by_type, before);
    EXPECT_EQ(opencl_watch::Count().objects, objects);
  }

  void TakeTurns(const Scenario& scenario, Fault& fault) {
    const std::int64_t objects = opencl_watch::Count().objects;
    const auto attempt = [&](const std::function<void()>& step) {
      try {
        return step();
      } catch (const OverBudget&) {
        throw;
      } catch (const OutOfMemory&) {
      } catch (const DeviceError&) {
      }
      ASSERT_TRUE(fault.fired());
      fault.Disarm();
      EXPECT_EQ(opencl_watch::Count().bytes_by_type, DeviceStatistics());
      EXPECT_EQ(opencl_watch::Count().busy_queues, 0);
      step();
    };
    ExecutableNetwork network;
    InferRequest request;
    attempt([&] { network = Load(scenario.model, scenario.config); });
    attempt([&] { request = network.CreateInferRequest(); });
    for (std::size_t i = 0; i < scenario.inputs.size(); ++i) {
      if (i == 0) {
        network.Evict();
        attempt([&] { network.Prefetch(); });
      } else {
        attempt([&] { EXPECT_EQ(Infer(bystander_, rows), bystander_result_); });
      }
      attempt([&] { EXPECT_LT(Error(Infer(request, scenario.inputs[i]), expected_[i]), 1e-5); });
    }
    network.Close();
    EXPECT_EQ(opencl_watch::Count().bytes_by_type, DeviceStatistics());
    EXPECT_EQ(opencl_watch::Count().objects, objects);
  }

  void Attempt(Fault& fault, ExecutableNetwork& network, const std::function<void()>& step) {
    const Statistics before = DeviceStatistics();
    const std::uint64_t allocations = Allocations();
    try {
      return step();
    } catch (const OutOfMemory&) {
    } catch (const DeviceError&) {
    }
    ASSERT_TRUE(fault.fired());
    fault.Disarm();
    const Statistics after = DeviceStatistics();
    if (after != before) {
      // The one exception: an arena that had to grow is left as after ReleaseMemory.
      ASSERT_TRUE(network && grows_ && Allocations() > allocations);
      network.ReleaseMemory();
      EXPECT_EQ(DeviceStatistics(), after);
    }
    EXPECT_EQ(opencl_watch::Count().bytes_by_type, after);
    EXPECT_EQ(opencl_watch::Count().busy_queues, 0);
    EXPECT_EQ(Infer(bystander_, rows), bystander_result_);
    step();
  }

  static std::uint64_t Allocations() {
    return Calls("clCreateBuffer") + Calls("clDeviceMemAllocINTEL") + Calls("clHostMemAllocINTEL");
  }

  const std::string links_ = NewFolder();
  int names_ = 0;
  InferRequest bystander_;
  bool grows_ = false;
  Floats bystander_result_;
  std::vector<Floats> expected_;
};

using SlowFaults = Faults;

TEST_F(Faults, InAConvolutionalModel) {
  Sweep({Convolutional(), {image, image}, {{"NUM_STREAMS", "2"}}});
}

TEST_F(Faults, InATransformer) {
  Sweep({Transformer("16"), {Tokens(16), Tokens(16)}, {{"PERF_COUNT", "YES"}}});
}

TEST_F(Faults, InADynamicModel) {
  Sweep({Transformer("?"), {Tokens(3), Tokens(16), Tokens(5)}, {}, true});
}

TEST_F(Faults, WithSizesFromDataAndWithState) {
  Sweep({PlacesOfNonZeros(), {BlobOf({16}, Noise(16, 1)), BlobOf({16}, Floats(16))}});
  const Blob::Ptr x = BlobOf({4}, {1, 2, 3, 4});
  Sweep({RunningSum(), {x, x, x}});
  const Blob::Ptr row = BlobOf({1, 64}, Noise(64, 1));
  Sweep({History(), {row, row, row, row}, {}, true});
}

TEST_F(Faults, InADecodersPromptAndSteps) {
  const auto tokens = [](std::int64_t count) {
    return BlobOf({1, count, 16}, Noise(16 * count, 1));
  };
  Sweep({Decoder(),
         {tokens(3), tokens(1), tokens(1)},
         {{"MAX_CONTEXT", "8"}, {"PREFILL_CHUNK", "2"}}});
}

TEST_F(Faults, WithSharedAndStreamedWeightsAndPartitions) {
  Sweep({Dense().Read(), {rows, rows}, {{"SHARE_WEIGHTS", "YES"}}});
  const Config smallest = {{"OVER_BUDGET", "ADAPT"}, {"MEMORY_BUDGET", "75KiB"}};
  const MemoryPlan plan = Estimate(Dense().Read(), smallest).plan;
  ASSERT_TRUE(plan.partitions > 1 && plan.streamed_weight_bytes > 0);
  Sweep({Dense().Read(), {rows, rows}, smallest});
}

TEST_F(SlowFaults, InTiles) {
  const Blob::Ptr wide = BlobOf({1, 8, 8, 128}, Noise(8 * 8 * 128, 1));
  const Config config = {{"OVER_BUDGET", "ADAPT"}, {"MEMORY_BUDGET", "180KiB"}};
  const CNNNetwork model = Hourglass("1,8,8,128", true);
  ASSERT_GT(Estimate(model, config).plan.regions.size(), 1);
  Sweep({model, {wide}, config});
}

TEST_F(SlowFaults, InTilesOfADynamicModelAndOnDemand) {
  const Blob::Ptr wide = BlobOf({1, 8, 8, 128}, Noise(8 * 8 * 128, 1));
  const Config config = {{"OVER_BUDGET", "ADAPT"}, {"MEMORY_BUDGET", "180KiB"}};
  Sweep({Hourglass("1,8,?,?"), {image, wide, wide}, config, true});
  SweepEvictions({Hourglass("1,8,8,128", true), {wide, wide}, config});
}

TEST_F(Faults, WhileEvictingAndRestoring) {
  SweepEvictions({Dense().Read(), {rows, rows}});
  const Blob::Ptr row = BlobOf({1, 64}, Noise(64, 1));
  SweepEvictions({History(), {row, row}});
}

TEST_F(SlowFaults, WhileEvictingAndRestoringEachKindOfPlan) {
  SweepEvictions({Dense().Read(), {rows, rows}, {{"SHARE_WEIGHTS", "YES"}, {"NUM_STREAMS", "2"}}});
  SweepEvictions({Dense().Read(), {rows, rows}, {{"HOST_MEMORY_BUDGET", "0"}}});
  core.SetConfig({{"HOST_MEMORY_BUDGET", "NONE"}});
  SweepEvictions(
      {Dense().Read(), {rows, rows}, {{"OVER_BUDGET", "ADAPT"}, {"MEMORY_BUDGET", "75KiB"}}});
  SweepEvictions({Transformer("?"), {Tokens(3), Tokens(16), Tokens(5)}});
}

TEST_F(Faults, WhileBuildingKernels) {
  for (const Target target : {Target::kBuildsFromCache, Target::kBuildsFromSource}) {
    Sweep({Dense().Read(), {rows}}, target);
  }
}

TEST_F(SlowFaults, WhileBuildingEachModelsKernels) {
  for (const Target target : {Target::kBuildsFromCache, Target::kBuildsFromSource}) {
    Sweep({Convolutional(), {image}}, target);
    Sweep({Transformer("16"), {Tokens(16)}}, target);
    Sweep({Transformer("?"), {Tokens(3), Tokens(16)}, {}, true}, target);
  }
}

TEST_F(Faults, ADamagedKernelCacheIsRebuilt) {
  const std::string cache = NewFolder();
  const auto built_from_source = [&] {
    ResetPeaks();
    ExpectCorrect({}, Load(Dense().Read(), {{"CACHE_DIR", NewNameFor(cache)}}));
    return Calls("clCreateProgramWithSource") > 0;
  };
  EXPECT_TRUE(built_from_source());
  EXPECT_FALSE(built_from_source());
  for (const auto& entry : fs::directory_iterator(cache)) {
    std::fstream(entry.path()).seekp(entry.file_size() / 2) << "damage";
  }
  EXPECT_TRUE(built_from_source());
  EXPECT_FALSE(built_from_source());
}

}  // namespace
}  // namespace tonnage::test
