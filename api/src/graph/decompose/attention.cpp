#include "graph/decompose/attention.hpp"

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
Value InReach(const AttentionSpec& spec, Value scores) {
  const std::int64_t keys_after = spec.causal ? 0 : spec.keys_after;
  if (spec.keys_before < 0 && keys_after < 0) return {};
  Builder& builder = scores.builder();
  const Value position = IotaAlong(builder, scores.dim(-2), 0, 2) + spec.query_offset;
  const Value ahead = Iota(builder, scores.dim(-1)) - position;
  const Value not_late = Apply(Function::kLessEqual, ahead, keys_after);
  if (spec.keys_before < 0) return not_late;
  const Value not_early = Apply(Function::kLessEqual, -spec.keys_before, ahead);
  return keys_after < 0 ? not_early : Apply(Function::kAnd, not_early, not_late);
}

// What is added to the scores, if anything.
Value BiasOf(const AttentionSpec& spec, Value scores) {
  const Value bias = spec.mask ? AsBias(spec.mask, scores.type()) : Value();
  const Value seen = InReach(spec, scores);
  if (!seen) return bias;
  return bias ? Select(seen, bias, -INFINITY) : AsBias(seen, scores.type());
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

AttentionResult Attend(Value query, Value key, Value value, const AttentionSpec& spec) {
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
  const Value bias = BiasOf(spec, result.scores);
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
