#include "execution/fixture.hpp"

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <thread>

namespace tonnage::test {
namespace {

std::string TestDevice() {
  const char* name = std::getenv("TONNAGE_TEST_DEVICE");
  return name ? name : "AUTO";
}

}  // namespace

Config BaseConfig() {
  Config config = {{"INFERENCE_PRECISION_HINT", "f32"}};
  // A CPU driver takes seconds to build each of the tiled kernels that a GPU gets.
  if (std::getenv("OPENCL_WATCH_AS_GPU")) config["FORCE_KERNELS"] = "reference";
  return config;
}

OnDevice::OnDevice() : device(TestDevice()) {
  core.SetConfig(BaseConfig());
  core.CreateDeviceBlob(device, ElementType::u8, {1});  // Opens the device, with its own queue.
  objects_before_ = opencl_watch::Count().objects;
  ResetPeaks();
}

void OnDevice::TearDown() {
  opencl_watch::SetHook(nullptr);
  core.SetConfig({{"DEVICE_MEMORY_BUDGET", "NONE"}});
  for (const std::string& folder : folders_) std::filesystem::remove_all(folder);

  const opencl_watch::Counts outside = opencl_watch::Count();
  EXPECT_TRUE(core.GetMemorySnapshot(device).owners.empty());
  EXPECT_EQ(Device().current_bytes, 0);
  EXPECT_EQ(outside.bytes, 0);
  EXPECT_EQ(outside.objects, objects_before_);
  EXPECT_EQ(outside.busy_queues, 0);
  EXPECT_TRUE(Eventually([] { return opencl_watch::Count().undestroyed_bytes == 0; }));
}

ExecutableNetwork OnDevice::Load(const CNNNetwork& network, const Config& config) {
  return core.LoadNetwork(network, device, config);
}

MemoryEstimate OnDevice::Estimate(const CNNNetwork& network, const Config& config) const {
  return core.EstimateMemory(network, device, config);
}

MemoryFigures OnDevice::Device() const { return core.GetMemorySnapshot(device).device; }

Statistics OnDevice::DeviceStatistics() const {
  return core.GetMetric(device, GPU_METRIC_KEY(MEMORY_STATISTICS));
}

void OnDevice::SetDeviceBudget(std::uint64_t bytes) {
  core.SetConfig({{"DEVICE_MEMORY_BUDGET", std::to_string(bytes)}}, device);
}

void OnDevice::ResetPeaks() {
  core.ResetPeakMemory(device);
  opencl_watch::Reset();
}

void OnDevice::ExpectLedgerAgreesWithOpenCl() const {
  const opencl_watch::Counts outside = opencl_watch::Count();
  EXPECT_EQ(DeviceStatistics(), outside.bytes_by_type);
  EXPECT_EQ(core.GetMetric(device, "GPU_PEAK_MEMORY").as<std::uint64_t>(), outside.peak_bytes);
}

std::string OnDevice::NewFolder() {
  std::string path = ::testing::TempDir() + "tonnage-test-XXXXXX";
  if (!mkdtemp(path.data())) throw std::runtime_error("Cannot make " + path);
  return folders_.emplace_back(path);
}

Gate::Gate(const std::string& function) {
  opencl_watch::SetHook([function, shared = shared_](std::string_view called) {
    if (called != function) return 0;
    std::unique_lock lock(shared->mutex);
    ++shared->arrivals;
    shared->changed.notify_all();
    shared->changed.wait(lock, [&] { return shared->open; });
    return 0;
  });
}

Gate::~Gate() {
  opencl_watch::SetHook(nullptr);
  Open();
}

void Gate::AwaitArrivals(int count) const {
  std::unique_lock lock(shared_->mutex);
  EXPECT_TRUE(shared_->changed.wait_for(lock, std::chrono::minutes(2),
                                        [&] { return shared_->arrivals >= count; }));
}

void Gate::Open() const {
  const std::lock_guard lock(shared_->mutex);
  shared_->open = true;
  shared_->changed.notify_all();
}

Statistics StatisticsOf(const ExecutableNetwork& network) {
  return network.GetMetric(GPU_METRIC_KEY(MEMORY_STATISTICS));
}

Statistics operator+(Statistics a, const Statistics& b) {
  for (const auto& [key, bytes] : b) a[key] += bytes;
  return a;
}

std::uint64_t Total(const Statistics& statistics) {
  std::uint64_t sum = 0;
  for (const auto& [key, bytes] : statistics) sum += bytes;
  return sum;
}

bool AddsUp(const MemorySnapshot& snapshot) {
  Statistics rest = snapshot.device.statistics + snapshot.device.breakdown;
  for (const MemoryFigures& owner : snapshot.owners) {
    if (Total(owner.statistics) != owner.current_bytes) return false;
    for (const auto& [key, bytes] : owner.statistics + owner.breakdown) rest.at(key) -= bytes;
  }
  return std::ranges::all_of(rest, [](const auto& entry) { return entry.second == 0; });
}

bool Eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 20'000; ++tries) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

void InThreads(int count, const std::function<void(int)>& job) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back([&job, i] { EXPECT_NO_THROW(job(i)); });
}

std::uint64_t Calls(const std::string& function) { return opencl_watch::Count().calls[function]; }

Blob::Ptr BlobOf(const Shape& shape, const Floats& values) {
  auto blob = Blob::Create(ElementType::f32, shape);
  blob->CopyFrom(values.data());
  return blob;
}

Blob::Ptr Tokens(std::int64_t length) {
  auto blob = Blob::Create(ElementType::i64, {1, length});
  for (std::int64_t i = 0; i < length; ++i) blob->data<std::int64_t>()[i] = i * 7 % 50;
  return blob;
}

Floats ValuesOf(const Blob::Ptr& blob) {
  if (blob->element_type() == ElementType::i64) {
    return {blob->data<std::int64_t>(), blob->data<std::int64_t>() + blob->size()};
  }
  Floats values(blob->size());
  blob->CopyTo(values.data());
  return values;
}

Floats Infer(InferRequest& request, const Blob::Ptr& input) {
  request.SetInput(0, input);
  request.Infer();
  return ValuesOf(request.GetOutput());
}

Floats Infer(const ExecutableNetwork& network, const Blob::Ptr& input) {
  InferRequest request = network.CreateInferRequest();
  return Infer(request, input);
}

double Error(const Floats& actual, const Floats& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

void ExpectCorrect(const Dense& model, InferRequest& request, std::int64_t rows) {
  const Floats x = Noise(rows * model.width, rows);
  EXPECT_LT(Error(Infer(request, BlobOf({rows, model.width}, x)), model.Expected(x)), 1e-5);
}

void ExpectCorrect(const Dense& model, const ExecutableNetwork& network, std::int64_t rows) {
  InferRequest request = network.CreateInferRequest();
  ExpectCorrect(model, request, rows);
}

std::vector<InferRequest> RunAllRequests(const ExecutableNetwork& network) {
  std::vector<InferRequest> requests(
      network.GetMetric("OPTIMAL_NUMBER_OF_INFER_REQUESTS").as<int>());
  for (InferRequest& request : requests) request = network.CreateInferRequest();
  for (InferRequest& request : requests) request.StartAsync();
  for (InferRequest& request : requests) request.Wait();
  return requests;
}

}  // namespace tonnage::test
