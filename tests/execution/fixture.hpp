#pragma once

#include <gmock/gmock.h>

#include <condition_variable>
#include <functional>
#include <mutex>

#include "execution/models.hpp"
#include "opencl_watch/opencl_watch.hpp"

namespace tonnage::test {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// What every test's Core starts from: f32.
Config BaseConfig();

/// Runs on TONNAGE_TEST_DEVICE. Each test must leave the device empty, by the ledger and by
/// the count of OpenCL calls.
class OnDevice : public ::testing::Test {
 protected:
  OnDevice();
  void TearDown() override;

  ExecutableNetwork Load(const CNNNetwork& network, const Config& config = {});
  MemoryEstimate Estimate(const CNNNetwork& network, const Config& config = {}) const;
  MemoryFigures Device() const;
  Statistics DeviceStatistics() const;
  void SetDeviceBudget(std::uint64_t bytes);
  /// Starts the device's peak and the outside counts anew.
  void ResetPeaks();
  /// Compares the bytes by type and the peak with the count of OpenCL calls.
  void ExpectLedgerAgreesWithOpenCl() const;
  /// A new folder, which goes with the test.
  std::string NewFolder();

  Core core;
  const std::string device;

 private:
  std::int64_t objects_before_ = 0;
  std::vector<std::string> folders_;
};

/// Holds every thread that makes a certain OpenCL call, until it is opened or goes.
class Gate {
 public:
  explicit Gate(const std::string& function);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate();

  void AwaitArrivals(int count = 1) const;
  void Open() const;

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable changed;
    int arrivals = 0;
    bool open = false;
  };

  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

Statistics StatisticsOf(const ExecutableNetwork& network);
Statistics operator+(Statistics a, const Statistics& b);
std::uint64_t Total(const Statistics& statistics);
/// Whether the owners' bytes by type and by purpose add up to the device's.
bool AddsUp(const MemorySnapshot& snapshot);
/// Polls for up to 20 seconds.
bool Eventually(const std::function<bool()>& condition);
/// Runs `job(0)` to `job(count - 1)` side by side. An exception fails the test.
void InThreads(int count, const std::function<void(int)>& job);
std::uint64_t Calls(const std::string& function);

Blob::Ptr BlobOf(const Shape& shape, const Floats& values);
Blob::Ptr Tokens(std::int64_t length);
Floats ValuesOf(const Blob::Ptr& blob);
/// Sets the one input, runs, and gives the one output.
Floats Infer(InferRequest& request, const Blob::Ptr& input);
Floats Infer(const ExecutableNetwork& network, const Blob::Ptr& input);
/// The relative L2 error, or infinity if the sizes differ.
double Error(const Floats& actual, const Floats& expected);

/// Runs seeded rows through a request of `model`, and compares with the host's result.
void ExpectCorrect(const Dense& model, InferRequest& request, std::int64_t rows = 8);
void ExpectCorrect(const Dense& model, const ExecutableNetwork& network, std::int64_t rows = 8);
/// Creates the requests that the load reserved room for, and runs them all at once.
std::vector<InferRequest> RunAllRequests(const ExecutableNetwork& network);

}  // namespace tonnage::test
