// Requests: their tensors, asynchronous runs, callbacks, cancellation and lifetimes.

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <optional>
#include <sstream>

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

constexpr const char* kLaunch = "clEnqueueNDRangeKernel";

class Request : public OnDevice {
 protected:
  InferRequest Prepared(const ExecutableNetwork& network) const {
    InferRequest request = network.CreateInferRequest();
    request.GetBlob("x")->CopyFrom(x.data());
    return request;
  }
  bool IsRight(const Blob::Ptr& output) const { return Error(ValuesOf(output), y) < 1e-5; }
  bool BecomesEmpty() const {
    return Eventually([&] { return core.GetMemorySnapshot(device).owners.empty(); });
  }

  const Dense dense = {};
  const CNNNetwork model = dense.Read();
  const Floats x = Noise(8 * 128, 1);
  const Floats y = dense.Expected(x);
};

TEST_F(Request, TensorsAreItsOwnOrTheCallersOrOnTheDevice) {
  InferRequest request = Prepared(Load(model));
  request.Infer();
  EXPECT_TRUE(IsRight(request.GetBlob("y")));

  Floats output(y.size());
  request.SetBlob("y", Blob::Wrap(ElementType::f32, {8, 128}, output.data()));
  request.Infer();
  EXPECT_LT(Error(output, y), 1e-5);

  for (const char* name : {"x", "y"}) {
    request.SetBlob(name, core.CreateDeviceBlob(device, ElementType::f32, {8, 128}));
  }
  request.GetBlob("x")->CopyFrom(x.data());
  ResetPeaks();
  request.Infer();
  EXPECT_EQ(Calls("clEnqueueWriteBuffer") + Calls("clEnqueueReadBuffer") +
                Calls("clEnqueueCopyBuffer") + Calls("clEnqueueMemcpyINTEL"),
            0);
  EXPECT_TRUE(IsRight(request.GetBlob("y")));
  EXPECT_THAT([&] { request.GetBlob("y")->data(); },
              ThrowsMessage<InvalidArgument>(HasSubstr("CopyTo")));
}

TEST_F(Request, AnOutputMayFeedTheNextInferenceButNotItsOwn) {
  InferRequest request = Prepared(Load(model));
  request.Infer();
  EXPECT_LT(Error(Infer(request, request.GetOutput()), dense.Expected(y)), 1e-5);

  const Blob::Ptr both = core.CreateDeviceBlob(device, ElementType::f32, {8, 128});
  request.SetOutput(0, both);
  EXPECT_THAT([&] { Infer(request, both); },
              ThrowsMessage<InvalidArgument>(HasSubstr("shares memory")));
}

TEST_F(Request, MistakesAreNamedWithWhatIsValid) {
  const auto network = Load(model);
  InferRequest request = network.CreateInferRequest();
  const std::map<std::string, std::function<void()>> mistakes = {
      {"inputs are 'x'", [&] { request.GetBlob("z"); }},
      {"the network has 1", [&] { request.GetOutput(1); }},
      {"[8,128]",
       [&] {
         request.SetBlob("x", Blob::Create(ElementType::f32, {8, 127}));
       }},
      {"is f32",
       [&] {
         request.SetBlob("x", Blob::Create(ElementType::i32, {8, 128}));
       }},
      {"PERF_COUNT=YES", [&] { request.GetPerformanceCounts(); }},
      {"NETWORK_NAME", [&] { network.GetMetric("NAME"); }},
      {"FULL_DEVICE_NAME", [&] { core.GetMetric(device, "NAME"); }},
      {"MODEL_PTR", [&] { core.GetMetric(device, "MAX_BATCH_SIZE"); }},
      {"NUM_STREAMS",
       [&] {
         Load(model, {{"STREAMS", "2"}});
       }},
      {"1 to 64",
       [&] {
         Load(model, {{"NUM_STREAMS", "0"}});
       }},
      {"FAIL, ADAPT",
       [&] {
         core.SetConfig({{"OVER_BUDGET", "adapt"}});
       }},
      {"devices present", [&] { core.LoadNetwork(model, "GPU.99"); }},
      {"CreateInferRequest", [&] { InferRequest().Infer(); }}};
  for (const auto& [text, mistake] : mistakes) {
    EXPECT_THAT(mistake, ThrowsMessage<InvalidArgument>(HasSubstr(text)));
  }
  ExpectCorrect(dense, request);
}

TEST_F(Request, ConfigComesFromTheLoadThenTheCore) {
  core.SetConfig({{"GPU_THROUGHPUT_STREAMS", "3"}}, device);
  EXPECT_EQ(Load(model).GetConfig("NUM_STREAMS").as<int>(), 3);
  EXPECT_EQ(Core().GetConfig(device, "NUM_STREAMS").as<int>(), 1);
  const auto network = Load(model, {{"NUM_STREAMS", "2"}});
  EXPECT_EQ(network.GetConfig("NUM_STREAMS").as<int>(), 2);

  std::stringstream file;
  network.Export(file);
  const auto imported = core.ImportNetwork(file, device);
  EXPECT_EQ(StatisticsOf(imported), StatisticsOf(network));
  ExpectCorrect(dense, imported);
}

TEST_F(Request, ProgressReachesEachTotalAndMayAbandonTheLoad) {
  std::map<std::string, bool> finished;
  core.LoadNetwork(model, device, {}, [&](std::string_view phase, auto done, auto total) {
    finished[std::string(phase)] = done == total;
  });
  EXPECT_EQ(finished, (decltype(finished){{"plan", true}, {"weights", true}, {"kernels", true}}));
  const auto abandon = [](std::string_view phase, auto done, auto) {
    if (phase == "kernels" && done) throw std::domain_error("enough");
  };
  EXPECT_THROW(core.LoadNetwork(model, device, {}, abandon), std::domain_error);
}

TEST_F(Request, PerformanceCountsKeepTransfersApart) {
  const auto network = Load(model, {{"PERF_COUNT", "YES"}});
  InferRequest request = Prepared(network);
  request.Infer();
  const std::vector<ProfileInfo> profile = request.GetProfile();
  const std::vector<LayerMemory> layers = network.GetMemoryPlan().layers;
  ASSERT_EQ(profile.size(), layers.size() + 2);
  EXPECT_EQ(request.GetPerformanceCounts().size(), profile.size());
  EXPECT_EQ(profile.front().layer_type, "Upload");
  EXPECT_EQ(profile.back().layer_type, "Download");
  for (std::size_t i = 0; i < layers.size(); ++i) {
    EXPECT_EQ(profile[i + 1].exec_type, layers[i].kernel);
    EXPECT_GT(profile[i + 1].nanoseconds, 0);
  }
}

TEST_F(Request, WaitReportsEachStateAndARunningRequestIsBusy) {
  InferRequest request = Prepared(Load(model));
  EXPECT_EQ(request.Wait(), INFER_NOT_STARTED);
  const Gate gate(kLaunch);
  request.StartAsync();
  EXPECT_EQ(request.Wait(InferRequest::STATUS_ONLY), RESULT_NOT_READY);
  EXPECT_EQ(request.Wait(2), RESULT_NOT_READY);
  EXPECT_THROW(request.StartAsync(), RequestBusy);
  EXPECT_THROW(request.GetOutput(), RequestBusy);
  gate.Open();
  EXPECT_EQ(request.Wait(), OK);
  EXPECT_TRUE(IsRight(request.GetOutput()));
}

TEST_F(Request, StreamsRunSideBySideAndFurtherRequestsWait) {
  const auto network = Load(model, {{"NUM_STREAMS", "3"}});
  std::vector<InferRequest> requests;
  const auto input = [](std::size_t i) { return Noise(8 * 128, i); };
  for (std::size_t i = 0; i < 7; ++i) {
    requests.emplace_back(network.CreateInferRequest()).SetInput(0, BlobOf({8, 128}, input(i)));
  }
  ResetPeaks();
  const Gate gate(kLaunch);
  for (InferRequest& request : requests) request.StartAsync();
  gate.AwaitArrivals(3);
  EXPECT_EQ(Calls(kLaunch), 3);
  gate.Open();
  for (std::size_t i = 0; i < requests.size(); ++i) {
    requests[i].Wait();
    EXPECT_LT(Error(ValuesOf(requests[i].GetOutput()), dense.Expected(input(i))), 1e-5);
  }
}

TEST_F(Request, ThreadsShareANetworkWhileItsMemoryIsReleased) {
  auto network = Load(model, {{"NUM_STREAMS", "2"}});
  InThreads(6, [&](int thread) {
    InferRequest request = Prepared(network);
    for (int round = 0; round < 50; ++round) {
      if (thread == 0) network.ReleaseMemory();
      thread % 2 ? request.Infer() : request.StartAsync();
      request.Wait();
      ASSERT_TRUE(IsRight(request.GetOutput()));
    }
  });
}

TEST_F(Request, ACallbackReadsTheOutputsAndStartsAgain) {
  InferRequest request = Prepared(Load(model));
  int runs = 0;
  request.SetCompletionCallback([&](InferRequest finished, StatusCode status) {
    EXPECT_EQ(status, OK);
    EXPECT_TRUE(IsRight(finished.GetOutput()));
    if (++runs < 20) finished.StartAsync();
  });
  request.StartAsync();
  request.Wait();
  EXPECT_EQ(runs, 20);
}

TEST_F(Request, ACallbackMayRunAnotherRequestOfTheSameStream) {
  const auto network = Load(model);
  InferRequest first = Prepared(network);
  InferRequest second = Prepared(network);
  first.SetCompletionCallback([&] {
    second.StartAsync();
    second.Wait();
  });
  first.StartAsync();
  first.Wait();
  EXPECT_TRUE(IsRight(second.GetOutput()));
}

TEST_F(Request, WaitRethrowsWhatTheCallbackThrew) {
  InferRequest request = Prepared(Load(model));
  request.SetCompletionCallback([] { throw std::domain_error("mine"); });
  request.StartAsync();
  EXPECT_THROW(request.Wait(), std::domain_error);
  ExpectCorrect(dense, request);
}

TEST_F(Request, CancelStopsARunningInferenceAndOneThatWaits) {
  const auto network = Load(Dense{.layers = 24}.Read());
  std::array requests = {Prepared(network), Prepared(network)};
  std::atomic<int> told = 0;
  ResetPeaks();
  const Gate gate(kLaunch);
  for (InferRequest& request : requests) {
    request.SetCompletionCallback(
        [&](const InferRequest&, StatusCode status) { told += status == INFER_CANCELLED; });
    request.StartAsync();
  }
  gate.AwaitArrivals();
  for (InferRequest& request : requests) request.Cancel();
  gate.Open();
  for (InferRequest& request : requests) EXPECT_THROW(request.Wait(), InferCancelled);
  EXPECT_EQ(told, 2);
  EXPECT_EQ(Calls(kLaunch), 1);

  requests[0].Cancel();  // It is idle, so this has no effect.
  ExpectCorrect({.layers = 24}, requests[0]);
}

TEST_F(Request, CoreNetworkAndRequestGoInAnyOrderWhileItRuns) {
  std::array order = {0, 1, 2};
  do {
    std::optional<Core> own(std::in_place);
    auto network = own->LoadNetwork(model, device, BaseConfig());
    InferRequest request = Prepared(network);
    const Blob::Ptr output = request.GetOutput();
    request.StartAsync();
    for (const int which : order) {
      if (which == 0) own.reset();
      if (which == 1) network = {};
      if (which == 2) request = {};
    }
    EXPECT_TRUE(IsRight(output));
    EXPECT_EQ(Device().current_bytes, output->byteSize());
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Request, ACallbackMayDropEverything) {
  for (int round = 0; round < 20; ++round) {
    auto own = std::make_unique<Core>(core);
    auto network = own->LoadNetwork(model, device);
    InferRequest request = Prepared(network);
    std::promise<void> started;
    request.SetCompletionCallback([&, go = started.get_future().share()] {
      go.wait();
      own.reset();
      network = {};
      request = {};
    });
    request.StartAsync();
    started.set_value();
    ASSERT_TRUE(BecomesEmpty());
  }
}

TEST_F(Request, TheProcessExitsCleanlyWithWorkInFlight) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_running = [&] {
    static ExecutableNetwork network = Load(model, {{"NUM_STREAMS", "2"}});
    static std::array requests = {Prepared(network), Prepared(network), Prepared(network)};
    for (InferRequest& request : requests) {
      request.SetCompletionCallback(
          [](InferRequest finished, StatusCode) { finished.StartAsync(); });
      request.StartAsync();
    }
    std::exit(0);
  };
  EXPECT_EXIT(exit_while_running(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tonnage::test
