#include "plan/tiles/statistics.hpp"

#include "graph/decompose/window.hpp"
#include "passes/patterns.hpp"

namespace tonnage::plugin::tiles {
namespace {

namespace ops = graph::ops;
using ops::Reduction;

/// The mean and the variance over the axes from `first_axis` on. As one op they take one pass over
/// the tiles, and lose no digits where the mean is far from zero.
struct Moments {
  static constexpr std::string_view kName = "Moments";

  graph::TensorTypes Infer(const graph::TensorTypes& inputs) const {
    graph::TensorType type = inputs.at(0);
    std::fill(type.shape.begin() + first_axis, type.shape.end(), 1);
    return {type, type};
  }

  std::optional<graph::AxisRule> Along(int along, const graph::TensorTypes& /*inputs*/) const {
    return along < first_axis ? std::optional(graph::AxisRule{{along}}) : std::nullopt;
  }

  int first_axis = 0;
};

Value Mean(Value x, const graph::Ints& axes) { return Reduce(Reduction::kMean, x, axes, true); }
Value Widened(Value x) { return Convert(x, PartType(x.type())); }

/// A norm of each pixel's channels has many short rows, which tiles divide as they are.
bool HasFewLongRows(const Shape& shape, std::int64_t length) {
  return length > ElementCount(shape) / length;
}

Value SpelledOut(const ops::Normalize& op, Value x) {
  const Value wide = Widened(x);
  Value centred = wide;
  Value variance;
  if (op.centre) {
    const std::vector<Value> moments = x.builder().Add(Moments{op.first_axis}, {wide});
    centred = wide - moments[0];
    variance = moments[1];
  } else {
    variance = Mean(wide * wide, graph::AxisRange(op.first_axis, x.rank()));
  }
  return Convert(centred * (1.0 / Apply(Function::kSqrt, variance + op.epsilon)), x.type());
}

Value SpelledOut(const ops::Softmax& op, Value x) {
  const Value wide = Widened(x);
  const Value shifted = wide - Reduce(Reduction::kMax, wide, {op.axis}, true);
  const Value powers = Apply(Function::kExp, shifted);
  const Value total = Reduce(Reduction::kSum, powers, {op.axis}, true);
  return Convert(op.log ? shifted - Apply(Function::kLog, total) : powers / total, x.type());
}

}  // namespace

graph::Graph ExposeStatistics(graph::Graph graph) {
  return Rewriter::Run(std::move(graph), [](Rewriter& rewriter, const Node& node) {
    const Shape& shape = rewriter.ShapeOf(node.outputs[0]);
    if (const auto* norm = node.op.As<ops::Normalize>()) {
      const auto length = ElementCount({shape.begin() + norm->first_axis, shape.end()});
      if (HasFewLongRows(shape, length)) return SpelledOut(*norm, rewriter[node.inputs[0]]);
    } else if (const auto* softmax = node.op.As<ops::Softmax>()) {
      if (HasFewLongRows(shape, shape[softmax->axis]))
        return SpelledOut(*softmax, rewriter[node.inputs[0]]);
    }
    return MatchGlobalPool(rewriter, node);
  });
}

bool GathersAlong(const graph::Op& op, const graph::TensorType& input, int axis) {
  if (const auto* moments = op.As<Moments>()) return axis >= moments->first_axis;
  const auto* reduce = op.As<ops::Reduce>();
  if (!reduce || reduce->reduction >= Reduction::kArgMax) return false;
  // Each part of a mean of integers would be rounded.
  return std::ranges::count(reduce->axes, axis) > 0 &&
         (IsFloat(input.type) || reduce->reduction != Reduction::kMean);
}

std::vector<Value> StatisticsOf(const graph::Op& op, Value x) {
  if (op.As<ops::Reduce>()) return {Emit(op, {x})};
  const auto* moments = op.As<Moments>();
  if (!moments) return {};
  const graph::Ints axes = graph::AxisRange(moments->first_axis, x.rank());
  const Value mean = Mean(x, axes);
  const Value centred = x - mean;
  return {mean, Mean(centred * centred, axes)};
}

ElementType PartType(ElementType type) {
  return IsFloat(type) && BitWidth(type) < 32 ? ElementType::f32 : type;
}

std::vector<Value> PartialStatistics(const graph::Op& op, Value x) {
  return StatisticsOf(op, Widened(x));
}

std::vector<Value> MergeStatistics(const graph::Op& op, const std::vector<Value>& parts,
                                   const std::vector<double>& shares) {
  const auto* reduce = op.As<ops::Reduce>();
  if (reduce && reduce->reduction != Reduction::kMean)
    return {Reduce(reduce->reduction, parts[0], {0}, true)};

  Shape shape(parts[0].rank(), 1);
  shape[0] = std::ssize(shares);
  const Value weights =
      parts[0].builder().Const(graph::Constant::FromFloats({parts[0].type(), shape}, shares));
  const auto weighted = [&](Value x) { return Reduce(Reduction::kSum, x * weights, {0}, true); };
  // The shares are rounded, so they are applied to what the parts differ by.
  const Value first = Slice(parts[0], 0, 0, 1);
  const Value finite = Select(Apply(Function::kIsInf, first), 0.0, first);
  const Value mean = finite + weighted(parts[0] - finite);
  if (reduce) return {mean};
  const Value apart = parts[0] - mean;
  return {mean, weighted(parts[1] + apart * apart)};
}

}  // namespace tonnage::plugin::tiles
