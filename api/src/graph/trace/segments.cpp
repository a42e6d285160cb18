#include <algorithm>
#include <unordered_map>

#include "graph/check.hpp"
#include "graph/limits.hpp"
#include "graph/trace/walker.hpp"

namespace tonnage::graph {
namespace {

using Origin = TraceState::Origin;

// Known values of up to this many elements pass to the next segment as constants.
constexpr std::int64_t kFew = 16;

// Fewer, larger tensors to carry.
void JoinStacks(std::vector<Frame>& frames) {
  for (Frame& frame : frames) {
    if (!frame.loop) continue;
    for (auto& stack : frame.loop->stacks) {
      if (stack.size() > 1) stack = {Concat(stack, 0)};
    }
  }
}

}  // namespace

Walker::Walker(std::shared_ptr<const TraceContext> context) : context_(std::move(context)) {
  const Model& model = context_->model;
  AddPortsAndVariables();
  progress_.frames.push_back({model.nodes.get()});
  progress_.read.resize(model.variables.size());
  progress_.assigned.resize(model.variables.size());
  for (std::size_t i = 0; i < standing_inputs_.size(); ++i) {
    const auto [kind, index] = input_bindings_[i];
    Value& place =
        kind == Binding::Kind::kPort ? tensors_[model.inputs[index].tensor] : progress_.read[index];
    place = standing_inputs_[i];
  }
}

Walker::Walker(const TraceState& state, const std::vector<Constant>& readbacks)
    : context_(state.context),
      progress_(state.progress),
      iterations_before_(state.progress.iterations) {
  if (readbacks.size() != state.awaited.has_value()) {
    throw Exception("Internal error: a trace was resumed with the wrong number of values");
  }
  for (const Constant& readback : readbacks) {
    progress_.memory.answers.push_back(readback);
    progress_.has_read_back = true;
  }
  AddPortsAndVariables();
  const std::vector<Value> replayed = builder_.Replay(state.replay);
  std::vector<Value> values(state.origins.size());
  const auto restore = [&](Value& saved) {
    const Origin& origin = state.origins[saved.id()];
    Value& value = values[saved.id()];
    if (origin.kind == Origin::Kind::kInput) value = standing_inputs_[origin.index];
    if (origin.kind == Origin::Kind::kReplayed) value = replayed[origin.index];
    if (!value) {
      value = AddInput({Binding::Kind::kCarried, origin.index}, origin.type, origin.contents);
    }
    saved = value;
  };
  for (const auto& [tensor, saved] : state.tensors) restore(tensors_[tensor] = saved);
  progress_.ForEachValue(restore);
}

Value Walker::AddInput(Binding binding, TensorType type, std::optional<Constant> contents) {
  input_bindings_.push_back(binding);
  return builder_.Input(std::move(type), std::move(contents));
}

void Walker::AddPortsAndVariables() {
  const Model& model = context_->model;
  const TraceInputs& shapes = context_->inputs;
  tensors_.resize(model.tensors->size());
  builder_.SetOracle([this](ValueId id) { return Answer(id); });
  for (int i = 0; i < model.inputs.size(); ++i) {
    standing_inputs_.push_back(
        AddInput({Binding::Kind::kPort, i}, {model.inputs[i].type, shapes.inputs.at(i)}));
  }
  for (int i = 0; i < std::min(model.variables.size(), shapes.variables.size()); ++i) {
    if (const auto& shape = shapes.variables[i]) {
      standing_inputs_.push_back(
          AddInput({Binding::Kind::kVariable, i}, {model.variables[i].type, *shape}));
    }
  }
}

Segment Walker::Finish() {
  const Model& model = context_->model;
  Segment segment{.inputs = input_bindings_};
  std::vector<Value> outputs;
  for (int i = 0; i < model.outputs.size(); ++i) {
    outputs.push_back(ValueOf(model.outputs[i].tensor));
    segment.outputs.push_back({Binding::Kind::kPort, i});
  }
  for (int i = 0; i < model.variables.size(); ++i) {
    outputs.push_back(progress_.assigned[i] ? progress_.assigned[i] : progress_.read[i]);
    if (!outputs.back())
      Reject("Nothing reads or assigns the variable '{}'", model.variables[i].name);
    segment.outputs.push_back({Binding::Kind::kVariable, i});
  }
  segment.graph = builder_.Finish(outputs);
  return segment;
}

Segment Walker::Cut(Value needed) {
  JoinStacks(progress_.frames);
  const auto state = std::make_shared<TraceState>(TraceState{context_, progress_});
  std::vector<Value> carried;
  std::vector<Value> replayed;
  const auto origin_of = [&](Value value) -> Origin {
    // Those are the first values of every builder.
    if (value.id() < standing_inputs_.size()) return {Origin::Kind::kInput, value.id()};
    // The present node starts over, and must find its inputs as unknown as they were.
    const bool was_answered = std::ranges::count(answered_, value.id());
    const auto contents = was_answered ? std::nullopt : builder_.Contents(value);
    // The next segment may read it, and cannot see how it came about.
    if (contents && recorder_) recorder_->Read(value.id());
    if (contents && (builder_.CanReplay(value) || value.count() <= kFew)) {
      replayed.push_back(builder_.CanReplay(value) ? value : builder_.Const(*contents, true));
      return {Origin::Kind::kReplayed, static_cast<int>(replayed.size()) - 1};
    }
    carried.push_back(value);
    return {Origin::Kind::kCarried, static_cast<int>(carried.size()) - 1, value.info().type,
            contents};
  };
  std::unordered_map<ValueId, int> numbers;
  const auto save = [&](Value& value) {
    const auto [entry, is_new] = numbers.try_emplace(value.id(), state->origins.size());
    if (is_new) state->origins.push_back(origin_of(value));
    value = Value(nullptr, entry->second);
  };
  for (const TensorId tensor : FindLiveTensors(*context_, progress_.frames)) {
    if (tensors_[tensor]) save(state->tensors.emplace_back(tensor, tensors_[tensor]).second);
  }
  state->progress.ForEachValue(save);
  state->replay = builder_.Extract(replayed);

  Segment segment{.inputs = input_bindings_, .next = state};
  if (needed) {
    const int index = std::ranges::find(carried, needed.id(), &Value::id) - carried.begin();
    if (index == carried.size()) carried.push_back(needed);
    segment.readbacks.push_back(Describe(needed, index));
    state->awaited = needed.info().type;
  }
  for (int i = 0; i < carried.size(); ++i) segment.outputs.push_back({Binding::Kind::kCarried, i});
  segment.graph = builder_.Finish(carried);
  return segment;
}

Readback Walker::Describe(Value needed, int carried) const {
  Require(needed.count() <= kMaxHostElements,
          "A tensor of {} elements is used as a shape or a setting: the limit is {}",
          needed.count(), kMaxHostElements);
  Readback readback{carried, node_->name.empty() ? node_->type : node_->name};
  for (const TensorId tensor : node_->inputs) {
    if (tensor == kNoTensor || tensors_[tensor].id() != needed.id()) continue;
    const auto& names = (*context_->model.tensors)[tensor].names;
    if (!names.empty()) readback.name = names.front();
  }
  if (worst_cases_) {
    readback.worst_cases = *worst_cases_;
    readback.is_count = !worst_cases_->empty();
  } else if (needed.type() == ElementType::boolean && needed.count() == 1) {
    for (const std::int64_t truth : {1, 0}) {
      readback.worst_cases.push_back(Constant::FromInts(needed.info().type, {&truth, 1}));
    }
  }
  return readback;
}

Segment Trace(const Model& model, const TraceInputs& inputs, TraceLog* log) {
  if (model.derive) return model.derive(inputs, log);
  RequireSupportedOps(model);
  const auto is_dynamic = [](const Port& port) { return !port.shape || !IsStatic(*port.shape); };
  return Walker(std::make_shared<const TraceContext>(
                    TraceContext{model, inputs,
                                 std::ranges::any_of(model.inputs, is_dynamic) ||
                                     std::ranges::any_of(model.variables, is_dynamic),
                                 FindNeededTensors(model)}))
      .Run(log);
}

Segment Resume(const TraceState& state, const std::vector<Constant>& readbacks, TraceLog* log) {
  return Walker(state, readbacks).Run(log);
}

}  // namespace tonnage::graph
