// PLAN_AHEAD: stages that are compiled before an inference asks for them.

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

class Foresight : public OnDevice {
 protected:
  ExecutableNetwork LoadWith(const CNNNetwork& model, int shapes) {
    return Load(model, {{"PLAN_AHEAD", std::to_string(shapes)}, {"LOG_LEVEL", "LOG_DEBUG"}});
  }

  /// Whether an inference found its stage ready, by its log.
  static bool WasForeseen(const std::function<void()>& infer) {
    ::testing::internal::CaptureStderr();
    infer();
    return ::testing::internal::GetCapturedStderr().find("planned this shape ahead") !=
           std::string::npos;
  }
};

TEST_F(Foresight, NewLengthsAreReadyAndChangeNoResultOrFigure) {
  for (const char* bounds : {"1..100", "?"}) {
    const auto plain = LoadWith(Transformer(bounds), 0);
    const auto ahead = LoadWith(Transformer(bounds), 128);
    InferRequest plain_request = plain.CreateInferRequest(), request = ahead.CreateInferRequest();
    EXPECT_EQ(ahead.GetMemory().by_purpose, plain.GetMemory().by_purpose);
    for (const std::int64_t length : {17, 5, 30, 23}) {
      Floats expected, found;
      EXPECT_FALSE(WasForeseen([&] { expected = Infer(plain_request, Tokens(length)); }));
      EXPECT_TRUE(WasForeseen([&] { found = Infer(request, Tokens(length)); })) << length;
      EXPECT_EQ(found, expected);
      EXPECT_EQ(ahead.GetMemory().by_purpose, plain.GetMemory().by_purpose);
    }
    // The model's table of positions ends at 100, where the guesses failed in silence.
    EXPECT_THROW(Infer(request, Tokens(101)), InvalidArgument);
  }
}

TEST_F(Foresight, GuessesMakeNoCallToTheDriver) {
  const auto calls_of_load = [&](int shapes) {
    ResetPeaks();
    const auto network = LoadWith(Transformer("?"), shapes);
    return std::array{Calls("clBuildProgram"), Calls("clCreateKernel"), Calls("clCreateBuffer")};
  };
  calls_of_load(0);
  EXPECT_EQ(calls_of_load(128), calls_of_load(0));
}

TEST_F(Foresight, ItHoldsNoMoreShapesThanItMay) {
  InferRequest request = LoadWith(Transformer("1..100"), 8).CreateInferRequest();
  EXPECT_FALSE(WasForeseen([&] { Infer(request, Tokens(40)); }));
  EXPECT_TRUE(WasForeseen([&] { Infer(request, Tokens(8)); }));
}

TEST_F(Foresight, ItFollowsTheShapesThatCome) {
  const Dense model = {.rows = "?"};
  InferRequest request = LoadWith(model.Read(), 64).CreateInferRequest();
  const auto is_foreseen = [&](std::int64_t rows) {
    return WasForeseen([&] { ExpectCorrect(model, request, rows); });
  };
  for (const std::int64_t rows : {210, 190, 200}) EXPECT_FALSE(is_foreseen(rows));
  std::int64_t rows = 200;
  EXPECT_TRUE(Eventually([&] { return is_foreseen(--rows); }));
}

TEST_F(Foresight, ItStaysAheadOfAGrowingState) {
  InferRequest request = LoadWith(History(), 4).CreateInferRequest();
  Floats history;
  int foreseen = 0;
  EXPECT_TRUE(Eventually([&] {
    const Floats row = Noise(64, history.size());
    history.insert(history.end(), row.begin(), row.end());
    foreseen += WasForeseen([&] { EXPECT_EQ(Infer(request, BlobOf({1, 64}, row)), history); });
    return foreseen == 20;
  }));
}

TEST_F(Foresight, ANetworkMayCloseOrGoWhileItPlans) {
  const Dense model = {.rows = "?"};
  for (int round = 0; round < 10; ++round) {
    auto network = Load(model.Read(), {{"PLAN_AHEAD", "60000"}});
    InferRequest request = network.CreateInferRequest();
    for (const std::int64_t rows : {9, 3, 5}) ExpectCorrect(model, request, rows);
    if (round % 2) network.Close();
  }
}

TEST_F(Foresight, TheProcessExitsCleanlyWhileItPlans) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_planning = [&] {
    const Dense model = {.rows = "?"};
    InferRequest request = Load(model.Read(), {{"PLAN_AHEAD", "60000"}}).CreateInferRequest();
    for (const std::int64_t rows : {9, 3, 5}) ExpectCorrect(model, request, rows);
    std::exit(0);
  };
  EXPECT_EXIT(exit_while_planning(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tonnage::test
