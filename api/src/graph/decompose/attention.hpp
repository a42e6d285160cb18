#pragma once

#include <array>

#include "graph/functions.hpp"
#include "graph/ops/attention.hpp"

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
/// It is one ops::Attention wherever that op can compute it.
Value Attend(Value query, Value key, Value value, const AttentionSpec& spec);
/// The same as two products and a softmax, for whoever wants the scores.
AttentionResult AttendInSteps(Value query, Value key, Value value, const AttentionSpec& spec);

/// By ops::Attention::Operand.
using AttentionOperands = std::array<Value, ops::Attention::kOperandCount>;
/// The op's outputs. It has a mask and source rows if these operands are there.
std::vector<Value> EmitAttention(ops::Attention op, const AttentionOperands& operands);
/// Whether the op takes queries and values of this type and these sizes.
bool SuitsAttention(Value query, Value value);
/// The op, with no cache, on operands of rank 2 to 4 that broadcast as in a MatMul. The mask may
/// be absent, and so is the result if the op cannot take the operands.
Value TryAttention(const ops::Attention& op, Value query, Value key, Value value, Value mask);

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
