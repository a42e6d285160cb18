#include <algorithm>
#include <utility>

#include "passes/fused_ops.hpp"
#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using graph::Constant;
using enum Function;

constexpr int kMostSteps = 8;
/// Shorter runs would have tables as large as the weights.
constexpr std::int64_t kShortestRun = 16;

Constant Recipe(const graph::Op& op, const std::vector<Constant>& inputs) {
  return Constant::Apply(op, inputs).value();
}

/// Weights as levels * scale + shift, where the last two broadcast.
struct Affine {
  Constant levels, scale, shift;
};

/// A constant in f32, which may itself be stored narrow, as zero points are.
std::optional<Constant> Numbers(const GraphIndex& index, ValueId value) {
  if (const Node* convert = index.MadeBy(kConvert, value)) {
    if (BitWidth(index.Info(convert->inputs[0]).type.type) <= 8) value = convert->inputs[0];
  }
  const auto& constant = index.Info(value).constant;
  if (!index.IsFixed(value) || constant->Cost() > kMostSteps) return std::nullopt;
  return Recipe(ops::Elementwise{kConvert, ElementType::f32}, {*constant});
}

std::optional<Affine> AffineOf(const GraphIndex& index, ValueId value, int steps_left) {
  const Node* node = index.Producer(value);
  const auto function = node ? FunctionOf(*node) : std::nullopt;
  if (!function || steps_left == 0 || !IsF32OrF16(index.Info(value).type.type)) return std::nullopt;
  const graph::ValueInfo& first = index.Info(node->inputs[0]);
  if (function == kConvert) {
    if (!index.IsFixed(node->inputs[0])) return AffineOf(index, node->inputs[0], steps_left - 1);
    if (BitWidth(first.type.type) > 8) return std::nullopt;
    const auto number = [](double x) {
      return Constant::FromFloats({ElementType::f32, {}}, std::array{x});
    };
    return Affine{*first.constant, number(1), number(0)};
  }

  const bool commutes = function == kAdd || function == kMul;
  if (!commutes && function != kSub && function != kDiv) return std::nullopt;
  const int side = commutes && index.IsFixed(node->inputs[0]) ? 1 : 0;
  const auto operand = Numbers(index, node->inputs[1 - side]);
  auto affine = AffineOf(index, node->inputs[side], steps_left - 1);
  if (!operand || !affine || affine->levels.type().shape != index.ShapeOf(value)) {
    return std::nullopt;
  }
  affine->shift = Recipe(ops::Elementwise{*function}, {affine->shift, *operand});
  if (function == kMul || function == kDiv) {
    affine->scale = Recipe(ops::Elementwise{*function}, {affine->scale, *operand});
  }
  return affine;
}

/// The value behind any reshapes and transposes, and the strides of `value` in it.
std::optional<Tensor> LookThroughViews(const GraphIndex& index, ValueId& value) {
  std::vector<const Node*> views;
  while (index.MadeBy<ops::Reshape>(value) || index.MadeBy<ops::Transpose>(value)) {
    value = views.emplace_back(index.Producer(value))->inputs[0];
  }
  std::optional<Tensor> tensor =
      Tensor{.shape = index.ShapeOf(value), .strides = DenseStrides(index.ShapeOf(value))};
  for (auto view = views.rbegin(); tensor && view != views.rend(); ++view) {
    const auto* transpose = (*view)->op.As<ops::Transpose>();
    tensor = transpose ? tensor->Permuted(transpose->order)
                       : tensor->Reshaped(index.ShapeOf((*view)->outputs[0]));
  }
  return tensor;
}

/// The shape of the scales, for weights [..., k, n] that `view` sees in levels of this `shape`. A
/// run lies along the axis on which k steps.
std::optional<Shape> TableOfProduct(const Tensor& view, Shape shape) {
  const int rank = view.Rank();
  const std::int64_t k = view.shape[rank - 2];
  if (view.Count() != k * view.shape[rank - 1] || k < kShortestRun) return std::nullopt;
  const Shape strides = DenseStrides(shape);
  int axis = static_cast<int>(shape.size()) - 1;
  while (shape[axis] == 1 || strides[axis] < view.strides[rank - 2]) --axis;
  const std::int64_t run = std::exchange(shape[axis], 1);
  const bool fits = run == k || (run % kShortestRun == 0 && k % run == 0);
  return fits && strides[axis] == view.strides[rank - 2] ? std::optional(shape) : std::nullopt;
}

/// A scale for each filter. Kernels rearrange filters of few channels, so those stay floats.
std::optional<Shape> TableOfConvolution(const ops::Convolution& op, const Tensor& view,
                                        const Shape& shape) {
  constexpr std::int64_t kFewestChannels = 8;
  if (op.groups != 1 || view.Rank() > 4 || !view.IsDense() || view.shape[0] != shape[0] ||
      view.shape[1] < kFewestChannels) {
    return std::nullopt;
  }
  Shape table(shape.size(), 1);
  table[0] = shape[0];
  return table;
}

/// The numbers, broadcast to `shape`, as a row for each of the product's n columns.
Constant ByColumn(const Constant& numbers, const Shape& shape, std::int64_t n, bool columns_lead) {
  Shape own = numbers.type().shape;
  own.insert(own.begin(), shape.size() - own.size(), 1);
  const Constant whole = Recipe(ops::Expand{shape}, {Recipe(ops::Reshape{own}, {numbers})});
  const std::int64_t length = whole.type().Count() / n;
  if (columns_lead) return Recipe(ops::Reshape{{n, length}}, {whole});
  return Recipe(ops::Transpose{{1, 0}}, {Recipe(ops::Reshape{{length, n}}, {whole})});
}

Value Match(Rewriter& rewriter, const Node& node) {
  const auto* convolution = node.op.As<ops::Convolution>();
  if (!convolution && !node.op.As<ops::MatMul>()) return {};
  ValueId source = node.inputs[1];
  const auto view = LookThroughViews(rewriter, source);
  const auto affine = AffineOf(rewriter, source, kMostSteps);
  if (!view || !affine) return {};
  const Shape& shape = affine->levels.type().shape;
  const auto table =
      convolution ? TableOfConvolution(*convolution, *view, shape) : TableOfProduct(*view, shape);
  if (!table || graph::BroadcastShapes(*table, affine->shift.type().shape) != *table) return {};

  const std::int64_t n = convolution ? view->shape.front() : view->shape.back();
  const bool columns_lead = convolution || view->strides[view->Rank() - 2] == 1;
  const auto column_of = [&](const Constant& numbers) {
    const Constant rows = ByColumn(numbers, *table, n, columns_lead);
    return Recipe(ops::Reshape{{1, n, ElementCount(*table) / n, 1}}, {rows});
  };
  const Constant pairs =
      Recipe(ops::Concat{3}, {column_of(affine->scale), column_of(affine->shift)});
  Constant levels = affine->levels;
  if (!convolution && columns_lead) {
    levels = Recipe(ops::Transpose{{1, 0}}, {ByColumn(levels, shape, n, true)});
  }
  const Value x = rewriter[node.inputs[0]];
  return Emit(Compressed{node.op, rewriter.Info(node.outputs[0]).type},
              {x, x.builder().Const(Recipe(ops::Reshape{view->shape}, {levels})),
               x.builder().Const(pairs)});
}

}  // namespace

graph::Graph KeepWeightsCompressed(graph::Graph graph) {
  return Rewriter::Run(std::move(graph), Match);
}

}  // namespace tonnage::plugin
