// A prompt is traced whole, and then its first and its last tokens alone. What comes from the
// tokens must go through ops that keep them apart. What comes from lengths is computed on the host,
// and must be the same for a token in either trace.
#include "plan/decoding/chunking.hpp"

#include <fmt/core.h>

#include "plan/decoding/alike.hpp"
#include "plan/decoding/masks.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using graph::Constant;

constexpr std::int64_t kWhole = 5;
constexpr std::int64_t kPart = 3;
constexpr std::int64_t kPast = 2;

struct Trace {
  Lengths lengths;
  graph::Graph graph;
  std::vector<ValueId> counterparts;  // of the whole's values
  HostValues contents;
};

class ChunkProof {
 public:
  ChunkProof(const OpenModel& open, const InputRoles& roles, const std::vector<MaskRule>& rules)
      : open_(open), roles_(roles) {
    const std::int64_t rows = std::clamp<std::int64_t>(2, roles.batch.min, roles.batch.max);
    for (const Lengths& lengths : {Lengths{rows, kWhole, kPast}, Lengths{rows, kPart, kPast},
                                   Lengths{rows, kPart, kPast + kWhole - kPart}}) {
      graph::Segment segment = TraceAttention(open, InputsAt(open, roles, lengths));
      Detach(open, rules, segment);
      traces_.push_back({lengths, std::move(segment.graph)});
    }
  }

  Chunking Run() {
    for (Trace& trace : traces_) {
      if (const Node* node = FirstDifference(whole(), trace.graph, trace.counterparts))
        return {*node->layer};
    }
    FollowLengths();
    for (const Node& node : whole().nodes) {
      if (!Allows(node)) return {*node.layer};
    }
    return JoinOutputs();
  }

 private:
  enum class Source : std::uint8_t { kNothing, kLengths, kTokens, kLastToken };

  const graph::Graph& whole() const { return traces_[0].graph; }
  const graph::ValueInfo& InfoIn(const Trace& trace, ValueId value) const {
    return trace.graph.values[trace.counterparts[value]];
  }

  graph::Axes VaryingAxes(ValueId value) const {
    graph::Axes axes;
    const Shape& shape = whole().values[value].type.shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (InfoIn(traces_[1], value).type.shape[axis] != shape[axis]) axes.push_back(axis);
    }
    return axes;
  }

  bool Differs(ValueId value) const {
    const graph::ValueInfo& info = whole().values[value];
    return std::ranges::any_of(traces_, [&](const Trace& trace) {
      const graph::ValueInfo& other = InfoIn(trace, value);
      return other.type != info.type ||
             (info.constant && other.constant && info.constant->Key() != other.constant->Key());
    });
  }

  /// Marks what follows from lengths without any token, and has the host compute it.
  void FollowLengths() {
    sources_.resize(whole().values.size());
    for (int input = 0; input < open_.InputCount(); ++input) {
      if (roles_.AxisOf(input, Role::kTotal) >= 0)
        sources_[whole().inputs[input]] = Source::kLengths;
      if (roles_.AxisOf(input, Role::kTokens) >= 0)
        sources_[whole().inputs[input]] = Source::kTokens;
    }
    for (const Node& node : whole().nodes) {
      Source source = Source::kNothing;
      for (const ValueId input : node.inputs) {
        if (whole().values[input].constant && Differs(input)) sources_[input] = Source::kLengths;
        source = std::max(source, sources_[input]);
      }
      const bool selects = node.op.As<ops::Slice>() && SlicesDiffer(node);
      for (const ValueId output : node.outputs)
        sources_[output] = selects || Differs(output) ? std::max(source, Source::kLengths) : source;
    }
    std::vector<bool> wanted(sources_.size());
    for (std::size_t value = 0; value < wanted.size(); ++value)
      wanted[value] = sources_[value] == Source::kLengths;
    MarkAncestors(whole(), wanted);
    for (Trace& trace : traces_) {
      std::vector<bool> there(trace.graph.values.size());
      for (std::size_t value = 0; value < wanted.size(); ++value) {
        if (wanted[value]) there[trace.counterparts[value]] = true;
      }
      trace.contents = EvaluateOnHost(trace.graph, WithoutPadding(roles_, trace.graph), there);
    }
  }

  const ops::Slice& SliceIn(const Trace& trace, const Node& node) const {
    return *trace.graph.nodes[&node - whole().nodes.data()].op.As<ops::Slice>();
  }

  bool SlicesDiffer(const Node& node) const {
    return std::ranges::any_of(traces_, [&](const Trace& trace) {
      return SliceIn(trace, node).starts != SliceIn(traces_[0], node).starts;
    });
  }

  /// Whether each part has the entries that the whole has for its tokens and for the keys so far.
  bool IsSameInParts(ValueId value) const {
    const auto& all = traces_[0].contents[value];
    for (const Trace& part : std::span(traces_).subspan(1)) {
      const auto& some = part.contents[part.counterparts[value]];
      if (!all || !some) return false;
      const Shape& shape = some->type().shape;
      ops::Slice slice{Shape(shape.size()), Shape(shape.size(), 1), shape};
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const std::int64_t extent = all->type().shape[axis];
        if (extent == kWhole && shape[axis] == kPart) {
          slice.starts[axis] = part.lengths.past - kPast;
        } else if (extent != shape[axis] && shape[axis] != part.lengths.Total()) {
          return false;
        }
      }
      const auto expected = Constant::Apply(slice, {*all});
      if (!expected || expected->Floats() != some->Floats()) return false;
    }
    return true;
  }

  bool TakesLastToken(const Node& node, int axis) const {
    return std::ranges::all_of(traces_, [&](const Trace& trace) {
      const std::int64_t last = trace.lengths.tokens - 1;
      if (InfoIn(trace, node.inputs[0]).type.shape[axis] != last + 1) return false;
      if (node.op.As<ops::Slice>())
        return SliceIn(trace, node).starts[axis] == last && SliceIn(trace, node).shape[axis] == 1;
      if (!node.op.As<ops::Gather>()) return false;
      const auto& index = InfoIn(trace, node.inputs[1]).constant;
      return index && index->type().Count() == 1 &&
             (index->Ints()[0] == last || index->Ints()[0] == -1);
    });
  }

  bool Allows(const Node& node) {
    Source source = Source::kNothing;
    for (const ValueId input : node.inputs) source = std::max(source, sources_[input]);
    const ValueId result = node.outputs[0];
    if (source < Source::kTokens &&
        (sources_[result] == Source::kNothing || traces_[0].contents[result]))
      return true;
    const auto* attention = node.op.As<DetachedAttention>();
    if (attention && !attention->rule.hides_future) return false;
    // What the host cannot compute from lengths must keep them apart as it would tokens.
    for (const ValueId output : node.outputs) sources_[output] = std::max(source, Source::kTokens);
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const ValueId value = node.inputs[input];
      if (sources_[value] == Source::kLengths && !IsSameInParts(value)) return false;
      for (const int axis : VaryingAxes(value)) {
        if (source == Source::kLastToken) return false;
        if (attention || KeepsApart(whole(), node, input, axis)) continue;
        sources_[result] = Source::kLastToken;
        return input == 0 && TakesLastToken(node, axis);
      }
    }
    return true;
  }

  Chunking JoinOutputs() const {
    Chunking chunking;
    const GraphIndex index(whole());
    for (int output = 0; output < std::ssize(whole().outputs); ++output) {
      const ValueId value = whole().outputs[output];
      const graph::Axes axes = VaryingAxes(value);
      const bool is_variable = output >= open_.OutputCount();
      const bool joins =
          axes.empty() || (axes.size() == 1 && index.ShapeOf(value)[axes[0]] == kWhole);
      if (is_variable ? sources_[value] != Source::kNothing
                      : !joins || (sources_[value] == Source::kLengths && !IsSameInParts(value))) {
        const Node* maker = index.Producer(value);
        return {*(maker ? maker : &whole().nodes.back())->layer};
      }
      if (!is_variable) chunking.token_axes.push_back(axes.empty() ? -1 : axes[0]);
    }
    return chunking;
  }

  const OpenModel& open_;
  const InputRoles& roles_;
  std::vector<Trace> traces_;  // the whole, its first part and its last
  std::vector<Source> sources_;
};

}  // namespace

void RefuseChunks(const std::optional<graph::Layer>& obstacle) {
  if (!obstacle) throw InvalidArgument("PREFILL_CHUNK needs a dynamic number of tokens");
  Unsupported error(
      fmt::format("PREFILL_CHUNK could change the results: the layer '{}' ({}) may depend on "
                  "later tokens, or "
                  "on how many run at once. Leave that key out",
                  obstacle->name, obstacle->type));
  error.layer = obstacle->name;
  error.layer_type = obstacle->type;
  throw std::move(error);
}

Chunking FindChunking(const OpenModel& open, const InputRoles& roles,
                      const std::vector<MaskRule>& rules) {
  return ChunkProof(open, roles, rules).Run();
}

}  // namespace tonnage::plugin
