// Sizes that the load does not know: dynamic shapes, sizes that depend on data, and state.

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

using Shapes = OnDevice;

Blob::Ptr Scalar(std::int64_t value) {
  auto blob = Blob::Create(ElementType::i64, {});
  blob->CopyFrom(&value);
  return blob;
}

TEST_F(Shapes, MemoryIsThatOfTheLargestShapeAndNothingIsBuiltAfterWarmUp) {
  const auto network = Load(Transformer("?"));
  InferRequest request = network.CreateInferRequest();
  for (const std::int64_t length : {1, 3, 16, 90}) Infer(request, Tokens(length));
  const MemoryFigures longest = network.GetMemory();
  const MemoryEstimate estimate = Estimate(Transformer("?"), {{"DATA_SHAPE", "x[1,90]"}});
  EXPECT_TRUE(estimate.exact);
  EXPECT_EQ(estimate.by_purpose, longest.by_purpose);
  EXPECT_EQ(estimate.peak_bytes, longest.peak_bytes);
  ExpectLedgerAgreesWithOpenCl();

  ResetPeaks();
  for (std::int64_t length = 1; length <= 90; ++length) Infer(request, Tokens(length));
  EXPECT_EQ(opencl_watch::Count().largest_allocation, 0);
  EXPECT_EQ(Calls("clBuildProgram"), 0);
  EXPECT_LT(Error(Infer(request, Tokens(16)), Infer(Load(Transformer("16")), Tokens(16))), 1e-5);
}

TEST_F(Shapes, MoreShapesThanThePlanCacheHoldsStillRun) {
  const Dense model = {.rows = "?", .layers = 2};
  InferRequest request = Load(model.Read()).CreateInferRequest();
  const Floats zeros(1100 * 128);
  for (std::int64_t rows = 1100; rows >= 0; --rows) {
    request.SetInput(0, BlobOf({rows, 128}, zeros));
    request.Infer();
    ASSERT_EQ(request.GetOutput()->shape(), (Shape{rows, 128}));
  }
  ExpectCorrect(model, request, 1100);
}

TEST_F(Shapes, AnOutputThatIsHeldOutlastsInferencesAtOtherShapes) {
  const Dense model = {.rows = "?", .layers = 2};
  InferRequest request = Load(model.Read()).CreateInferRequest();
  std::vector<std::pair<Blob::Ptr, Floats>> held;
  for (const std::int64_t rows : {100, 90, 300, 80, 70, 310, 120, 110}) {
    const Floats input = Noise(rows * 128, rows);
    const Floats output = Infer(request, BlobOf({rows, 128}, input));
    EXPECT_LT(Error(output, model.Expected(input)), 1e-5);
    if (rows % 3 == 0) held.emplace_back(request.GetOutput(), output);
  }
  request = {};
  for (const auto& [blob, values] : held) EXPECT_EQ(ValuesOf(blob), values);
}

TEST_F(Shapes, BoundsAreReservedAtLoad) {
  const Dense model = {.rows = "1..40"};
  const MemoryEstimate estimate = Estimate(model.Read());
  EXPECT_TRUE(estimate.exact);
  const auto network =
      Load(model.Read(), {{"MEMORY_BUDGET", std::to_string(estimate.device_bytes)}});
  InferRequest request = network.CreateInferRequest();
  EXPECT_EQ(network.GetMemory().by_purpose, estimate.by_purpose);
  ResetPeaks();
  for (const std::int64_t rows : {1, 40, 7, 39}) ExpectCorrect(model, request, rows);
  EXPECT_EQ(opencl_watch::Count().largest_allocation, 0);
  EXPECT_THAT([&] { ExpectCorrect(model, request, 41); },
              ThrowsMessage<InvalidArgument>(HasSubstr("[1..40,128]")));
}

TEST_F(Shapes, ABoundThatTakesAWholeTableNeedsNoOtherWeightsBelowIt) {
  const CNNNetwork model = Transformer("1..100");
  const std::uint64_t bytes = Estimate(model).device_bytes;
  InferRequest request =
      Load(model, {{"MEMORY_BUDGET", std::to_string(bytes)}}).CreateInferRequest();
  for (const std::int64_t length : {99, 1, 100, 16})
    EXPECT_NO_THROW(Infer(request, Tokens(length)));
  EXPECT_EQ(Device().device_bytes, bytes);
}

TEST_F(Shapes, AShapePastTheBudgetIsRefusedAndSmallerOnesGoOn) {
  const Dense model = {.rows = "?"};
  const MemoryEstimate unbounded = Estimate(model.Read());
  EXPECT_FALSE(unbounded.exact);
  EXPECT_THAT(unbounded.unbounded_tensors, ElementsAre("x"));

  const std::uint64_t bytes = Estimate(model.Read(), {{"DATA_SHAPE", "[32,128]"}}).device_bytes;
  const auto network = Load(model.Read(), {{"MEMORY_BUDGET", std::to_string(bytes)}});
  InferRequest request = network.CreateInferRequest();
  EXPECT_THAT([&] { request.Infer(); }, ThrowsMessage<InvalidArgument>(HasSubstr("no tensor yet")));
  ExpectCorrect(model, request, 31);
  const Statistics before = StatisticsOf(network);
  EXPECT_THROW(ExpectCorrect(model, request, 33), OverBudget);
  EXPECT_EQ(StatisticsOf(network), before);
  ExpectCorrect(model, request, 32);  // The old arena goes before the new one comes.
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Shapes, ASizeThatDependsOnDataIsPlannedAtItsBound) {
  const MemoryEstimate estimate = Estimate(PlacesOfNonZeros());
  EXPECT_TRUE(estimate.exact);
  const auto network = Load(PlacesOfNonZeros());
  InferRequest request = network.CreateInferRequest();
  Floats x(16);
  Floats places;
  for (int i = 0; i < 16; x[i] = 1, places.push_back(i++)) {
    EXPECT_EQ(Infer(request, BlobOf({16}, x)), places);
  }
  EXPECT_EQ(Infer(request, BlobOf({16}, x)), places);
  EXPECT_EQ(network.GetMemory().peak_bytes, estimate.peak_bytes);
  ExpectLedgerAgreesWithOpenCl();
}

TEST_F(Shapes, ASizeWithNoBoundIsNamedAndKeptWithinTheBudget) {
  const MemoryEstimate estimate = Estimate(CountTo());
  EXPECT_FALSE(estimate.exact);
  EXPECT_THAT(estimate.unbounded_tensors, ElementsAre("n"));

  const auto network = Load(CountTo(), {{"MEMORY_BUDGET", "64KiB"}});
  InferRequest request = network.CreateInferRequest();
  EXPECT_THAT(Infer(request, Scalar(3)), ElementsAre(0, 1, 2));
  const Statistics before = StatisticsOf(network);
  EXPECT_THROW(Infer(request, Scalar(1'000'000)), OverBudget);
  EXPECT_EQ(StatisticsOf(network), before);
  for (std::int64_t count = 1000; count < 1030; ++count) {
    EXPECT_EQ(Infer(request, Scalar(count)).back(), count - 1);
  }
}

TEST_F(Shapes, EachRequestHasItsOwnState) {
  const auto network = Load(RunningSum());
  InferRequest first = network.CreateInferRequest();
  EXPECT_GE(network.GetMemory().breakdown.at("state"), 4 * sizeof(float));
  InferRequest second = network.CreateInferRequest();
  const Blob::Ptr x = BlobOf({4}, {1, 2, 3, 4});
  ResetPeaks();
  Infer(first, x);
  Infer(first, x);
  EXPECT_THAT(Infer(second, x), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(Infer(first, x), ElementsAre(3, 6, 9, 12));

  VariableState state = first.QueryState().at(0);
  EXPECT_EQ(state.GetName(), "sum");
  EXPECT_THAT(ValuesOf(state.GetState()), ElementsAre(3, 6, 9, 12));
  state.SetState(BlobOf({4}, {10, 10, 10, 10}));
  EXPECT_THAT(Infer(first, x), ElementsAre(11, 12, 13, 14));
  EXPECT_THROW(state.SetState(BlobOf({2}, {0, 0})), InvalidArgument);
  state.Reset();
  EXPECT_THAT(ValuesOf(state.GetState()), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(Infer(first, x), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(opencl_watch::Count().largest_allocation, 0);
}

TEST_F(Shapes, AGrowingStateStopsAtTheBudgetWithItsValueIntact) {
  EXPECT_THAT(Estimate(History()).unbounded_tensors, ElementsAre("history"));
  const auto network = Load(History(), {{"MEMORY_BUDGET", "16KiB"}});
  InferRequest request = network.CreateInferRequest();
  Floats history;
  const auto append_for_ever = [&] {
    while (!HasFailure()) {
      const Floats row = Noise(64, history.size());
      const Floats result = Infer(request, BlobOf({1, 64}, row));
      history.insert(history.end(), row.begin(), row.end());
      EXPECT_EQ(result, history);
    }
  };
  EXPECT_THROW(append_for_ever(), OverBudget);
  EXPECT_GT(history.size(), 10 * 64);
  EXPECT_EQ(ValuesOf(request.QueryState().at(0).GetState()), history);
  ExpectLedgerAgreesWithOpenCl();
}

}  // namespace
}  // namespace tonnage::test
