#pragma once

#include "graph/functions.hpp"

namespace tonnage::graph {

struct AttentionSpec {
  /// A boolean mask says what may be attended to; any other is added to the scores. May be absent.
  Value mask;
  Value scale;  ///< a scalar; absent for 1 / sqrt(depth)
  bool causal = false;
  /// Query i stands at key i + query_offset. A tensor is i64, and broadcasts against the scores.
  Operand query_offset = 0.0;
  double softcap = 0;
  /// How many keys before and after its own a query sees; negative for all.
  std::int64_t keys_before = -1, keys_after = -1;
};

/// The output and the stages on the way to it, which cost nothing unless they are used.
struct AttentionResult {
  Value output, scores, capped_scores, masked_scores, probabilities;
};

/// Query [..., heads, l, depth], key [..., kv_heads, s, depth] and value [..., kv_heads, s, any],
/// where consecutive heads share a key and a value if there are fewer of those. A query that sees
/// no key gives zeros.
AttentionResult Attend(Value query, Value key, Value value, const AttentionSpec& spec);

/// [batch, length, heads * depth] to [batch, heads, length, depth], and back.
Value SplitHeads(Value x, std::int64_t heads);
Value MergeHeads(Value x);
/// The keys or values [batch, heads, length, depth] of the past, which may be absent, and then
/// these.
inline Value AfterPast(Value past, Value current) {
  return past ? Concat({past, current}, 2) : current;
}
/// Repeats each head, on axis -3, until there are `heads`.
Value RepeatHeads(Value x, std::int64_t heads);

/// Rotates the first 2 * cos.dim(-1) features of x, paired as neighbours or as halves.
Value Rotate(Value x, Value cos, Value sin, bool interleaved);

}  // namespace tonnage::graph
