// The ledger against the system's own figures: resident memory, and NVML on NVIDIA's cards.

#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <sstream>

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

std::int64_t ResidentBytes() {
  std::ifstream status("/proc/self/status");
  std::int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "RssAnon:") status >> kibibytes;
  }
  return kibibytes << 10;
}

using SlowSoak = OnDevice;

TEST_F(SlowSoak, TenThousandCyclesOnEightThreadsLeaveNothing) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 10;
  constexpr int kCyclesARound = 1000;
  struct Kind {
    CNNNetwork model;
    Blob::Ptr input;
    Config config;
  };
  const Blob::Ptr rows = BlobOf({8, 128}, Noise(8 * 128, 1));
  const std::vector<Kind> kinds = {
      {Convolutional(), BlobOf({1, 8, 12, 12}, Noise(8 * 12 * 12, 1)), {{"NUM_STREAMS", "2"}}},
      {Transformer("16"), Tokens(16)},
      {Transformer("?"), Tokens(5)},
      {Dense().Read(), rows, {{"SHARE_WEIGHTS", "YES"}}},
      {Dense().Read(), rows, {{"OVER_BUDGET", "ADAPT"}, {"MEMORY_BUDGET", "160KiB"}}}};
  std::vector<Floats> expected;
  expected.reserve(kinds.size());
  for (const Kind& kind : kinds)
    expected.push_back(Infer(Load(kind.model, kind.config), kind.input));

  std::vector<std::int64_t> resident;
  for (int round = 0; round < kRounds && !HasFailure(); ++round) {
    std::atomic<int> next = 0;
    InThreads(kThreads, [&](int) {
      for (int cycle = next++; cycle < kCyclesARound; cycle = next++) {
        const Kind& kind = kinds[cycle % kinds.size()];
        InferRequest request = Load(kind.model, kind.config).CreateInferRequest();
        request.SetInput(0, kind.input);
        cycle % 2 ? request.Infer() : request.StartAsync();
        ASSERT_TRUE(AddsUp(core.GetMemorySnapshot(device)));
        request.Wait();
        ASSERT_EQ(ValuesOf(request.GetOutput()), expected[cycle % kinds.size()]);
      }
    });
    EXPECT_EQ(Device().current_bytes, 0);
    resident.push_back(ResidentBytes());
    std::cout << (round + 1) * kCyclesARound << " cycles: " << resident.back() / 1024
              << " KiB resident, " << mallinfo2().uordblks / 1024 << " KiB of heap in use\n";
  }
  // The heaps of the threads settle in the first rounds. 4 MiB is 600 bytes a cycle.
  EXPECT_LT(resident.back() - resident.at(2), 4 * kMiB);
}

/// NVML counts all processes, so these tests need the card to themselves.
class Nvidia : public OnDevice {
 protected:
  void SetUp() override {
    const DeviceMemoryUsage usage = core.GetMetric(device, "GPU_DEVICE_MEMORY_USAGE");
    if (usage.sources.at("total") != "NVML") GTEST_SKIP() << "needs an NVIDIA GPU with NVML";
  }

  std::int64_t Nvml(const std::string& figure) const {
    return core.GetMetric(device, "GPU_DEVICE_MEMORY_USAGE").as<Statistics>().at(figure);
  }
};

TEST_F(Nvidia, NvmlRisesByEachFurtherNetworksFigure) {
  const std::string folder = NewFolder();
  std::vector<CNNNetwork> models = {Dense().Read(), Convolutional(), Dense{.rows = "200000"}.Read(),
                                    SparseWeights(folder, 128 * kMiB),
                                    SparseWeights(folder, 2048 * kMiB)};
  // Real models with static shapes, or with a dynamic batch, separated by colons.
  const char* more = std::getenv("TONNAGE_TEST_NVML_MODELS");
  std::istringstream paths(more ? more : "");
  for (std::string path; std::getline(paths, path, ':');) {
    models.emplace_back(core.ReadNetwork(path)).setBatchSize(32);
  }
  std::vector<std::vector<InferRequest>> loaded = {RunAllRequests(Load(Transformer("16")))};
  for (const CNNNetwork& model : models) {
    const std::int64_t before = Nvml("used");
    const auto network = Load(model, {{"INFERENCE_PRECISION_HINT", "f16"}, {"NUM_STREAMS", "2"}});
    loaded.push_back(RunAllRequests(network));
    const std::int64_t rise = Nvml("used") - before;
    const std::int64_t figure = network.GetMemory().device_bytes;
    std::cout << model.getName() << ": ledger " << figure << ", NVML " << rise << ", pinned "
              << network.GetMemory().host_bytes << '\n';
    EXPECT_LE(std::abs(rise - figure), std::max(figure / 50, 16 * kMiB));
  }
}

TEST_F(Nvidia, FreeMemoryFollowsAnotherProcess) {
  constexpr std::int64_t kHeld = 4096 * kMiB;
  const char* const marker = std::getenv("TONNAGE_TEST_HOLDER");
  if (marker) {  // This is the other process. It holds the memory until its input ends.
    const Blob::Ptr blob = core.CreateDeviceBlob(device, ElementType::u8, {kHeld});
    std::ofstream(marker).close();
    std::cin.get();
    return;
  }
  const std::string ready = NewFolder() + "/ready";
  const std::string command = "TONNAGE_TEST_HOLDER='" + ready + "' /proc/" +
                              std::to_string(getpid()) +
                              "/exe --gtest_filter=*FollowsAnotherProcess >/dev/null";
  const std::int64_t before = Nvml("free");
  FILE* holder = popen(command.c_str(), "w");
  ASSERT_NE(holder, nullptr);
  EXPECT_TRUE(Eventually([&] { return access(ready.c_str(), F_OK) == 0; }));
  const std::int64_t during = Nvml("free");
  EXPECT_EQ(Estimate(Dense().Read()).available_bytes, during);
  EXPECT_EQ(pclose(holder), 0);
  EXPECT_TRUE(Eventually([&] { return Nvml("free") > before - 16 * kMiB; }));
  std::cout << "free: " << before << ", then " << during << " beside " << kHeld
            << " and a context, then " << Nvml("free") << '\n';
  EXPECT_GE(before - during, kHeld);
  EXPECT_LE(before - during, kHeld + 1024 * kMiB);
}

TEST_F(Nvidia, FiveHundredCyclesReturnNvml) {
  const CNNNetwork model = Dense{.rows = "8192"}.Read();
  const auto cycle = [&] { RunAllRequests(Load(model, {{"NUM_STREAMS", "2"}})); };
  cycle();
  const std::int64_t after_first = Nvml("used");
  for (int i = 1; i < 500; ++i) cycle();
  std::cout << "used: " << after_first << " after 1 cycle, " << Nvml("used") << " after 500\n";
  EXPECT_LE(Nvml("used"), after_first);
}

TEST_F(Nvidia, AModelLargerThanFreeMemoryIsRefusedAndTheOthersGoOn) {
  const auto bystander = Load(Dense().Read());
  InferRequest bystander_request = bystander.CreateInferRequest();
  ExpectCorrect({}, bystander_request);
  const CNNNetwork model = SparseWeights(NewFolder(), 2048 * kMiB);
  std::vector<Blob::Ptr> ballast;
  while (Nvml("free") > 2000 * kMiB) {
    ballast.push_back(core.CreateDeviceBlob(device, ElementType::u8, {1024 * kMiB}));
  }
  const Statistics before = DeviceStatistics();
  std::cout << "free: " << Nvml("free") << ", needed: " << Estimate(model).device_bytes << '\n';
  EXPECT_THAT([&] { Load(model); }, ThrowsMessage<OutOfMemory>(HasSubstr("out of memory")));
  EXPECT_EQ(DeviceStatistics(), before);
  ExpectCorrect({}, bystander);

  // Small allocations skip the check of free memory, so here the driver itself refuses.
  const auto fill = [&] {
    for (int i = 0; i < 256; ++i) {
      ballast.push_back(core.CreateDeviceBlob(device, ElementType::u8, {16 * kMiB}));
    }
  };
  EXPECT_THROW(fill(), OutOfMemory);
  ExpectCorrect({}, bystander_request);
  ballast.clear();
  ExpectCorrect({}, bystander);
  RunAllRequests(Load(model));
}

}  // namespace
}  // namespace tonnage::test
