#include <fstream>

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

using ErrorFields = OnDevice;

template <class Error, class Action>
Error Thrown(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  ADD_FAILURE() << "Nothing was thrown";
  return Error("none");
}

TEST_F(ErrorFields, NameTheFile) {
  const std::string path = NewFolder() + "/model.onnx";
  const auto read = [&] { core.ReadNetwork(path); };
  EXPECT_EQ(Thrown<InvalidModel>(read).path, path);
  std::ofstream(path) << "<net version='11'><layers";
  EXPECT_EQ(Thrown<InvalidModel>(read).path, path);
}

TEST_F(ErrorFields, NameTheLayerThatCannotTakeAShape) {
  CNNNetwork network = Dense().Read();
  const auto error = Thrown<InvalidArgument>([&] { network.reshape({{"x", {8, 5}}}); });
  EXPECT_EQ(error.layer_type, "MatMul");
  EXPECT_TRUE(core.QueryNetwork(network, device).supportedLayersMap.contains(error.layer));
}

TEST_F(ErrorFields, SayWhatABudgetLacksAndWhoHoldsIt) {
  const std::uint64_t needed = Estimate(Dense().Read()).device_bytes;
  const auto own = Thrown<OverBudget>([&] { Load(Dense().Read(), {{"MEMORY_BUDGET", "1000"}}); });
  EXPECT_EQ(own.budget_key, "MEMORY_BUDGET");
  EXPECT_EQ(own.needed_bytes, needed);
  EXPECT_EQ(own.available_bytes, 1000);

  const ExecutableNetwork first = Load(Dense{.name = "first"}.Read());
  SetDeviceBudget(needed + 1000);
  const auto shared = Thrown<OverBudget>([&] { Load(Dense().Read()); });
  EXPECT_EQ(shared.budget_key, "DEVICE_MEMORY_BUDGET");
  EXPECT_EQ(shared.needed_bytes, needed);
  EXPECT_EQ(shared.available_bytes, 1000);
  EXPECT_EQ(shared.holders, (Statistics{{"first", needed}}));
}

TEST_F(ErrorFields, GiveTheLayerAndTheStatusOfAFailedLaunch) {
  constexpr int kInvalidKernelArgs = -52;
  InferRequest request = Load(Dense().Read()).CreateInferRequest();
  opencl_watch::SetHook([](std::string_view call) {
    return call == "clEnqueueNDRangeKernel" ? kInvalidKernelArgs : 0;
  });
  const auto error = Thrown<DeviceError>([&] { request.Infer(); });
  EXPECT_EQ(error.status, kInvalidKernelArgs);
  EXPECT_EQ(error.layer_type, "MatMul");

  request.StartAsync();
  EXPECT_EQ(Thrown<DeviceError>([&] { request.Wait(); }).layer, error.layer);
}

}  // namespace
}  // namespace tonnage::test
