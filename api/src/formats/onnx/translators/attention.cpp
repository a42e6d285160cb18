#include "graph/decompose/attention.hpp"

#include <array>
#include <cmath>

#include "formats/onnx/translators/support.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"

namespace tonnage::onnx {
namespace {

// LinearAttention unrolls its recurrence.
constexpr std::int64_t kMaxLinearAttentionSteps = 1 << 14;

Value InHeads(Translation& t, int input, std::string_view heads) {
  const Value x = t.Input(input);
  return x.rank() == 4 ? x : SplitHeads(x, t.Int(heads));
}

// The attn_mask, padded to all the keys, and without those past nonpad_kv_seqlen.
Value MaskOf(Translation& t, std::int64_t keys) {
  Value mask = t.OptionalInput(3);
  const double hidden = mask && IsFloat(mask.type()) ? -INFINITY : 0;
  // Before opset 24, a last axis of 1 is broadcast instead.
  if (mask && mask.rank() > 0 && mask.dim(-1) < keys && (mask.dim(-1) != 1 || t.version() >= 24)) {
    Shape after(mask.rank());
    after.back() = keys - mask.dim(-1);
    mask = Pad(mask, Shape(mask.rank()), after, ops::PadMode::kConstant, hidden);
  }
  const Value lengths = t.OptionalInput(6);
  if (!lengths) return mask;
  const Value real = Apply(Function::kLess, Iota(t.builder(), keys), AlongAxis(lengths, 0, 4));
  return mask ? Select(real, mask, hidden) : real;
}

void Attention(Translation& t) {
  const Value past = t.OptionalInput(4);
  const Value query = InHeads(t, 0, "q_num_heads");
  const Value key = AfterPast(past, InHeads(t, 1, "kv_num_heads"));
  const Value value = AfterPast(t.OptionalInput(5), InHeads(t, 2, "kv_num_heads"));
  AttentionSpec spec{.mask = MaskOf(t, key.dim(2)),
                     .causal = t.Flag("is_causal"),
                     .query_offset = past ? past.dim(2) : 0,
                     .softcap = t.Float("softcap", 0),
                     .keys_before = t.Int("left_window_size", -1),
                     .keys_after = t.Int("right_window_size", -1)};
  if (t.Has("scale")) spec.scale = t.builder().Scalar(query.type(), t.Float("scale"));
  // With a cache that is updated elsewhere, the queries are its last real entries.
  if (const Value lengths = t.OptionalInput(6); lengths && !past) {
    spec.query_offset = AlongAxis(lengths, 0, 4) - query.dim(2);
  }
  const auto set_output = [&](Value output) {
    t.SetOutput(0, t.Input(0).rank() == 4 ? output : MergeHeads(output));
  };
  t.SetOutput(1, key);
  t.SetOutput(2, value);
  const std::int64_t mode = t.Int("qk_matmul_output_mode", 0);
  Require(mode >= 0 && mode < 4, "{} is not a qk_matmul_output_mode", mode);
  if (!t.NeedsOutput(3)) return set_output(Attend(query, key, value, spec));

  const AttentionResult result = AttendInSteps(query, key, value, spec);
  set_output(result.output);
  t.SetOutput(3, std::array{result.scores, result.capped_scores, result.masked_scores,
                            result.probabilities}[mode]);
}

void RotaryEmbedding(Translation& t) {
  const Value x = InHeads(t, 0, "num_heads");
  const std::int64_t features = t.Int("rotary_embedding_dim", 0);
  const auto angles = [&](Value cache) {
    if (const Value positions = t.OptionalInput(3)) cache = Gather(cache, positions, 0);
    return Unsqueeze(Slice(cache, -1, 0, (features != 0 ? features : x.dim(3)) / 2), {1});
  };
  const Value rotated = Rotate(x, angles(t.Input(1)), angles(t.Input(2)), t.Flag("interleaved"));
  t.SetOutput(t.Input(0).rank() == 4 ? rotated : MergeHeads(rotated));
}

void LinearAttention(Translation& t) {
  const std::int64_t heads = t.Int("kv_num_heads");
  const Value query = SplitHeads(Widen(t.Input(0)), t.Int("q_num_heads"));
  const Value key = SplitHeads(Widen(t.Input(1)), heads);
  const Value value = SplitHeads(Widen(t.Input(2)), heads);
  const std::string rule = t.Text("update_rule", "gated_delta");
  const bool gated = rule == "gated" || rule == "gated_delta";
  const bool delta = rule == "delta" || rule == "gated_delta";
  Require(gated || delta || rule == "linear", "'{}' is not an update rule", rule);
  if (query.dim(2) > kMaxLinearAttentionSteps) {
    throw Unsupported(fmt::format("At most {} steps run at once", kMaxLinearAttentionSteps));
  }
  const Value decay = gated ? Apply(Function::kExp, SplitHeads(Widen(t.Input(4)), heads)) : Value();
  const Value beta = delta ? SplitHeads(Widen(t.Input(5)), t.Input(5).dim(2)) : Value();

  const Value past = t.OptionalInput(3);
  const TensorType state_type{key.type(), {key.dim(0), heads, key.dim(3), value.dim(3)}};
  Value state = past ? Widen(past) : Fill(t.builder(), state_type, 0);
  std::vector<Value> outputs;
  for (std::int64_t step = 0; step < query.dim(2); ++step) {
    const auto row = [&](Value x) { return Slice(x, 2, step, step + 1); };
    if (gated) state = state * SwapAxes(row(decay), 2, 3);
    const Value written = delta ? row(beta) * (row(value) - MatMul(row(key), state)) : row(value);
    state = state + SwapAxes(row(key), 2, 3) * written;
    outputs.push_back(MatMul(row(query), RepeatHeads(state, query.dim(1))));
  }
  const double scale = t.Float("scale", 0) != 0 ? t.Float("scale") : 1 / std::sqrt(key.dim(3));
  t.SetOutput(0, Convert(MergeHeads(Concat(outputs, 2)) * scale, t.Input(0).type()));
  t.SetOutput(1, Convert(state, (past ? past : t.Input(0)).type()));
}

const TranslatorTable kTable(Dialect::kOnnx, {{"Attention", Attention},
                                              {"LinearAttention", LinearAttention},
                                              {"RotaryEmbedding", RotaryEmbedding}});

}  // namespace
}  // namespace tonnage::onnx
