#include <algorithm>
#include <cmath>

#include "graph/ops/attention.hpp"
#include "passes/fused_ops.hpp"
#include "passes/patterns.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using ops::Attention;
using enum Function;

/// Added to any score, a value this low leaves no trace of it.
constexpr double kMaskedScore = -1e30;

struct Scores {
  const Node* product = nullptr;
  double scale = 1;
  /// The Add and Select nodes that mask, each with the input that holds the scores.
  std::vector<std::pair<const Node*, int>> masks;
};

/// Steps back over multiplications and divisions by a number, gathering them in `scale`.
ValueId StripScale(const GraphIndex& index, ValueId value, double& scale) {
  for (const Node* node = index.Producer(value); node; node = index.Producer(value)) {
    const auto function = FunctionOf(*node);
    if (function != kMul && function != kDiv) break;
    const int side = function == kMul && index.Scalar(node->inputs[0]) ? 0 : 1;
    const auto number = index.Scalar(node->inputs[side]);
    const ValueId rest = node->inputs[1 - side];
    if (!number || index.ShapeOf(rest) != index.ShapeOf(value)) break;
    scale = function == kMul ? scale * *number : scale / *number;
    value = rest;
  }
  return value;
}

std::optional<Scores> MatchScores(const GraphIndex& index, ValueId value, int masks_left) {
  if (!index.IsReadOnce(value)) return std::nullopt;
  Scores scores;
  const ValueId unscaled = StripScale(index, value, scores.scale);
  scores.product = index.MadeBy<ops::MatMul>(unscaled);
  if (scores.product) return index.IsReadOnce(unscaled) ? std::optional(scores) : std::nullopt;

  const Node* node = index.Producer(value);
  if (!node || masks_left == 0) return std::nullopt;
  const auto function = FunctionOf(*node);
  if (function != kAdd && function != kSelect) return std::nullopt;
  const int first = function == kSelect ? 1 : 0;
  for (const int side : {first, first + 1}) {
    if (index.ShapeOf(node->inputs[side]) != index.ShapeOf(value)) continue;
    if (function == kSelect && index.Scalar(node->inputs[3 - side]).value_or(0) > kMaskedScore) {
      continue;
    }
    if (auto inner = MatchScores(index, node->inputs[side], masks_left - 1)) {
      inner->masks.emplace_back(node, side);
      return inner;
    }
  }
  return std::nullopt;
}

/// The softmax behind the weights. PyTorch follows it with where(isnan(p), 0, p), for queries that
/// see no key, to which the kernels give zeros anyway.
const Node* MatchSoftmax(const GraphIndex& index, ValueId weights) {
  if (!index.IsReadOnce(weights)) return nullptr;
  if (const Node* select = index.MadeBy(kSelect, weights)) {
    const Node* is_nan = index.MadeBy(kIsNan, select->inputs[0]);
    weights = select->inputs[2];
    if (!is_nan || is_nan->inputs[0] != weights || index.Scalar(select->inputs[1]) != 0.0 ||
        index.Readers(weights).size() != 2 || index.IsOutput(weights)) {
      return nullptr;
    }
  }
  const Node* node = index.MadeBy<ops::Softmax>(weights);
  if (!node) return nullptr;
  const auto& softmax = *node->op.As<ops::Softmax>();
  return !softmax.log && softmax.axis + 1 == index.ShapeOf(weights).size() ? node : nullptr;
}

Value AdditiveMask(Rewriter& rewriter, const Scores& scores) {
  Value mask;
  for (const auto& [node, side] : scores.masks) {
    if (FunctionOf(*node) == kAdd) {
      const Value term = rewriter[node->inputs[1 - side]];
      mask = mask ? mask + term : term;
      continue;
    }
    const Value condition = rewriter[node->inputs[0]];
    const Value masked = rewriter[node->inputs[3 - side]];
    const graph::Operand kept = mask ? graph::Operand(mask) : graph::Operand(0.0);
    mask = side == 1 ? Select(condition, kept, masked) : Select(condition, masked, kept);
  }
  return mask;
}

/// The batch and the heads. Some exporters fold them into one axis, which would cost a copy.
Shape BatchAndHeads(const GraphIndex& index, ValueId queries) {
  const Shape& shape = index.ShapeOf(queries);
  if (shape.size() == 4) return {shape[0], shape[1]};
  const std::int64_t folded = shape.size() == 3 ? shape[0] : 1;
  ValueId source = queries;
  while (index.MadeBy<ops::Reshape>(source) || index.MadeBy<ops::Transpose>(source)) {
    source = index.Producer(source)->inputs[0];
  }
  const Shape& projected = index.ShapeOf(source);
  const std::int64_t heads = projected.empty() ? 0 : projected.back() / shape.back();
  return heads > 0 && folded % heads == 0 ? Shape{folded / heads, heads} : Shape{1, folded};
}

Value WithRankFour(Value value, int scores_rank, const Shape& batch_and_heads) {
  Shape shape = value.shape();
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  if (scores_rank == 3 && shape[1] > 1) std::ranges::copy(batch_and_heads, shape.begin());
  return Reshape(value, shape);
}

}  // namespace

Value MatchAttention(Rewriter& rewriter, const Node& node) {
  if (!node.op.As<ops::MatMul>()) return {};
  const graph::TensorType& result = rewriter.Info(node.outputs[0]).type;
  const Node* softmax = MatchSoftmax(rewriter, node.inputs[0]);
  if (!softmax || !IsF32OrF16(result.type) || result.Rank() > 4) return {};
  auto scores = MatchScores(rewriter, softmax->inputs[0], 3);
  if (!scores) return {};

  const ValueId queries = StripScale(rewriter, scores->product->inputs[0], scores->scale);
  const ValueId keys = StripScale(rewriter, scores->product->inputs[1], scores->scale);
  const Shape& query_shape = rewriter.ShapeOf(queries);
  const bool queries_cover_result =
      query_shape.size() == result.shape.size() &&
      std::equal(query_shape.begin(), query_shape.end() - 1, result.shape.begin());
  if (!queries_cover_result || rewriter.Info(keys).type.Count() == 0 || !(scores->scale > 0) ||
      !std::isfinite(scores->scale) ||
      std::max(query_shape.back(), result.shape.back()) > Attention::kMaxHeadSize) {
    return {};
  }

  std::vector<Value> inputs = {rewriter[queries], SwapAxes(rewriter[keys], -1, -2),
                               rewriter[node.inputs[1]]};
  if (const Value mask = AdditiveMask(rewriter, *scores)) inputs.push_back(mask);
  const Shape leading = BatchAndHeads(rewriter, queries);
  for (Value& input : inputs) input = WithRankFour(input, result.Rank(), leading);
  const Attention op = {.scale = static_cast<float>(scores->scale), .has_mask = inputs.size() > 3};
  return Reshape(Emit(op, inputs), result.shape);
}

}  // namespace tonnage::plugin
