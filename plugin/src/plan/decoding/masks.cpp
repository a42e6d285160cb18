#include "plan/decoding/masks.hpp"

#include <map>
#include <numeric>

#include "stage/tensor.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using graph::Constant;

/// Added to a score, this much leaves it no weight. Some models mask with no more.
constexpr double kHidden = -1e4;
/// Of a longer mask, only the first keys are computed: those that any window would hide.
constexpr std::int64_t kLongestWholeMask = 1 << 16;
constexpr std::int64_t kFirstKeys = 256;

Constant FirstKeys(const Constant& term) {
  Shape shape = term.type().shape;
  if (shape.empty() || shape.back() <= kLongestWholeMask) return term;
  shape.back() = kFirstKeys;
  return Constant::Apply(ops::Slice{Shape(shape.size()), Shape(shape.size(), 1), shape}, {term})
      .value_or(term);
}

/// A term of a mask, as [batch, heads, queries, keys].
class Scores {
 public:
  explicit Scores(const Constant& term) : shape_(term.type().shape), values_(term.Floats()) {
    shape_.insert(shape_.begin(), 4 - shape_.size(), 1);
    strides_ = DenseStrides(shape_);
    for (int axis = 0; axis < 4; ++axis) strides_[axis] *= shape_[axis] > 1 ? 1 : 0;
  }

  std::int64_t heads() const { return shape_[1]; }
  double At(std::int64_t row, std::int64_t head, std::int64_t query, std::int64_t key) const {
    return values_[row * strides_[0] + head * strides_[1] + query * strides_[2] +
                   key * strides_[3]];
  }

 private:
  Shape shape_, strides_;
  std::vector<double> values_;
};

/// The model's masks at some lengths, with some padding.
class Probe {
 public:
  Probe(const OpenModel& open, const InputRoles& roles, const Lengths& lengths, bool is_padded)
      : lengths_(lengths),
        graph_(TraceAttention(open, InputsAt(open, roles, lengths)).graph),
        uses_(FindCacheUses(open, GraphIndex(graph_))) {
    HostValues inputs = WithoutPadding(roles, graph_);
    if (is_padded && roles.padding_input >= 0) {
      const ValueId padding = graph_.inputs[roles.padding_input];
      inputs[padding] = Pad(graph_.values[padding].type);
    }
    std::vector<bool> wanted(graph_.values.size());
    for (std::size_t use = 0; use < uses_.size(); ++use) {
      for (const ValueId term : uses_[use].mask_terms) wanted[term] = true;
      const auto starts = lengths.Total() > kLongestWholeMask ? std::nullopt : StartsOf(use);
      if (starts) wanted[*starts] = true;
    }
    MarkAncestors(graph_, wanted);
    proved_ = EvaluateOnHost(graph_, inputs, wanted);
    for (int input = 0; input < open.InputCount(); ++input) {
      const ValueId value = graph_.inputs[input];
      if (roles.axes[input] != std::vector{Role::kTokens}) continue;
      std::vector<std::int64_t> positions(lengths.tokens);
      std::iota(positions.begin(), positions.end(), lengths.past);
      inputs[value] = Constant::FromInts(graph_.values[value].type, positions);
    }
    presumed_ = EvaluateOnHost(graph_, inputs, wanted);
  }

  const Lengths& lengths() const { return lengths_; }
  const std::vector<CacheUse>& uses() const { return uses_; }

  bool IsPadding(std::int64_t row, std::int64_t key) const {
    return !padding_.empty() && padding_[(row * lengths_.Total() + key) % padding_.size()] == 0;
  }

  /// What the lengths and the padding alone decide, or with `presumes` also the input that has the
  /// tokens' positions.
  const std::optional<Constant>& Contents(ValueId value, bool presumes) const {
    return (presumes ? presumed_ : proved_)[value];
  }

  std::optional<ValueId> StartsOf(std::size_t use) const {
    const Node& node = *uses_[use].node;
    const int position = node.op.As<ops::Attention>()->PositionOf(ops::Attention::kStarts);
    return position < 0 ? std::nullopt : std::optional(node.inputs[position]);
  }

 private:
  /// Each row lacks its own irregular third of the past.
  Constant Pad(const graph::TensorType& type) {
    for (std::int64_t i = 0; i < type.Count(); ++i) {
      const std::int64_t key = i % lengths_.Total();
      const bool is_padding = key < lengths_.past && (i * i / 7 + i) % 3 == 0;
      padding_.push_back(is_padding ? 0 : 1);
    }
    // A padded query's result is of no use, but the queries after it must not see its key.
    if (lengths_.tokens > 2) padding_[lengths_.past + 1] = 0;
    return Constant::FromInts(type, padding_);
  }

  const Lengths lengths_;
  const graph::Graph graph_;
  const std::vector<CacheUse> uses_;
  std::vector<std::int64_t> padding_;
  HostValues proved_, presumed_;
};

/// Calls `holds` for each score of a query that is not padding, while it is true.
template <class Holds>
bool AllScores(const Probe& probe, const Scores& scores, const Holds& holds) {
  const Lengths& lengths = probe.lengths();
  const std::int64_t keys = lengths.Total() > kLongestWholeMask ? kFirstKeys : lengths.Total();
  for (std::int64_t row = 0; row < lengths.batch; ++row) {
    for (std::int64_t query = 0; query < lengths.tokens; ++query) {
      const std::int64_t own = lengths.past + query;
      for (std::int64_t head = 0; head < scores.heads() && !probe.IsPadding(row, own); ++head) {
        for (std::int64_t key = 0; key < keys; ++key) {
          if (!holds(scores.At(row, head, query, key), key - own, probe.IsPadding(row, key)))
            return false;
        }
      }
    }
  }
  return true;
}

class MaskAnalysis {
 public:
  MaskAnalysis(const OpenModel& open, const InputRoles& roles, std::int64_t most_tokens) {
    const auto add = [&](std::int64_t batch, std::int64_t tokens, std::int64_t total, bool padded) {
      if (roles.tokens.IsStatic()) tokens = roles.tokens.min;
      const std::int64_t past = std::max<std::int64_t>(std::min(total, most_tokens) - tokens, 1);
      probes_.push_back(std::make_unique<Probe>(open, roles, Lengths{batch, tokens, past}, padded));
    };
    const std::int64_t rows = std::clamp<std::int64_t>(2, roles.batch.min, roles.batch.max);
    add(roles.batch.min, 2, kLongestWholeMask, false);
    if (most_tokens > kLongestWholeMask) add(roles.batch.min, 2, most_tokens, false);
    add(rows, 5, 19, true);
    add(rows, 1, std::min<std::int64_t>(most_tokens * 2 / 3, 5003), true);
    for (const auto& probe : probes_) {
      const auto terms = [](const CacheUse& use) { return use.mask_terms.size(); };
      if (!std::ranges::equal(probe->uses(), Longest().uses(), {}, terms, terms))
        RefuseCache(*probe->uses()[0].node->layer, "has another kind of mask at some lengths");
    }
  }

  std::vector<MaskRule> Rules() {
    std::vector<MaskRule> rules;
    for (std::size_t use = 0; use < Longest().uses().size(); ++use) {
      const auto& attention = *Longest().uses()[use].node->op.As<ops::Attention>();
      MaskRule rule{.causal = attention.causal,
                    .keys_before = attention.keys_before,
                    .skips_padding = SkipsPadding(use),
                    .hides_future = attention.causal};
      for (std::size_t term = 0; term < Longest().uses()[use].mask_terms.size(); ++term)
        Add(RuleOf(use, term), rule);
      if (rule.skips_padding && rule.hides_padding)
        RefuseCache(*Longest().uses()[use].node->layer, "both skips and masks its padding");
      rules.push_back(std::move(rule));
    }
    return rules;
  }

 private:
  const Probe& Longest() const { return *probes_[0]; }

  static void Add(const MaskRule& term, MaskRule& sum) {
    sum.replaced.push_back(term.replaced[0]);
    sum.causal = sum.causal || term.causal;
    sum.hides_padding = sum.hides_padding || term.hides_padding;
    sum.hides_future = sum.hides_future || term.hides_future;
    if (sum.keys_before < 0 || (term.keys_before >= 0 && term.keys_before < sum.keys_before))
      sum.keys_before = term.keys_before;
  }

  /// Whether `holds` of the term's contents in every probe.
  template <class Holds>
  bool InEveryProbe(std::size_t use, std::size_t term, bool presumes, const Holds& holds) const {
    return std::all_of(probes_.rbegin(), probes_.rend(), [&](const auto& probe) {
      const auto& contents = probe->Contents(probe->uses()[use].mask_terms[term], presumes);
      return contents && AllScores(*probe, Scores(FirstKeys(*contents)), holds);
    });
  }

  /// Most layers share their masks.
  const MaskRule& RuleOf(std::size_t use, std::size_t term) {
    std::vector<std::uint64_t> contents;
    for (const auto& probe : probes_) {
      const auto& known = probe->Contents(probe->uses()[use].mask_terms[term], true);
      const bool is_proved =
          probe->Contents(probe->uses()[use].mask_terms[term], false).has_value();
      contents.push_back(known ? known->Key() + is_proved : 0);
    }
    const auto [entry, is_new] = rules_.try_emplace(contents);
    if (is_new) entry->second = Analyse(use, term);
    return entry->second;
  }

  MaskRule Analyse(std::size_t use, std::size_t term) const {
    if (const auto& longest = Longest().Contents(Longest().uses()[use].mask_terms[term], false)) {
      MaskRule rule = Guess(Scores(*longest));
      const auto agrees = [&](double score, std::int64_t ahead, bool is_padding) {
        const bool is_hidden = (rule.causal && ahead > 0) || (rule.hides_padding && is_padding) ||
                               (rule.keys_before >= 0 && -ahead > rule.keys_before);
        return is_hidden ? score <= kHidden : score == 0;
      };
      for (const bool hides_padding : {false, true}) {
        rule.hides_padding = hides_padding;
        if (InEveryProbe(use, term, false, agrees)) return rule;
      }
    }
    const auto hides_future = [](double score, std::int64_t ahead, bool /*is_padding*/) {
      return ahead <= 0 || score <= kHidden;
    };
    return {.replaced = {false}, .hides_future = InEveryProbe(use, term, true, hides_future)};
  }

  MaskRule Guess(const Scores& scores) const {
    const Lengths& lengths = Longest().lengths();
    const bool causal = lengths.tokens > 1 && scores.At(0, 0, 0, lengths.past + 1) <= kHidden;
    const std::int64_t last = lengths.Total() - 1;
    std::int64_t first = 0;
    while (first < last && scores.At(0, 0, lengths.tokens - 1, first) <= kHidden) ++first;
    return {.replaced = {true},
            .causal = causal,
            .keys_before = first > 0 ? last - first : -1,
            .hides_future = causal};
  }

  /// Whether the starts that the model computes leave out the padding, as a row of its cache does.
  bool SkipsPadding(std::size_t use) const {
    bool counts_all = true;
    bool counts_real = true;
    for (const auto& probe : probes_) {
      const auto value = probe->StartsOf(use);
      if (!value) return false;
      if (probe->lengths().Total() > kLongestWholeMask) continue;
      const auto& contents = probe->Contents(*value, false);
      const std::vector<std::int64_t> starts = contents ? contents->Ints() : Shape{-1};
      const Lengths& lengths = probe->lengths();
      for (std::int64_t row = 0; row < lengths.batch; ++row) {
        std::int64_t real = 0;
        for (std::int64_t key = 0; key < lengths.Total(); ++key)
          real += !probe->IsPadding(row, key);
        counts_all = counts_all && starts[row % starts.size()] == lengths.past;
        counts_real = counts_real && starts[row % starts.size()] == real - lengths.tokens;
      }
    }
    if (!counts_all && !counts_real)
      RefuseCache(*Longest().uses()[use].node->layer, "takes its lengths from no mask");
    return !counts_all;
  }

  std::vector<std::unique_ptr<Probe>> probes_;
  std::map<std::vector<std::uint64_t>, MaskRule> rules_;  // by the keys of a term's contents
};

}  // namespace

std::vector<MaskRule> FindMaskRules(const OpenModel& open, const InputRoles& roles,
                                    std::int64_t most_tokens) {
  return MaskAnalysis(open, roles, most_tokens).Rules();
}

HostValues WithoutPadding(const InputRoles& roles, const graph::Graph& graph) {
  HostValues inputs(graph.values.size());
  if (roles.padding_input < 0) return inputs;
  const ValueId padding = graph.inputs[roles.padding_input];
  const graph::TensorType& type = graph.values[padding].type;
  const Constant one = Constant::FromInts({type.type, {1, 1}}, Shape{1});
  inputs[padding] = Constant::Apply(ops::Expand{type.shape}, {one});
  return inputs;
}

}  // namespace tonnage::plugin
