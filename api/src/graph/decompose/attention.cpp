#include "graph/decompose/attention.hpp"

#include <algorithm>
#include <cmath>

#include "graph/check.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::graph {
namespace {

Value AsBias(Value mask, ElementType type) {
  if (mask.type() != ElementType::boolean) return Convert(mask, type);
  return Select(mask, mask.builder().Scalar(type, 0), -INFINITY);
}

// Which keys each query may see by their positions, unless that is all of them.
Value InReach(const AttentionSpec& spec, Value query, Value key) {
  const std::int64_t keys_after = spec.causal ? 0 : spec.keys_after;
  if (spec.keys_before < 0 && keys_after < 0) return {};
  Builder& builder = query.builder();
  const Value position = IotaAlong(builder, query.dim(-2), 0, 2) + spec.query_offset;
  const Value ahead = Iota(builder, key.dim(-2)) - position;
  const Value not_late = Apply(Function::kLessEqual, ahead, keys_after);
  if (spec.keys_before < 0) return not_late;
  const Value not_early = Apply(Function::kLessEqual, -spec.keys_before, ahead);
  return keys_after < 0 ? not_early : Apply(Function::kAnd, not_early, not_late);
}

// What is added to the scores, if anything.
Value BiasOf(const AttentionSpec& spec, Value query, Value key) {
  const Value bias = spec.mask ? AsBias(spec.mask, query.type()) : Value();
  const Value seen = InReach(spec, query, key);
  if (!seen) return bias;
  return bias ? Select(seen, bias, -INFINITY) : AsBias(seen, query.type());
}

Shape InRankFour(Shape shape) {
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return shape;
}

// How many rows of a batch the queries [rows * heads, tokens, size] hold. Some exporters fold them
// into one axis, which would cost a copy.
std::int64_t FoldedRows(Value query) {
  const std::int64_t folded = query.dim(0);
  Value source = query;
  while (const Node* node = query.builder().Producer(source)) {
    if (!node->op.As<ops::Reshape>() && !node->op.As<ops::Transpose>()) break;
    source = Value(&query.builder(), node->inputs[0]);
    if (source.rank() == 4 && source.shape() == Shape{source.dim(0), folded / source.dim(0),
                                                      query.dim(1), query.dim(2)}) {
      return source.dim(0);
    }
  }
  const std::int64_t heads = source.rank() == 0 ? 0 : source.dim(-1) / query.dim(-1);
  return heads > 0 && folded % heads == 0 ? folded / heads : 1;
}

bool FitsScores(Value mask, const Shape& scores) {
  const auto fits = [](std::int64_t own, std::int64_t whole) { return own == whole || own == 1; };
  return std::ranges::equal(InRankFour(mask.shape()), scores, fits);
}

}  // namespace

Value SplitHeads(Value x, std::int64_t heads) {
  Require(x.rank() == 3 && heads > 0 && x.dim(2) % heads == 0,
          "The shape {} does not split into {} heads", ToString(x.shape()), heads);
  return SwapAxes(Reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), 1, 2);
}

Value MergeHeads(Value x) {
  return Reshape(SwapAxes(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Value RepeatHeads(Value x, std::int64_t heads) {
  const std::int64_t present = x.dim(-3);
  if (present == heads) return x;
  Require(present > 0 && heads % present == 0, "{} heads cannot share {} keys", heads, present);
  Shape shape = x.shape();
  shape[x.Axis(-3)] = heads;
  return Reshape(Expand(Unsqueeze(x, {-3}), {heads / present, 1, 1}), shape);
}

std::vector<Value> EmitAttention(ops::Attention op, const AttentionOperands& operands) {
  op.has_mask = static_cast<bool>(operands[ops::Attention::kMask]);
  op.has_source_rows = static_cast<bool>(operands[ops::Attention::kSourceRows]);
  std::vector<Value> inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (op.PositionOf(static_cast<ops::Attention::Operand>(i)) >= 0) inputs.push_back(operands[i]);
  }
  return inputs[0].builder().Add(op, inputs);
}

bool SuitsAttention(Value query, Value value) {
  const auto suits = [](Value x) {
    return (x.type() == ElementType::f32 || x.type() == ElementType::f16) && x.rank() >= 2 &&
           x.rank() <= 4 && x.count() > 0 && x.dim(-1) <= ops::Attention::kMaxHeadSize;
  };
  return suits(query) && suits(value);
}

Value TryAttention(const ops::Attention& op, Value query, Value key, Value value, Value mask) {
  if (!SuitsAttention(query, value) || !SuitsAttention(key, key) || !std::isfinite(op.scale) ||
      std::max({key.rank(), value.rank(), mask ? mask.rank() : 0}) > query.rank()) {
    return {};
  }
  const Shape q = InRankFour(query.shape()), k = InRankFour(key.shape()),
              v = InRankFour(value.shape());
  const std::int64_t key_heads = std::max(k[1], v[1]);
  const auto suits = [&](const Shape& x) {
    return (x[0] == q[0] || x[0] == 1) && (x[1] == key_heads || x[1] == 1) && x[2] == k[2];
  };
  if (!suits(k) || !suits(v) || q[1] % key_heads != 0 ||
      (mask && !FitsScores(mask, {q[0], q[1], q[2], k[2]}))) {
    return {};
  }

  std::int64_t rows = query.rank() == 3 ? FoldedRows(query) : 1;
  if (key_heads > 1 && key_heads % rows != 0) rows = 1;
  const auto unfolded = [&](Value x) {
    Shape shape = InRankFour(x.shape());
    if (shape[1] > 1) shape = {shape[0] * rows, shape[1] / rows, shape[2], shape[3]};
    return Reshape(x, shape);
  };
  const auto with_all_heads = [&](Value x) {
    return unfolded(k[1] == v[1] ? x : Expand(x, {key_heads, 1, 1}));
  };
  const AttentionOperands operands = {unfolded(query), with_all_heads(key), with_all_heads(value),
                                      mask ? unfolded(mask) : mask};
  Shape shape = query.shape();
  shape.back() = v[3];
  return Reshape(EmitAttention(op, operands).front(), shape);
}

Value Attend(Value query, Value key, Value value, const AttentionSpec& spec) {
  if (!SuitsAttention(query, value) || (spec.scale && !spec.scale.IsKnown())) {
    return AttendInSteps(query, key, value, spec).output;
  }
  ops::Attention op = {.softcap = static_cast<float>(std::max(spec.softcap, 0.0))};
  AttentionSpec left = spec;  // for the mask to say
  if (spec.query_offset.is_number) {
    op.causal = spec.causal || spec.keys_after == 0;
    op.keys_before = std::max<std::int64_t>(spec.keys_before, -1);
    if (op.causal || op.keys_before >= 0) op.offset = std::llround(spec.query_offset.number);
    left.causal = false;
    left.keys_before = -1;
    if (op.causal) left.keys_after = -1;
  }
  const Value mask = BiasOf(left, query, key);
  op.scale = static_cast<float>(spec.scale ? spec.scale.Float() : 1 / std::sqrt(query.dim(-1)));
  const Value output = TryAttention(op, query, key, value, mask);
  return output ? output : AttendInSteps(query, key, value, spec).output;
}

AttentionResult AttendInSteps(Value query, Value key, Value value, const AttentionSpec& spec) {
  if (query.rank() >= 3 && key.rank() >= 3 && key.dim(-3) < query.dim(-3)) {
    key = RepeatHeads(key, query.dim(-3));
    value = RepeatHeads(value, query.dim(-3));
  }
  const Operand scale = spec.scale ? Operand(Reshape(Convert(spec.scale, query.type()), {}))
                                   : 1 / std::sqrt(query.dim(-1));
  AttentionResult result;
  result.scores = MatMul(query, SwapAxes(key, -1, -2)) * scale;
  result.capped_scores = spec.softcap > 0
                             ? Apply(Function::kTanh, result.scores / spec.softcap) * spec.softcap
                             : result.scores;
  const Value bias = BiasOf(spec, query, key);
  result.masked_scores = bias ? result.capped_scores + bias : result.capped_scores;
  const Value weights = Softmax(result.masked_scores, -1);
  result.probabilities = bias ? Select(Apply(Function::kIsNan, weights), 0.0, weights) : weights;
  result.output = MatMul(Convert(result.probabilities, value.type()), value);
  return result;
}

Value Rotate(Value x, Value cos, Value sin, bool interleaved) {
  const std::int64_t half = cos.dim(-1);
  Require(2 * half <= x.dim(-1), "{} angles are too many for {} features", half, x.dim(-1));
  const Value turned = Slice(x, -1, 0, 2 * half);
  const Value first = interleaved ? Slice(turned, -1, 0, 2 * half, 2) : Slice(turned, -1, 0, half);
  const Value second =
      interleaved ? Slice(turned, -1, 1, 2 * half, 2) : Slice(turned, -1, half, 2 * half);
  const std::vector<Value> pair = {cos * first - sin * second, sin * first + cos * second};
  const Value rotated = interleaved ? Reshape(Stack(pair, -1), turned.shape()) : Concat(pair, -1);
  return Concat({rotated, Slice(x, -1, 2 * half, x.dim(-1))}, -1);
}

}  // namespace tonnage::graph
