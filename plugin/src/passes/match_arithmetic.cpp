#include <algorithm>
#include <cmath>

#include "passes/expression.hpp"
#include "passes/patterns.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using graph::Constant;
using enum Function;

/// The v of 1 / sqrt(v) or v ^ -0.5.
std::optional<ValueId> InverseRootOf(const GraphIndex& index, ValueId value) {
  const Node* power = index.MadeBy(kPow, value);
  if (power && index.Scalar(power->inputs[1]) == -0.5) return power->inputs[0];
  const Node* quotient = index.MadeBy(kDiv, value);
  std::optional<ValueId> root;
  if (quotient && index.Scalar(quotient->inputs[0]) == 1.0) root = quotient->inputs[1];
  if (power && index.Scalar(power->inputs[1]) == -1.0) root = power->inputs[0];
  const Node* node = root ? index.MadeBy(kSqrt, *root) : nullptr;
  return node ? std::optional(node->inputs[0]) : std::nullopt;
}

const Node* MeanOf(const GraphIndex& index, ValueId value) {
  const Node* node = index.MadeBy<ops::Reduce>(value);
  return node && node->op.As<ops::Reduce>()->reduction == ops::Reduction::kMean ? node : nullptr;
}

bool IsSquareOf(const GraphIndex& index, ValueId value, ValueId x) {
  if (const Node* product = index.MadeBy(kMul, value)) {
    return product->inputs[0] == x && product->inputs[1] == x;
  }
  const Node* power = index.MadeBy(kPow, value);
  return power && power->inputs[0] == x && index.Scalar(power->inputs[1]) == 2.0;
}

/// x / sqrt(divisor), if the divisor is mean(x * x) + epsilon.
Value MatchNormOf(Rewriter& rewriter, ValueId x, ValueId divisor) {
  const Node* sum = rewriter.MadeBy(kAdd, divisor);
  if (!sum || rewriter.ShapeOf(divisor).size() != rewriter.ShapeOf(x).size()) return {};
  const int side = rewriter.Scalar(sum->inputs[0]) ? 0 : 1;
  const auto epsilon = rewriter.Scalar(sum->inputs[side]);
  const Node* variance = MeanOf(rewriter, sum->inputs[1 - side]);
  if (!epsilon || !variance || !IsSquareOf(rewriter, variance->inputs[0], x)) return {};

  const graph::Axes& axes = variance->op.As<ops::Reduce>()->axes;
  const Node* centring = rewriter.MadeBy(kSub, x);
  const Node* mean = centring ? MeanOf(rewriter, centring->inputs[1]) : nullptr;
  const bool centred =
      mean && mean->inputs[0] == centring->inputs[0] && mean->op.As<ops::Reduce>()->axes == axes;
  return Normalize(rewriter[centred ? mean->inputs[0] : x], {axes.begin(), axes.end()}, *epsilon,
                   centred);
}

/// Evaluates a smooth expression of one variable at some points. Exporters write GELU with its
/// factors in every order, and its values are the one thing that all forms share.
class Sampler {
 public:
  static constexpr std::array kPoints = {-9.0, -3.0, -1.7, -0.6, 0.1, 0.9, 1.4, 2.6, 4.0, 50.0};

  explicit Sampler(const GraphIndex& index) : index_(index) {}

  /// Whether the product is such an expression, with one erf or tanh in it.
  bool Accepts(const Node& product) {
    return Scan(product.inputs[0]) && Scan(product.inputs[1]) && sigmoids_ == 1 && variable_ >= 0;
  }
  ValueId variable() const { return variable_; }

  Constant Evaluate(ValueId value) const {
    if (value == variable_)
      return Constant::FromFloats({ElementType::f64, {kPoints.size()}}, kPoints);
    if (const auto number = index_.Scalar(value)) {
      return Constant::FromFloats({ElementType::f64, {}}, std::array{*number});
    }
    const Node& node = *index_.Producer(value);
    std::vector<Constant> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(Evaluate(input));
    return Constant::Apply(node.op, inputs).value();
  }

 private:
  bool IsSmooth(const Node& node) const {
    constexpr std::array kSmooth = {kAdd, kMul, kDiv, kPow, kErf, kTanh};
    return std::ranges::count(kSmooth, FunctionOf(node).value_or(kConvert)) > 0;
  }

  bool Scan(ValueId value) {
    if (index_.Scalar(value)) return true;
    const Node* node = index_.Producer(value);
    // The variable is read at least twice: by the sigmoid's argument, and as a factor.
    if (!node || !IsSmooth(*node) || index_.Readers(value).size() > 1) {
      if (variable_ < 0) variable_ = value;
      return variable_ == value;
    }
    if (--nodes_left_ < 0) return false;
    sigmoids_ += FunctionOf(*node) == kErf || FunctionOf(*node) == kTanh;
    return std::ranges::all_of(node->inputs, [&](ValueId input) { return Scan(input); });
  }

  const GraphIndex& index_;
  ValueId variable_ = -1;
  int sigmoids_ = 0;
  int nodes_left_ = 12;
};

}  // namespace

Value MatchNorm(Rewriter& rewriter, const Node& node) {
  const auto function = FunctionOf(node);
  if (!function || !IsF32OrF16(rewriter.Info(node.outputs[0]).type.type)) return {};
  if (function == kDiv) {
    const Node* root = rewriter.MadeBy(kSqrt, node.inputs[1]);
    return root ? MatchNormOf(rewriter, node.inputs[0], root->inputs[0]) : Value();
  }
  for (int side = 0; function == kMul && side < 2; ++side) {
    if (const auto divisor = InverseRootOf(rewriter, node.inputs[side])) {
      return MatchNormOf(rewriter, node.inputs[1 - side], *divisor);
    }
  }
  return {};
}

Value MatchWidenedNorm(Rewriter& rewriter, const Node& node) {
  const ElementType type = rewriter.Info(node.outputs[0]).type.type;
  if (FunctionOf(node) != kConvert || type != ElementType::f16 ||
      !rewriter.IsReadOnce(node.inputs[0])) {
    return {};
  }
  // The norm may itself have just been recognised, so it is sought in the new graph.
  graph::Builder& builder = rewriter[node.inputs[0]].builder();
  const Node* norm = builder.Producer(rewriter[node.inputs[0]]);
  if (!norm || !norm->op.As<ops::Normalize>()) return {};
  const Node* widen = builder.Producer({&builder, norm->inputs[0]});
  if (!widen || FunctionOf(*widen) != kConvert) return {};
  const Value x(&builder, widen->inputs[0]);
  if (x.type() != type) return {};
  builder.SetLayer(norm->layer);
  return Emit(norm->op, {x});
}

Value MatchGelu(Rewriter& rewriter, const Node& node) {
  const graph::TensorType& type = rewriter.Info(node.outputs[0]).type;
  if (FunctionOf(node) != kMul || !IsF32OrF16(type.type)) return {};
  Sampler sampler(rewriter);
  if (!sampler.Accepts(node) || rewriter.ShapeOf(sampler.variable()) != type.shape) return {};
  const std::vector<double> values = sampler.Evaluate(node.outputs[0]).Floats();
  for (const Function gelu : {kGelu, kGeluTanh}) {
    const auto exact =
        Constant::Apply(ops::Elementwise{gelu}, {sampler.Evaluate(sampler.variable())});
    const auto close = [](double a, double b) { return std::abs(a - b) < 1e-5; };
    if (std::ranges::equal(values, exact.value().Floats(), close)) {
      return Apply(gelu, rewriter[sampler.variable()]);
    }
  }
  return {};
}

Value MatchOuterProduct(Rewriter& rewriter, const Node& node) {
  if (!node.op.As<graph::ops::MatMul>() || rewriter.ShapeOf(node.inputs[0]).back() != 1) return {};
  return rewriter[node.inputs[0]] * rewriter[node.inputs[1]];
}

Value MatchSmallPower(Rewriter& rewriter, const Node& node) {
  if (FunctionOf(node) != kPow) return {};
  const graph::TensorType& type = rewriter.Info(node.outputs[0]).type;
  const auto exponent = rewriter.Scalar(node.inputs[1]);
  if (!exponent || !IsFloat(type.type) || rewriter.ShapeOf(node.inputs[0]) != type.shape) return {};
  const Value x = rewriter[node.inputs[0]];
  if (exponent == 2.0) return x * x;
  if (exponent == 3.0) return x * x * x;
  if (exponent == -1.0) return 1.0 / x;
  return {};
}

}  // namespace tonnage::plugin
