// Steps before and after a network. tests/python/test_preprocess.py compares them with OpenVINO's.

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

using Processing = OnDevice;

TEST_F(Processing, StepsRunInOrderAndAreEstimated) {
  const Dense model = {.rows = "2", .width = 2, .layers = 1};
  CNNNetwork network = model.Read();
  network.addPreprocessing(
      "x", ElementType::u8, {3, 2},
      {steps::Crop{.axis = 0, .begin = 1}, steps::Convert{ElementType::f32},
       steps::Reverse{.axis = -1}, steps::Subtract{{10, 20}, 1}, steps::Transpose{{1, 0}}});
  network.addPostprocessing("y", {steps::Divide{{-0.5}}});

  const std::vector<std::uint8_t> bytes = {99, 99, 1, 2, 30, 40};
  const Blob::Ptr input = Blob::Create(ElementType::u8, {3, 2});
  input->CopyFrom(bytes.data());
  Floats expected = model.Expected({-8, 30, -19, 10});
  for (float& value : expected) value *= -2;
  ASSERT_NE(expected, Floats(4));
  const ExecutableNetwork loaded = Load(network);
  EXPECT_LT(Error(Infer(loaded, input), expected), 1e-6);
  EXPECT_EQ(Estimate(network).peak_bytes, loaded.GetMemory().peak_bytes);
}

TEST_F(Processing, AWrongStepIsNamedAndChangesNothing) {
  CNNNetwork network = Dense().Read();
  const std::vector<std::pair<ProcessingStep, std::string>> mistakes = {
      {steps::Convert{ElementType::i32}, "gives i32 [8,128], but the model takes f32"},
      {steps::Reverse{2}, "has no axis 2"},
      {steps::Transpose{{0, 0}}, "not an order of 2 axes"},
      {steps::Subtract{}, "needs finite values"},
      {steps::Crop{0, INT64_MAX, INT64_MIN}, "leaves nothing"},
      {steps::Resize{{0, 1}, {8}}, "1 sizes for 2 axes"},
      {steps::Resize{{1, -1}, {8, 8}}, "resized twice"},
      {steps::Resize{{0}, {-1}}, "not a size"}};
  for (const auto& mistake : mistakes) {
    const auto add = [&] {
      network.addPreprocessing("x", ElementType::f32, {8, 128}, {mistake.first});
    };
    EXPECT_THAT(add, ThrowsMessage<InvalidArgument>(HasSubstr(mistake.second)));
  }
  ExpectCorrect(Dense(), Load(network));
}

}  // namespace
}  // namespace tonnage::test
