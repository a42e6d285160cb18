#include "plan/decoding/step_model.hpp"

#include <cmath>
#include <map>

#include "graph/check.hpp"
#include "graph/trace_log.hpp"
#include "plan/decoding/any_length.hpp"

namespace tonnage::plugin {
namespace {

namespace ops = graph::ops;
using graph::Binding;

/// Gives each DetachedAttention its caches, and its mask by its rule.
class Attacher {
 public:
  /// Adds the step's own inputs to the segment's graph.
  Attacher(const Decoder& decoder, const graph::TraceInputs& inputs, graph::Segment& segment)
      : decoder_(decoder) {
    const auto add = [&](Binding binding, const graph::TensorType& type) {
      segment.inputs.push_back(binding);
      segment.graph.values.push_back({type});
      return segment.graph.inputs.emplace_back(segment.graph.values.size() - 1);
    };
    const auto add_port = [&](int index) {
      return add({Binding::Kind::kPort, index}, {ElementType::i32, inputs.inputs.at(index)});
    };
    if (decoder.roles.padding_input >= 0)
      padding_ = segment.graph.inputs[decoder.roles.padding_input];
    lengths_ = add_port(decoder.LengthsInput());
    source_rows_ = add_port(decoder.SourceRowsInput());
    for (int i = 0; i < std::ssize(decoder.caches); ++i)
      caches_.push_back(add({Binding::Kind::kCache, i}, decoder.caches[i].type));
  }

  ValueId lengths() const { return lengths_; }

  Value operator()(Rewriter& rewriter, const Node& node, const std::vector<Value>& inputs) {
    const auto& detached = *node.op.As<DetachedAttention>();
    const auto entries = [&](const Appended& appended, Value value) {
      return Transpose(value, {appended.order.begin(), appended.order.end()});
    };
    std::vector<Value> operands = {inputs[0], entries(detached.keys, inputs[1]),
                                   entries(detached.values, inputs[2])};
    const Value mask = MaskOf(rewriter, detached, inputs);
    if (mask) operands.push_back(mask);
    const Value lengths = rewriter[lengths_];
    Value& starts = detached.rule.skips_padding ? row_starts_ : common_start_;
    if (!starts) {
      starts = detached.rule.skips_padding ? Slice(lengths, 0, 1, 1 + inputs[0].dim(0))
                                           : Slice(lengths, 0, 0, 1);
    }
    operands.insert(operands.end(), {starts, rewriter[caches_[detached.keys.cache]],
                                     rewriter[caches_[detached.values.cache]]});
    ops::Attention op = detached.attention;
    op.causal = detached.rule.causal;
    op.keys_before = detached.rule.keys_before;
    op.has_mask = static_cast<bool>(mask);
    op.cache = ops::Attention::Cache::kInPlace;
    const Value source_rows = rewriter[source_rows_];
    op.has_source_rows = source_rows.count() > 0;
    if (op.has_source_rows) operands.push_back(Slice(source_rows, 0, 0, inputs[0].dim(0)));
    operands.insert(operands.end(), inputs.begin() + 3, inputs.begin() + detached.FirstTerm());
    return Emit(op, operands);
  }

 private:
  Value MaskOf(Rewriter& rewriter, const DetachedAttention& detached,
               const std::vector<Value>& inputs) {
    std::vector<Value> terms(inputs.begin() + detached.FirstTerm(), inputs.end());
    if (detached.rule.hides_padding) terms.push_back(KeyMask(rewriter));
    std::vector<ValueId> ids(terms.size());
    std::ranges::transform(terms, ids.begin(), &Value::id);
    Value& sum = masks_[ids];
    if (sum || terms.empty()) return sum;
    for (const Value term : terms) sum = sum ? sum + Convert(term, sum.type()) : term;
    Shape shape = sum.shape();
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    return sum = Slice(Reshape(sum, shape), 3, 0, decoder_.capacity);
  }

  Value KeyMask(Rewriter& rewriter) {
    if (!key_mask_) {
      const Value is_real = Convert(Unsqueeze(rewriter[padding_], {1, 2}), ElementType::boolean);
      key_mask_ = Select(is_real, is_real.builder().Scalar(ElementType::f32, 0), -INFINITY);
    }
    return key_mask_;
  }

  const Decoder& decoder_;
  ValueId padding_ = -1, lengths_, source_rows_;
  std::vector<ValueId> caches_;
  Value key_mask_, common_start_, row_starts_;
  std::map<std::vector<ValueId>, Value> masks_;
};

Lengths LengthsOf(const Decoder& decoder, const graph::TraceInputs& inputs) {
  const InputRoles& roles = decoder.roles;
  const auto extent = [&](Role role, std::int64_t otherwise) {
    std::optional<std::int64_t> found;
    for (int input = 0; input < decoder.open.InputCount(); ++input) {
      const int axis = roles.AxisOf(input, role);
      if (axis < 0) continue;
      const std::int64_t here = inputs.inputs[input].at(axis);
      graph::Require(found.value_or(here) == here && here > 0,
                     "The inputs disagree on the batch or on the number of tokens");
      found = here;
    }
    return found.value_or(otherwise);
  };
  return {extent(Role::kBatch, roles.batch.min), extent(Role::kTokens, roles.tokens.min)};
}

void DropKeptVariables(graph::Segment& segment) {
  graph::Graph& graph = segment.graph;
  for (std::size_t i = segment.outputs.size(); i-- > 0;) {
    const auto input = std::ranges::find(graph.inputs, graph.outputs[i]);
    if (segment.outputs[i].kind != Binding::Kind::kVariable || input == graph.inputs.end())
      continue;
    const Binding read = segment.inputs[input - graph.inputs.begin()];
    if (read.kind != Binding::Kind::kVariable || read.index != segment.outputs[i].index) continue;
    graph.outputs.erase(graph.outputs.begin() + i);
    segment.outputs.erase(segment.outputs.begin() + i);
  }
}

void DropUnreadInputs(graph::Segment& segment) {
  const GraphIndex index(segment.graph);
  std::vector<ValueId>& inputs = segment.graph.inputs;
  for (std::size_t i = inputs.size(); i-- > 0;) {
    if (!index.Readers(inputs[i]).empty() || index.IsOutput(inputs[i])) continue;
    inputs.erase(inputs.begin() + i);
    segment.inputs.erase(segment.inputs.begin() + i);
  }
}

}  // namespace

graph::Segment TraceStep(const Decoder& decoder, const graph::TraceInputs& inputs,
                         graph::TraceLog* log) {
  Lengths lengths = LengthsOf(decoder, inputs);
  const std::int64_t longest = decoder.width - lengths.tokens;
  graph::Require(longest >= kLeastTracedPast, "A step cannot take {} tokens", lengths.tokens);
  graph::Segment step;
  std::optional<Attacher> attacher;
  std::vector<GraphAtLength> traces;
  // An odd length in between shows what is rounded to multiples.
  for (const std::int64_t past : {longest, std::int64_t{1}, longest / 2 | 1}) {
    lengths.past = past;
    const graph::TraceInputs there = InputsAt(decoder.open, decoder.roles, lengths, &inputs);
    step = TraceAttention(decoder.open, there, past == longest ? log : nullptr);
    Detach(decoder.open, decoder.masks, step);
    DropKeptVariables(step);
    const Attacher added(decoder, inputs, step);
    if (!attacher) attacher.emplace(added);
    traces.push_back({std::move(step.graph), past});
  }
  if (log) log->work *= std::ssize(traces);
  step.graph = ForAnyLength(traces, attacher->lengths(), std::ref(*attacher));
  DropUnreadInputs(step);
  return step;
}

graph::Model StepModel(std::shared_ptr<const Decoder> decoder) {
  const InputRoles& roles = decoder->roles;
  graph::Model model = decoder->open.model;
  model.inputs.resize(decoder->open.InputCount());
  model.outputs.resize(decoder->open.OutputCount());
  const Dimension tokens =
      decoder->chunks.empty()
          ? Dimension(roles.tokens.min, std::min(roles.tokens.max, decoder->capacity))
          : Dimension(1, decoder->chunks.front());
  for (int input = 0; input < std::ssize(model.inputs); ++input) {
    graph::Port& port = model.inputs[input];
    PartialShape bounds = port.shape.value_or(PartialShape());
    port.symbols.resize(bounds.size());
    for (std::size_t axis = 0; axis < bounds.size(); ++axis) {
      const Role role = roles.axes[input][axis];
      if (role == Role::kOther) continue;
      bounds[axis] = role == Role::kBatch    ? roles.batch
                     : role == Role::kTokens ? tokens
                                             : decoder->width;
      port.symbols[axis] = role == Role::kBatch    ? "(batch)"
                           : role == Role::kTokens ? "(tokens)"
                                                   : "";
    }
    port.shape = std::move(bounds);
  }
  for (graph::Port& output : model.outputs) output.shape.reset();
  model.inputs.push_back({.name = "(lengths)",
                          .type = ElementType::i32,
                          .shape = PartialShape{decoder->LengthCount()}});
  model.inputs.push_back({.name = "(source rows)",
                          .type = ElementType::i32,
                          .shape = PartialShape{Dimension(0, roles.batch.max), decoder->capacity}});
  model.derive = [decoder = std::move(decoder)](const graph::TraceInputs& inputs,
                                                graph::TraceLog* log) {
    return TraceStep(*decoder, inputs, log);
  };
  return model;
}

}  // namespace tonnage::plugin
