// Ops that sum or compare along axes: reductions, norms, products and attention.

#include "formats/ir/translators/support.hpp"
#include "graph/decompose/attention.hpp"
#include "graph/decompose/rearrange.hpp"
#include "graph/decompose/window.hpp"

namespace tonnage::ir {
namespace {

using enum Reduction;

Value Sqrt(Value x) { return Apply(Function::kSqrt, x); }

Value ReduceAsStated(Translation& t, Reduction reduction, Value x) {
  const Ints axes = t.Input(1).Ints();
  return AlongAxes(x, [&](Value y) { return Reduce(reduction, y, axes, t.Flag("keep_dims")); });
}

template <Reduction kReduction>
void ReduceOp(Translation& t) {
  t.SetOutput(ReduceAsStated(t, kReduction, t.Input(0)));
}

void ReduceL1(Translation& t) {
  t.SetOutput(ReduceAsStated(t, kSum, Apply(Function::kAbs, t.Input(0))));
}

// Squares overflow f16 early.
Value Squares(Value x) {
  const Value wide = Convert(x, x.type() == ElementType::f64 ? x.type() : ElementType::f32);
  return wide * wide;
}

void ReduceL2(Translation& t) {
  const Value x = t.Input(0);
  const Value squares =
      IsFloat(x.type()) ? Squares(x) : Apply(Function::kPow, Convert(x, ElementType::i64), 2.0);
  t.SetOutput(Convert(Sqrt(ReduceAsStated(t, kSum, squares)), x.type()));
}

Value DivideByNorm(Value x, const Ints& axes, Function guard, double epsilon) {
  const Value norm = Sqrt(Apply(guard, Reduce(kSum, Squares(x), axes, true), epsilon));
  return Convert(Convert(x, norm.type()) / norm, x.type());
}

void NormalizeL2(Translation& t) {
  const Ints axes = t.Input(1).Ints();
  const auto guard =
      Lookup<Function>(t, "eps_mode", {{"add", Function::kAdd}, {"max", Function::kMax}});
  const Value x = t.Input(0);
  t.SetOutput(axes.empty() ? Convert(Not(Equal(x, 0.0)), x.type())
                           : DivideByNorm(x, axes, guard, t.Float("eps")));
}

void Grn(Translation& t) {
  t.SetOutput(DivideByNorm(t.Input(0), {1}, Function::kAdd, t.Float("bias")));
}

void Mvn(Translation& t) {
  const Value x = t.Input(0);
  Ints axes = IntsOr(t, 1, t.IntList("reduction_axes"));
  if (t.InputCount() == 1 && axes.empty()) {
    axes = AxisRange(t.Flag("across_channels") ? 1 : 2, x.rank());
  }
  const bool scales = t.Flag("normalize_variance", true);
  if (scales && Word(t, "eps_mode", "inside_sqrt") == "inside_sqrt") {
    return t.SetOutput(Normalize(x, axes, t.Float("eps")));
  }
  const Value centred = x - Reduce(kMean, x, axes, true);
  if (!scales) return t.SetOutput(centred);
  const Value spread = Sqrt(Reduce(kMean, Squares(centred), axes, true)) + t.Float("eps");
  t.SetOutput(Convert(Convert(centred, spread.type()) / spread, x.type()));
}

Value PerChannel(Translation& t, int input, Value x) {
  return AlongAxis(t.Input(input), 1, x.rank());
}

void BatchNorm(Translation& t) {
  // The first opset, as OpenVINO writes it, has the data third.
  const bool data_first = t.Input(0).rank() > 1;
  const Value x = t.Input(data_first ? 0 : 2);
  const Value gamma = PerChannel(t, data_first ? 1 : 0, x);
  const Value beta = PerChannel(t, data_first ? 2 : 1, x);
  const Value scale = gamma / Sqrt(PerChannel(t, 4, x) + t.Float("epsilon"));
  t.SetOutput(x * scale + (beta - PerChannel(t, 3, x) * scale));
}

void GroupNormalization(Translation& t) {
  const Value x = t.Input(0);
  const Value groups = Reshape(x, {x.dim(0), t.Int("num_groups"), -1});
  const Value normal = Reshape(Normalize(groups, {2}, t.Float("epsilon")), x.shape());
  t.SetOutput(normal * PerChannel(t, 1, x) + PerChannel(t, 2, x));
}

template <bool kLog>
void SoftmaxOp(Translation& t) {
  t.SetOutput(AlongAxes(t.Input(0), [&](Value x) { return Softmax(x, t.Int("axis", 1), kLog); }));
}

void MatMulOp(Translation& t) {
  const auto operand = [&](int index, std::string_view flag) {
    const Value x = t.Input(index);
    return t.Flag(flag) && x.rank() > 1 ? SwapAxes(x, -1, -2) : x;
  };
  const Value a = operand(0, "transpose_a");
  t.SetOutput(MatMul(a, operand(1, "transpose_b")));
}

void EinsumOp(Translation& t) { t.SetOutput(Einsum(t.Text("equation"), t.Inputs())); }

void ScaledDotProductAttention(Translation& t) {
  if (t.InputCount() > 5) throw Unsupported("Attention sinks are not supported");
  AttentionSpec spec{.causal = t.Flag("causal")};
  // A scalar only holds the mask's place before the scale.
  const Value mask = t.OptionalInput(3);
  if (mask && mask.rank() > 0 && !spec.causal) spec.mask = mask;
  if (const Value scale = t.OptionalInput(4)) spec.scale = Reshape(scale, {});
  t.SetOutput(Attend(t.Input(0), t.Input(1), t.Input(2), spec));
}

// clang-format off
const TranslatorTable kTable(Dialect::kIr, {
    {"ReduceSum", ReduceOp<kSum>}, {"ReduceMean", ReduceOp<kMean>},
    {"ReduceProd", ReduceOp<kProduct>}, {"ReduceMax", ReduceOp<kMax>}, {"ReduceMin", ReduceOp<kMin>},
    {"ReduceLogicalOr", ReduceOp<kMax>}, {"ReduceLogicalAnd", ReduceOp<kMin>},
    {"ReduceL1", ReduceL1}, {"ReduceL2", ReduceL2},
    {"NormalizeL2", NormalizeL2}, {"GRN", Grn}, {"MVN", Mvn},
    {"BatchNormInference", BatchNorm}, {"GroupNormalization", GroupNormalization},
    {"SoftMax", SoftmaxOp<false>}, {"LogSoftmax", SoftmaxOp<true>},
    {"MatMul", MatMulOp}, {"Einsum", EinsumOp},
    {"ScaledDotProductAttention", ScaledDotProductAttention},
});
// clang-format on

}  // namespace
}  // namespace tonnage::ir
