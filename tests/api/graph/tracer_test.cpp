#include "graph/tracer.hpp"

#include <gmock/gmock.h>

#include "graph/decompose/indexing.hpp"
#include "graph/printer.hpp"
#include "graph/translation.hpp"
#include "tonnage/error.hpp"

namespace tonnage::graph {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum ElementType;
using Kind = Binding::Kind;
using Tensors = std::vector<TensorId>;

/// A model of no format, whose nodes bring their own translators.
class Sketch {
 public:
  TensorId Tensor(const std::string& name, std::optional<Constant> constant = {}) {
    tensors_.push_back({{name}, std::move(constant)});
    return static_cast<TensorId>(tensors_.size()) - 1;
  }

  TensorId Input(const std::string& name, ElementType type, const std::string& shape) {
    model_.inputs.push_back({name, {}, Tensor(name), type, ParsePartialShape(shape)});
    return model_.inputs.back().tensor;
  }

  /// A node that is in no body yet. Its one output has its name.
  SourceNode Node(const std::string& name, Translator translate, Tensors inputs) {
    return {.name = name,
            .dialect = Dialect::kOnnx,
            .type = "Test",
            .inputs = std::move(inputs),
            .outputs = {Tensor(name)},
            .translate = translate};
  }

  TensorId Add(const std::string& name, Translator translate, Tensors inputs) {
    return nodes_.emplace_back(Node(name, translate, std::move(inputs))).outputs[0];
  }

  TensorId AddControlFlow(const std::string& type, Tensors inputs, std::vector<Body> bodies) {
    nodes_.push_back({.name = type,
                      .type = type,
                      .inputs = std::move(inputs),
                      .outputs = {Tensor(type)},
                      .bodies = std::move(bodies)});
    return nodes_.back().outputs[0];
  }

  /// x, negated `trips` times.
  TensorId AddLoop(TensorId x, std::int64_t trips) {
    const TensorId carried = Tensor("carried");
    const TensorId go_on = Tensor("go on");
    const SourceNode step =
        Node("step", [](Translation& t) { t.SetOutput(-t.Input(0)); }, {carried});
    const TensorId count = Tensor("trips", Constant::FromInts({i64, {}}, Ints{trips}));
    return AddControlFlow("Loop", {count, kNoTensor, x},
                          {{{kNoTensor, go_on, carried}, {go_on, step.outputs[0]}, {step}}});
  }

  Model Finish(TensorId output) {
    model_.outputs = {{.name = "y", .tensor = output}};
    model_.nodes = std::make_shared<const std::vector<SourceNode>>(nodes_);
    model_.tensors = std::make_shared<const std::vector<SourceTensor>>(tensors_);
    return model_;
  }

 private:
  Model model_;
  std::vector<SourceNode> nodes_;
  std::vector<SourceTensor> tensors_;
};

template <Function kFunction>
void Unary(Translation& t) {
  t.SetOutput(Apply(kFunction, t.Input(0)));
}

void Sum(Translation& t) { t.SetOutput(t.Input(0) + t.Input(1)); }
void ReshapeTo(Translation& t) { t.SetOutput(Reshape(t.Input(0), t.Input(1).Ints())); }
void ReversedShape(Translation& t) { t.SetOutput(Slice(t.ShapeOf(t.Input(0)), 0, -1, -99, -1)); }

void NonZero(Translation& t) {
  t.SetOutput(t.Counted(0, [&] { return TruePositions(t.Input(0)); })[0]);
}

std::vector<std::string> OpsOf(const Segment& segment) {
  std::vector<std::string> ops;
  ops.reserve(segment.graph.nodes.size());
  for (const Node& node : segment.graph.nodes) ops.push_back(Print(node.op));
  return ops;
}

const Shape& OutputShape(const Segment& segment) {
  return segment.graph.values[segment.graph.outputs.at(0)].type.shape;
}

TEST(Tracer, AStaticModelIsOneSegmentWithoutItsUnusedNodes) {
  Sketch sketch;
  const TensorId x = sketch.Input("x", f32, "2,3");
  sketch.Add("unused, and unsupported", nullptr, {x});
  const Segment segment =
      Trace(sketch.Finish(sketch.Add("a", Unary<Function::kExp>, {x})), {{{2, 3}}});
  EXPECT_EQ(Print(segment.graph),
            "%0: f32[2,3] = input\n"
            "%1: f32[2,3] = Elementwise{Exp}(%0)  # Test 'a'\n"
            "return %1\n");
  EXPECT_EQ(segment.next, nullptr);
  EXPECT_EQ(segment.outputs.at(0).kind, Kind::kPort);
}

TEST(Tracer, ArithmeticOnShapesLeavesNoOpsAndFollowsTheInput) {
  Sketch sketch;
  const TensorId x = sketch.Input("x", f32, "?,3");
  const Model model =
      sketch.Finish(sketch.Add("r", ReshapeTo, {x, sketch.Add("s", ReversedShape, {x})}));
  for (const std::int64_t rows : {2, 7}) {
    const Segment segment = Trace(model, {{{rows, 3}}});
    EXPECT_THAT(OpsOf(segment), ElementsAre("Reshape"));
    EXPECT_THAT(OutputShape(segment), ElementsAre(3, rows));
  }
}

TEST(Tracer, WeightsAreFoldedWithoutBeingRead) {
  const auto reads = std::make_shared<int>(0);
  const auto fill = [reads](std::int64_t, std::span<double> values) {
    ++*reads;
    std::ranges::fill(values, 3);
  };
  Sketch sketch;
  const TensorId x = sketch.Input("x", f32, "100000");
  const TensorId w = sketch.Tensor("w", Constant::Generated({f32, {100000}}, "threes", fill));
  const TensorId negated = sketch.Add("n", Unary<Function::kNeg>, {w});
  const Segment segment = Trace(sketch.Finish(sketch.Add("s", Sum, {x, negated})), {{{100000}}});
  ASSERT_THAT(OpsOf(segment), ElementsAre("Elementwise{Add}"));
  EXPECT_EQ(*reads, 0);
  const ValueInfo& folded = segment.graph.values[segment.graph.nodes[0].inputs[1]];
  EXPECT_EQ(folded.constant.value().Floats(), std::vector(100000, -3.0));
}

TEST(Tracer, AConditionFromTheDeviceEndsASegmentThatResumesEitherWay) {
  Sketch sketch;
  const TensorId condition = sketch.Input("c", boolean, "1");
  const TensorId before = sketch.Add("e", Unary<Function::kExp>, {sketch.Input("x", f32, "4")});
  const SourceNode then = sketch.Node("then", Unary<Function::kSin>, {before});
  const SourceNode otherwise = sketch.Node("else", Unary<Function::kCos>, {before});
  const TensorId y = sketch.AddControlFlow(
      "If", {condition}, {{{}, then.outputs, {then}}, {{}, otherwise.outputs, {otherwise}}});

  const Segment first = Trace(sketch.Finish(y), {{{1}, {4}}});
  EXPECT_THAT(OpsOf(first), ElementsAre("Elementwise{Exp}"));
  ASSERT_EQ(first.readbacks.size(), 1);
  EXPECT_EQ(first.readbacks[0].name, "c");
  ASSERT_EQ(first.readbacks[0].worst_cases.size(), 2);
  for (const Constant& truth : first.readbacks[0].worst_cases) {
    const Segment second = Resume(*first.next, {truth});
    EXPECT_THAT(OpsOf(second),
                ElementsAre(truth.Ints()[0] ? "Elementwise{Sin}" : "Elementwise{Cos}"));
    EXPECT_EQ(second.inputs.back().kind, Kind::kCarried);
    EXPECT_EQ(second.next, nullptr);
  }
}

TEST(Tracer, ACountFromDataHasItsBoundAsTheWorstCase) {
  Sketch sketch;
  const Model model = sketch.Finish(sketch.Add("n", NonZero, {sketch.Input("x", f32, "16")}));
  const Segment first = Trace(model, {{{16}}});
  EXPECT_THAT(first.readbacks.at(0).worst_cases.at(0).Ints(), ElementsAre(16));
  for (const std::int64_t count : {0, 5, 16}) {
    const Segment second = Resume(*first.next, {Constant::FromInts({i64, {}}, Ints{count})});
    EXPECT_THAT(OutputShape(second), ElementsAre(count));
  }
}

TEST(Tracer, AShapeFromDataHasNoWorstCaseAndIsNamed) {
  Sketch sketch;
  const TensorId x = sketch.Input("x", f32, "6");
  const Model model = sketch.Finish(sketch.Add("r", ReshapeTo, {x, sketch.Input("to", i64, "2")}));
  const Segment first = Trace(model, {{{6}, {2}}});
  EXPECT_EQ(first.readbacks.at(0).name, "to");
  EXPECT_THAT(first.readbacks.at(0).worst_cases, IsEmpty());
  EXPECT_THAT(OutputShape(Resume(*first.next, {Constant::FromInts({i64, {2}}, Ints{3, -1})})),
              ElementsAre(3, 2));
}

TEST(Tracer, ALoopIsUnrolledInSegmentsOfBoundedLength) {
  for (const std::int64_t trips : {0, 3, 5000}) {
    Sketch sketch;
    const Model model = sketch.Finish(sketch.AddLoop(sketch.Input("x", f32, "4"), trips));
    std::size_t ops = 0;
    for (Segment segment = Trace(model, {{{4}}});; segment = Resume(*segment.next, {})) {
      EXPECT_THAT(segment.readbacks, IsEmpty());
      EXPECT_LT(segment.graph.nodes.size(), 1000);
      ops += segment.graph.nodes.size();
      if (!segment.next) break;
    }
    EXPECT_EQ(ops, trips);
  }
}

TEST(Tracer, AnErrorCarriesItsNode) {
  Sketch sketch;
  const TensorId a = sketch.Input("a", f32, "?");
  const Model model = sketch.Finish(sketch.Add("sum", Sum, {a, sketch.Input("b", f32, "3")}));
  try {
    Trace(model, {{{2}, {3}}});
    FAIL() << "2 and 3 elements were added";
  } catch (const InvalidModel& error) {
    EXPECT_EQ(error.layer, "sum");
    EXPECT_EQ(error.layer_type, "Test");
  }
}

TEST(Tracer, AGuessTakesTheUpperBounds) {
  Sketch sketch;
  const TensorId x = sketch.Input("x", f32, "1..8,3");
  const auto guess = GuessInputs(sketch.Finish(sketch.Add("e", Unary<Function::kExp>, {x})));
  EXPECT_THAT(guess.value().inputs, ElementsAre(Shape{8, 3}));
}

}  // namespace
}  // namespace tonnage::graph
