// Each pass alone, on a graph that it must rewrite and on one that it must leave. test_passes.py
// checks the results of whole models on a device.

#include "passes/passes.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "graph/decompose/attention.hpp"
#include "graph/functions.hpp"
#include "passes/fused_ops.hpp"

namespace tonnage::plugin {
namespace {

graph::Graph Folded(graph::Graph graph) { return FoldScales(std::move(graph), ElementType::f32); }

graph::Graph FusedInF32(const graph::Graph& graph) {
  return FuseElementwise(graph, ChooseHoldings(graph, ElementType::f32), ElementType::f32);
}

using graph::Constant;
using graph::Graph;
using graph::Value;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;
using enum graph::ops::Function;
namespace ops = graph::ops;

/// The function of an elementwise op, and the name of any other.
std::vector<std::string> OpsOf(const Graph& graph) {
  std::vector<std::string> names;
  names.reserve(graph.nodes.size());
  for (const graph::Node& node : graph.nodes) {
    const auto* each = node.op.As<ops::Elementwise>();
    names.emplace_back(each ? NameOf(each->function) : node.op.Name());
  }
  return names;
}

std::vector<double> ConstantInput(const Graph& graph, int node, int input) {
  return graph.values[graph.nodes.at(node).inputs.at(input)].constant.value().Floats();
}

class Passes : public ::testing::Test {
 protected:
  Value Input(Shape shape) { return builder.Input({ElementType::f32, std::move(shape)}); }

  Value Weights(const Shape& shape, std::vector<double> values = {},
                ElementType type = ElementType::f32) {
    if (values.empty()) {
      values.resize(ElementCount(shape));
      for (double& value : values) value = ++weights_made_ % 100;
    }
    return builder.Stored(Constant::FromFloats({type, shape}, values));
  }

  Value Convolve(Value x, const Shape& weights, std::int64_t groups = 1) {
    return graph::Emit(ops::Convolution{{{1, 1}, {1, 1}, {0, 0}, {0, 0}}, groups},
                       {x, Weights(weights)});
  }

  Value Attend(Value query, Value key, Value value, const graph::AttentionSpec& spec = {}) {
    return graph::AttendInSteps(query, key, value, spec).output;
  }

  Graph Of(const std::vector<Value>& outputs) const { return builder.Extract(outputs); }

  graph::Builder builder;

 private:
  int weights_made_ = 0;
};

TEST_F(Passes, ALayerNormIsRecognisedOnlyWithOneSetOfAxes) {
  const Value x = Input({4, 8});
  const auto norm = [&](std::int64_t axis_of_mean) {
    const Value centred = x - Reduce(ops::Reduction::kMean, x, {axis_of_mean}, true);
    const Value variance = Reduce(ops::Reduction::kMean, centred * centred, {1}, true);
    return RecognisePatterns(Of({centred / Apply(kSqrt, variance + 0.25)}));
  };
  const Graph whole = norm(1);
  ASSERT_THAT(OpsOf(whole), ElementsAre("Normalize"));
  EXPECT_TRUE(whole.nodes[0].op.As<ops::Normalize>()->centre);
  EXPECT_EQ(whole.nodes[0].op.As<ops::Normalize>()->epsilon, 0.25F);

  const Graph crossed = norm(0);
  ASSERT_THAT(OpsOf(crossed), ElementsAre("Reduce", "Sub", "Normalize"));
  EXPECT_FALSE(crossed.nodes[2].op.As<ops::Normalize>()->centre);
}

TEST_F(Passes, GeluIsRecognisedByItsValues) {
  const Value x = Input({8});
  const auto gelu = [&](double divisor) {
    return OpsOf(RecognisePatterns(Of({(Apply(kErf, x / divisor) + 1.0) * (0.5 * x)})));
  };
  EXPECT_THAT(gelu(std::sqrt(2.0)), ElementsAre("Gelu"));
  EXPECT_THAT(gelu(1.4), Not(Contains("Gelu")));
}

TEST_F(Passes, AttentionIsRecognisedUnlessItsScoresAreRead) {
  const Value x = Input({1, 2, 5, 16});
  const graph::AttentionResult result = graph::AttendInSteps(x, x, x, {});
  const Graph alone = RecognisePatterns(Of({result.output}));
  EXPECT_THAT(OpsOf(alone), Not(Contains("Softmax")));
  EXPECT_EQ(alone.nodes.back().op.Name(), "Attention");
  EXPECT_THAT(OpsOf(RecognisePatterns(Of({result.output, result.probabilities}))),
              Not(Contains("Attention")));
}

TEST_F(Passes, ScalesAndShiftsFoldIntoWeightsAndOneBias) {
  const Value product = MatMul(Input({1, 2}), Weights({2, 2}, {1, 2, 3, 4}));
  const Value y = (product + Weights({2}, {1, -1})) * Weights({2}, {2, 0.5}) - 3.0;
  const Graph folded = Folded(Of({y}));
  ASSERT_THAT(OpsOf(folded), ElementsAre("MatMul", "Add"));
  EXPECT_THAT(ConstantInput(folded, 0, 1), ElementsAre(2, 1, 6, 2));
  EXPECT_THAT(ConstantInput(folded, 1, 1), ElementsAre(-1, -3.5));
}

TEST_F(Passes, AScaleStaysIfItIsByRowOrTheProductIsReadAgain) {
  const Value product = MatMul(Input({2, 2}), Weights({2, 2}));
  EXPECT_THAT(OpsOf(Folded(Of({product * Weights({2, 1})}))), ElementsAre("MatMul", "Mul"));
  EXPECT_THAT(OpsOf(Folded(Of({product * 2.0, product}))), ElementsAre("MatMul", "Mul"));
}

TEST_F(Passes, TheProjectionsOfOneInputBecomeOneProduct) {
  const Value x = Input({1, 5, 2});
  const auto project = [&](Value input, double first) {
    const Value weights = Weights({2, 2}, {first, first + 1, first + 2, first + 3});
    return graph::SplitHeads(MatMul(input, weights), 1);
  };
  const auto merged = [&](Value queries) {
    return MergeProjections(
        RecognisePatterns(Of({Attend(queries, project(x, 20), project(x, 30))})));
  };
  const Graph self = merged(project(x, 10));
  EXPECT_THAT(OpsOf(self), Contains("MatMul").Times(1));
  EXPECT_THAT(ConstantInput(self, 0, 1),
              ElementsAre(10, 11, 20, 21, 30, 31, 12, 13, 22, 23, 32, 33));
  EXPECT_THAT(OpsOf(merged(project(Input({1, 3, 2}), 10))), Contains("MatMul").Times(2));
}

TEST_F(Passes, EqualMasksAreComputedOnce) {
  const Value x = Input({1, 2, 5, 16});
  const Value padding = Input({1, 1, 1, 5});
  const auto two_layers = [&](double second_factor) {
    const Value first = Attend(x, x, x, {.mask = padding * -100.0});
    const Value second = Attend(first, x, x, {.mask = padding * second_factor});
    return OpsOf(ShareResults(RecognisePatterns(Of({second}))));
  };
  EXPECT_THAT(two_layers(-100), Contains("Mul").Times(1));
  EXPECT_THAT(two_layers(-200), Contains("Mul").Times(2));
}

TEST_F(Passes, AConcatenationExtendsAnEarlierOneAlongTheSameAxis) {
  const Value a = Input({2, 2});
  const Value b = Input({2, 2});
  const Value c = Input({2, 2});
  const Value pair = graph::Concat({a, b}, 1);
  const Graph same = ShareResults(Of({pair, graph::Concat({a, b, c}, 1)}));
  EXPECT_THAT(same.nodes.at(1).inputs, ElementsAre(same.outputs[0], same.inputs[2]));
  const Graph other = ShareResults(Of({pair, graph::Concat({a, b, c}, 0)}));
  EXPECT_EQ(other.nodes.at(1).inputs, other.inputs);
}

TEST_F(Passes, ViewsThatUndoEachOtherVanish) {
  const Value x = Input({2, 3, 4});
  const Value there = Reshape(Transpose(x, {2, 0, 1}), {4, 6});
  const Graph graph = ComposeViews(Of({Reshape(Transpose(there, {1, 0}), {2, 3, 4})}));
  EXPECT_THAT(OpsOf(graph), ElementsAre());
  EXPECT_EQ(graph.outputs, graph.inputs);
}

TEST_F(Passes, ViewsThatOnlyRestoreTheShapeStay) {
  const Value scrambled = Reshape(Transpose(Input({2, 3}), {1, 0}), {2, 3});
  EXPECT_THAT(OpsOf(ComposeViews(Of({Reshape(Transpose(scrambled, {1, 0}), {2, 3})}))),
              Contains("Transpose").Times(2));
}

TEST_F(Passes, ATransposeSinksOnlyToMakeWayForAnEpilogue) {
  const Value x = Input({2, 3});
  const auto sunk = [&](Value source) {
    const Value activated = Apply(kRelu, Transpose(source, {1, 0}));
    return OpsOf(SinkTransposes(Of({Softmax(activated, 1)})));
  };
  EXPECT_THAT(sunk(MatMul(x, Weights({3, 4}))),
              ElementsAre("MatMul", "Relu", "Transpose", "Softmax"));
  EXPECT_THAT(sunk(x), ElementsAre("Transpose", "Relu", "Softmax"));
}

TEST_F(Passes, ARoundTripThroughBytesGoesOnlyIfItChangesNothing) {
  const Value x = Input({8});
  const auto skipped = [&](Value steps) {
    return OpsOf(SkipByteRoundTrips(Of({Convert(Convert(steps, ElementType::u8), x.type())})));
  };
  EXPECT_THAT(skipped(Clamp(Apply(kRoundEven, x), 0, 255)), ElementsAre("RoundEven", "Max", "Min"));
  EXPECT_THAT(skipped(Clamp(x, 0, 255)), Contains("Convert").Times(2));
  EXPECT_THAT(skipped(Clamp(Apply(kRoundEven, x), 0, 256)), Contains("Convert").Times(2));
}

TEST_F(Passes, AProductTakesItsWeightsAsBytes) {
  const Value levels = Weights({64, 64}, {}, ElementType::i8);
  const Value weights = Convert(levels, ElementType::f32) * Weights({64});
  const Graph graph = KeepWeightsCompressed(Of({MatMul(Input({1, 64}), weights)}));
  ASSERT_THAT(OpsOf(graph), ElementsAre("Compressed"));
  EXPECT_EQ(BitWidth(graph.values[graph.nodes[0].inputs[1]].type.type), 8);
}

TEST_F(Passes, AnEpilogueTakesABiasAResidualAndAnActivation) {
  const Value x = Input({4, 8});
  const Value product = MatMul(x, Weights({8, 8}));
  const Value y = Apply(kRelu, product + Weights({8}) + x);
  const Graph graph = FusedInF32(Of({y}));
  ASSERT_THAT(OpsOf(graph), ElementsAre("Fused"));
  EXPECT_THAT(graph.nodes[0].op.As<Fused>()->roles,
              ElementsAre(Fused::Role::kColumn, Fused::Role::kResidual));
  EXPECT_THAT(OpsOf(FusedInF32(Of({y, product}))), ElementsAre("MatMul", "Map"));
}

TEST_F(Passes, AMapDoesNotComputeASmallerResultForEachElement) {
  const Value x = Input({4, 8});
  EXPECT_THAT(OpsOf(FusedInF32(Of({Apply(kExp, Input({4, 8})) * x}))), ElementsAre("Map"));
  EXPECT_THAT(OpsOf(FusedInF32(Of({Apply(kExp, Input({8})) * x}))), ElementsAre("Map", "Map"));
}

TEST_F(Passes, ADepthwiseConvolutionJoinsThePointwiseOneThatAloneReadsIt) {
  const Value depthwise = Convolve(Input({1, 16, 16, 16}), {16, 1, 3, 3}, 16);
  const Value pointwise = Convolve(depthwise, {8, 16, 1, 1});
  EXPECT_THAT(OpsOf(JoinSeparable(Of({pointwise}), 2)), ElementsAre("Separable"));
  EXPECT_THAT(OpsOf(JoinSeparable(Of({pointwise, depthwise}), 2)), Not(Contains("Separable")));
  EXPECT_THAT(OpsOf(JoinSeparable(Of({Convolve(depthwise, {8, 16, 3, 3})}), 2)),
              Not(Contains("Separable")));
}

TEST_F(Passes, TheOrderFinishesOneLargeTensorBeforeItStartsTheNext) {
  const Value x = Input({1000});
  const Value first = Apply(kSin, x);
  const Value second = Apply(kCos, x);
  const auto total = [](Value y) { return Reduce(ops::Reduction::kSum, y, {0}, true); };
  const std::vector<std::string> order = OpsOf(OrderForLowPeak(Of({total(first) + total(second)})));
  EXPECT_THAT(order, ElementsAre(::testing::_, "Reduce", ::testing::_, "Reduce", "Add"));
}

TEST_F(Passes, WithoutFusionNoneRuns) {
  const Graph graph = Of({Apply(kRelu, MatMul(Input({4, 8}), Weights({8, 8})) * 2.0)});
  EXPECT_THAT(OpsOf(Optimise(graph, {}, {.fuse = false}).graph),
              ElementsAre("MatMul", "Mul", "Relu"));
  EXPECT_THAT(OpsOf(Optimise(graph, {}, {}).graph), ElementsAre("Fused"));
}

}  // namespace
}  // namespace tonnage::plugin
