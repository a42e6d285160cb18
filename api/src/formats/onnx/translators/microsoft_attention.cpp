// The attention ops of ONNX Runtime's transformer optimizer and model builder.

#include <cmath>

#include "formats/onnx/translators/quantization.hpp"
#include "graph/decompose/attention.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::onnx {
namespace {

// Each [batch, heads, length, depth].
struct Heads {
  Value query, key, value;
};

// Which keys are not padding, shaped for the scores. The mask is where each sequence ends, with or
// without where it starts, or a flag for each key, or for each query and key.
Value RealKeys(Value mask, std::int64_t batch, std::int64_t keys) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    return Apply(Function::kLess, 0.0, Unsqueeze(mask, mask.rank() == 2 ? Ints{1, 2} : Ints{1}));
  }
  if (mask.rank() != 1 || (mask.dim(0) != batch && mask.dim(0) != 2 * batch)) {
    throw Unsupported(
        fmt::format("A mask of the shape {} is not supported", ToString(mask.shape())));
  }
  const auto bound = [&](std::int64_t first) {
    return AlongAxis(Convert(Slice(mask, 0, first, first + batch), ElementType::i64), 0, 4);
  };
  const Value key = Iota(mask.builder(), keys);
  const Value before_end = Apply(Function::kLess, key, bound(0));
  if (mask.dim(0) == batch) return before_end;
  return Apply(Function::kAnd, before_end, Apply(Function::kLessEqual, bound(batch), key));
}

Value ScaleOf(Translation& t, ElementType type) {
  return t.Float("scale", 0) != 0 ? t.builder().Scalar(type, t.Float("scale")) : Value();
}

// `heads` has the past's keys and values too.
Value AttendPadded(Translation& t, const Heads& heads, Value padding, Value bias) {
  const auto& [query, key, value] = heads;
  if (padding) {
    const Value hidden = t.builder().Scalar(query.type(), t.Float("mask_filter_value", -10000));
    bias = PlusOptional(Select(RealKeys(padding, key.dim(0), key.dim(2)), 0.0, hidden), bias);
  }
  const AttentionSpec spec{bias, ScaleOf(t, query.type()), t.Flag("unidirectional"),
                           key.dim(2) - query.dim(2)};
  return MergeHeads(Attend(query, key, value, spec));
}

// From the projections side by side, and a past of keys and values stacked.
void SetSelfAttention(Translation& t, Value projected, Value padding, Value past, Value bias) {
  Ints sizes = t.IntList("qkv_hidden_sizes");
  if (sizes.size() != 3) sizes.assign(3, projected.dim(2) / 3);
  const std::vector<Value> parts = Split(projected, 2, sizes);
  const auto part = [&](int index) {
    const Value earlier = past && index > 0 ? Pick(past, 0, index - 1) : Value();
    return AfterPast(earlier, SplitHeads(parts[index], t.Int("num_heads")));
  };
  const Heads heads{part(0), part(1), part(2)};
  t.SetOutput(0, AttendPadded(t, heads, padding, bias));
  if (t.NeedsOutput(1)) t.SetOutput(1, Stack({heads.key, heads.value}, 0));
}

void Attention(Translation& t) {
  RefuseExtras(t, 6, {"do_rotary", "past_present_share_buffer"});
  SetSelfAttention(t, PlusOptional(MatMul(t.Input(0), t.Input(1)), t.OptionalInput(2)),
                   t.OptionalInput(3), t.OptionalInput(4), t.OptionalInput(5));
}

void QAttention(Translation& t) {
  RefuseExtras(t, 9, {"do_rotary", "past_present_share_buffer"});
  const Value product = QuantizedProduct({t.Input(0), t.Input(3), t.OptionalInput(6)},
                                         {t.Input(1), t.Input(4), t.OptionalInput(7)});
  SetSelfAttention(t, Convert(product, t.Input(2).type()) + t.Input(2), t.OptionalInput(5),
                   t.OptionalInput(8), {});
}

void MultiHeadAttention(Translation& t) {
  RefuseExtras(t, 8);
  if (t.Input(0).rank() != 3 || !t.OptionalInput(2)) {
    throw Unsupported("Packed queries, keys and values are not supported");
  }
  std::int64_t bias_used = 0;
  const auto part = [&](int index) {
    Value x = t.Input(index);
    // What comes in heads already is a cache, which has had its bias.
    if (x.rank() == 4) return x;
    if (const Value bias = t.OptionalInput(3)) {
      x = x + Slice(bias, 0, bias_used, bias_used + x.dim(2));
      bias_used += x.dim(2);
    }
    return SplitHeads(x, t.Int("num_heads"));
  };
  const Heads heads{part(0), AfterPast(t.OptionalInput(6), part(1)),
                    AfterPast(t.OptionalInput(7), part(2))};
  t.SetOutput(0, AttendPadded(t, heads, t.OptionalInput(4), t.OptionalInput(5)));
  t.SetOutput(1, heads.key);
  t.SetOutput(2, heads.value);
}

// The positions are [batch or 1, length].
Value AnglesAt(Value table, Value positions) { return Unsqueeze(Gather(table, positions, 0), {1}); }

Value RotateAt(Value x, Value positions, Value cos, Value sin, bool interleaved) {
  return Rotate(x, AnglesAt(cos, positions), AnglesAt(sin, positions), interleaved);
}

void RotaryEmbedding(Translation& t) {
  RefuseExtras(t, 4, {"is_packed_batching"});
  const std::int64_t features = t.Int("rotary_embedding_dim", 0);
  const std::int64_t angles = features != 0 ? features / 2 : t.Input(2).dim(1);
  Require(angles > 0, "There are no angles to rotate by");
  Value x = t.Input(0);
  const std::int64_t heads = t.Int("num_heads", 0);
  if (x.rank() == 3) x = SplitHeads(x, heads != 0 ? heads : x.dim(2) / 2 / angles);
  Value positions = t.Input(1);
  if (positions.rank() < 2) positions = positions + IotaAlong(t.builder(), x.dim(2), 1, 2);
  x = RotateAt(x, positions, Slice(t.Input(2), 1, 0, angles), Slice(t.Input(3), 1, 0, angles),
               t.Flag("interleaved"));
  t.SetOutput(t.Input(0).rank() == 3 ? MergeHeads(x) : x);
}

Heads GroupedHeads(Translation& t) {
  const std::int64_t heads = t.Int("num_heads");
  const std::int64_t kv_heads = t.Int("kv_num_heads");
  if (t.OptionalInput(1)) {
    return {SplitHeads(t.Input(0), heads), SplitHeads(t.Input(1), kv_heads),
            SplitHeads(t.Input(2), kv_heads)};
  }
  const Value all = SplitHeads(t.Input(0), CheckedAdd(heads, CheckedMul(2, kv_heads)));
  const std::vector<Value> parts = Split(all, 1, {heads, kv_heads, kv_heads});
  return {parts[0], parts[1], parts[2]};
}

// The cache, grown to `length` if it is shorter, with x written at the positions [batch, tokens].
Value Written(Value cache, Value x, Value positions, std::int64_t length) {
  if (!cache) cache = Slice(x, 2, 0, 0);
  cache = Pad(cache, Shape(4), {0, 0, std::max<std::int64_t>(length - cache.dim(2), 0), 0},
              ops::PadMode::kConstant);
  const auto by_head = [](Value y) {
    return Reshape(y, {y.dim(0) * y.dim(1), y.dim(2), y.dim(3)});
  };
  const Value rows = Expand(Unsqueeze(positions, {1, 3}), {x.dim(0), x.dim(1), x.dim(2), 1});
  return Reshape(Emit(ops::Scatter{}, {by_head(cache), by_head(rows), by_head(x)}), cache.shape());
}

// How many keys before its own a query sees.
std::int64_t KeysBefore(Translation& t) {
  const std::int64_t window = t.Int("local_window_size", -1);
  return window > 0 ? window - 1 : -1;
}

// These give the output in heads, and the two caches. The starts are [batch].
std::vector<Value> AttendWithCache(Translation& t, const Heads& heads, Value starts,
                                   std::int64_t total) {
  using Op = ops::Attention;
  const auto& [query, key, value] = heads;
  const double scale = t.Float("scale", 0);
  Op op = {.scale = static_cast<float>(scale != 0 ? scale : 1 / std::sqrt(query.dim(3))),
           .softcap = static_cast<float>(t.Float("softcap", 0)),
           .causal = true,
           .keys_before = KeysBefore(t),
           .cache = Op::Cache::kCopied,
           .capacity = total};
  AttentionOperands operands = {query, key, value};
  operands[Op::kStarts] = starts;
  operands[Op::kKeyCache] = t.OptionalInput(3) ? t.Input(3) : Slice(key, 2, 0, 0);
  operands[Op::kValueCache] = t.OptionalInput(4) ? t.Input(4) : Slice(value, 2, 0, 0);
  if (Value mask = t.OptionalInput(10)) {
    Require(mask.rank() == 4, "The attention bias must have four axes");
    const std::int64_t unused = std::max(operands[Op::kKeyCache].dim(2), total) - total;
    operands[Op::kMask] = Pad(mask, Shape(4), {0, 0, 0, unused}, ops::PadMode::kConstant);
  }
  if (t.Flag("do_rotary")) {
    op.rotation = {2 * t.Input(7).dim(1), t.Flag("rotary_interleaved")};
    const Value positions = t.OptionalInput(9);
    Require(positions || total <= t.Input(7).dim(0),
            "There are {} tokens, but angles for only {} positions", total, t.Input(7).dim(0));
    operands[Op::kCos] = positions ? AnglesAt(t.Input(7), positions) : t.Input(7);
    operands[Op::kSin] = positions ? AnglesAt(t.Input(8), positions) : t.Input(8);
  }
  return EmitAttention(op, operands);
}

std::vector<Value> AttendWithCacheInSteps(Translation& t, Heads heads, Value starts,
                                          std::int64_t total) {
  auto& [query, key, value] = heads;
  const Value positions = Unsqueeze(starts, {1}) + Iota(t.builder(), query.dim(2));
  if (t.Flag("do_rotary")) {
    for (Value* x : {&query, &key}) {
      *x = RotateAt(*x, t.OptionalInput(9) ? t.Input(9) : positions, t.Input(7), t.Input(8),
                    t.Flag("rotary_interleaved"));
    }
  }
  key = Written(t.OptionalInput(3), key, positions, total);
  value = Written(t.OptionalInput(4), value, positions, total);

  const AttentionSpec spec{.mask = t.OptionalInput(10),
                           .scale = ScaleOf(t, query.type()),
                           .causal = true,
                           .query_offset = AlongAxis(starts, 0, 4),
                           .softcap = t.Float("softcap", 0),
                           .keys_before = KeysBefore(t)};
  const auto in_use = [&](Value cache) { return Slice(cache, 2, 0, total); };
  return {AttendInSteps(query, in_use(key), in_use(value), spec).output, key, value};
}

void GroupQueryAttention(Translation& t) {
  RefuseExtras(t, 11, {"smooth_softmax", "kv_cache_bit_width", "sliding_window_cache"});
  if (!t.Flag("causal", true)) throw Unsupported("Only causal attention is supported");
  const Heads heads = GroupedHeads(t);
  const std::int64_t tokens = heads.query.dim(2);
  const std::int64_t total = t.Input(6).Int();
  Require(total >= tokens, "There are {} new tokens, but {} in all", tokens, total);

  // Input 5 has the last position of each sequence. A first prompt is padded at its end.
  const Value last = Reshape(Convert(t.Input(5), ElementType::i64), {heads.query.dim(0)});
  const Value starts = (last + 1.0 - tokens) * (total > tokens ? 1.0 : 0.0);
  const std::vector<Value> results = SuitsAttention(heads.query, heads.value)
                                         ? AttendWithCache(t, heads, starts, total)
                                         : AttendWithCacheInSteps(t, heads, starts, total);
  t.SetOutput(0, MergeHeads(results[0]));
  t.SetOutput(1, results[1]);
  t.SetOutput(2, results[2]);
}

const TranslatorTable kTable(Dialect::kOnnx,
                             {{"com.microsoft.Attention", Attention},
                              {"com.microsoft.GroupQueryAttention", GroupQueryAttention},
                              {"com.microsoft.MultiHeadAttention", MultiHeadAttention},
                              {"com.microsoft.QAttention", QAttention},
                              {"com.microsoft.RotaryEmbedding", RotaryEmbedding}});

}  // namespace
}  // namespace tonnage::onnx
