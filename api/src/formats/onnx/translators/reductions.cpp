#include <cmath>

#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/indexing.hpp"

namespace tonnage::onnx {
namespace {

using enum Reduction;

Ints ReducedAxes(Translation& t) {
  const Ints axes = ListFrom(t, "axes", 1).value_or(Ints());
  return axes.empty() && !t.Flag("noop_with_empty_axes") ? AxisRange(0, t.Input(0).rank()) : axes;
}

Value Reduced(Translation& t, Reduction reduction, Value x) {
  return Reduce(reduction, x, ReducedAxes(t), t.Flag("keepdims", true));
}

void SetInInputType(Translation& t, Value result) {
  t.SetOutput(Convert(result, t.Input(0).type()));
}

template <Reduction kReduction>
void Plain(Translation& t) {
  t.SetOutput(Reduced(t, kReduction, t.Input(0)));
}

void ReduceL1(Translation& t) { t.SetOutput(Reduced(t, kSum, Apply(Function::kAbs, t.Input(0)))); }

void ReduceL2(Translation& t) {
  const Value given = t.Input(0);
  const Value x = IsFloat(given.type()) ? Widen(given) : Convert(given, ElementType::i64);
  SetInInputType(t, Apply(Function::kSqrt, Reduced(t, kSum, x * x)));
}

void ReduceSumSquare(Translation& t) { t.SetOutput(Reduced(t, kSum, t.Input(0) * t.Input(0))); }

void ReduceLogSum(Translation& t) {
  SetInInputType(t, Apply(Function::kLog, Reduced(t, kSum, Widen(t.Input(0)))));
}

void ReduceLogSumExp(Translation& t) {
  const Value x = Widen(t.Input(0));
  const Value largest = Reduce(kMax, x, ReducedAxes(t), true);
  const Value shift = Select(Apply(Function::kIsInf, largest), 0.0, largest);
  const Value sum = Reduced(t, kSum, Apply(Function::kExp, x - shift));
  SetInInputType(t, Apply(Function::kLog, sum) + Reshape(shift, sum.shape()));
}

template <Reduction kFirst, Reduction kLast>
void ArgExtreme(Translation& t) {
  t.SetOutput(Reduce(t.Flag("select_last_index") ? kLast : kFirst, t.Input(0), {t.Int("axis", 0)},
                     t.Flag("keepdims", true)));
}

template <bool kProducts>
void Cumulative(Translation& t) {
  const Value x = t.Input(0);
  const int axis = x.Axis(t.Input(1).Int());
  t.SetOutput(Emit(ops::Accumulate{axis, kProducts, t.Flag("exclusive"), t.Flag("reverse")}, {x}));
}

// Before opset 13, the softmax family takes all the axes from its own on as one.
template <class Operation>
void AlongSoftmaxAxis(Translation& t, const Operation& operation) {
  const Value x = t.Input(0);
  if (t.version() >= 13) return t.SetOutput(operation(x, x.Axis(t.Int("axis", -1))));
  const int axis = x.Axis(t.Int("axis", 1));
  t.SetOutput(Reshape(operation(FlattenFrom(x, axis), axis), x.shape()));
}

template <bool kLog>
void SoftmaxOp(Translation& t) {
  AlongSoftmaxAxis(t, [](Value x, int axis) { return Softmax(x, axis, kLog); });
}

void Hardmax(Translation& t) {
  AlongSoftmaxAxis(t, [](Value x, int axis) {
    if (x.count() == 0) return x;
    const Value places = IotaAlong(x.builder(), x.dim(axis), axis, x.rank());
    return Convert(Apply(Function::kEqual, places, Reduce(kArgMax, x, {axis}, true)), x.type());
  });
}

Value NegativeLogLikelihood(Translation& t, Value log_probabilities) {
  const Value target = Convert(t.Input(1), ElementType::i64);
  const Value picked = Squeeze(GatherElements(log_probabilities, Unsqueeze(target, {1}), 1), {1});
  const Value class_weights = t.OptionalInput(2);
  Value weights = class_weights ? Gather(class_weights, target, 0)
                                : Fill(t.builder(), {picked.type(), target.shape()}, 1);
  Value losses = -picked * weights;
  if (t.Has("ignore_index")) {
    const Value ignored = Apply(Function::kEqual, target, t.Int("ignore_index"));
    weights = Select(ignored, 0.0, weights);
    losses = Select(ignored, 0.0, losses);
  }
  const auto total = [](Value x) { return Reduce(kSum, x, AxisRange(0, x.rank()), false); };
  const std::string reduction = t.Text("reduction", "mean");
  if (reduction == "none") return losses;
  if (reduction == "sum") return total(losses);
  Require(reduction == "mean", "'{}' is not a reduction of a loss", reduction);
  return total(losses) / total(weights);
}

void NegativeLogLikelihoodLoss(Translation& t) {
  t.SetOutput(NegativeLogLikelihood(t, t.Input(0)));
}

void SoftmaxCrossEntropyLoss(Translation& t) {
  const Value log_probabilities = Softmax(t.Input(0), 1, true);
  t.SetOutput(0, NegativeLogLikelihood(t, log_probabilities));
  t.SetOutput(1, log_probabilities);
}

const TranslatorTable kTable(Dialect::kOnnx,
                             {{"ArgMax", ArgExtreme<kArgMax, kArgMaxLast>},
                              {"ArgMin", ArgExtreme<kArgMin, kArgMinLast>},
                              {"CumProd", Cumulative<true>},
                              {"CumSum", Cumulative<false>},
                              {"Hardmax", Hardmax},
                              {"LogSoftmax", SoftmaxOp<true>},
                              {"NegativeLogLikelihoodLoss", NegativeLogLikelihoodLoss},
                              {"ReduceL1", ReduceL1},
                              {"ReduceL2", ReduceL2},
                              {"ReduceLogSum", ReduceLogSum},
                              {"ReduceLogSumExp", ReduceLogSumExp},
                              {"ReduceMax", Plain<kMax>},
                              {"ReduceMean", Plain<kMean>},
                              {"ReduceMin", Plain<kMin>},
                              {"ReduceProd", Plain<kProduct>},
                              {"ReduceSum", Plain<kSum>},
                              {"ReduceSumSquare", ReduceSumSquare},
                              {"Softmax", SoftmaxOp<false>},
                              {"SoftmaxCrossEntropyLoss", SoftmaxCrossEntropyLoss}});

}  // namespace
}  // namespace tonnage::onnx
