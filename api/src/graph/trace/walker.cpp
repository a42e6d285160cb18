#include "graph/trace/walker.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "graph/check.hpp"
#include "tonnage/interruption.hpp"

namespace tonnage::graph {
namespace {

// Loops are unrolled, and a segment ends once it holds this much of them.
constexpr std::size_t kNodesPerSegment = 2048;
constexpr std::int64_t kIterationsPerSegment = 128;

}  // namespace

Segment Walker::Run(TraceLog* log) {
  if (log) builder_.SetWitness(&recorder_.emplace(*log, context_->model));
  Segment segment = WalkToItsEnd();
  if (recorder_) recorder_->NoteTransforms(segment.graph);
  return segment;
}

Segment Walker::WalkToItsEnd() {
  try {
    try {
      return Walk() ? Finish() : Cut({});
    } catch (const ValueNeeded& needed) {
      return Cut({&builder_, needed.value});
    }
  } catch (Unsupported& error) {
    Locate(error);
    throw;
  } catch (InvalidArgument& error) {
    Locate(error);
    throw InvalidModel(error.what(), error);
  }
}

bool Walker::Walk() {
  auto& frames = progress_.frames;
  while (true) {
    InterruptionScope::Poll();
    Frame& frame = frames.back();
    if (frame.next < frame.nodes->size()) {
      const SourceNode& next = (*frame.nodes)[frame.next];
      if (!IsNeeded(next, context_->needed)) {
        ++frame.next;
        continue;
      }
      Enter(next);
      next.dialect == Dialect::kCore ? RunCoreNode() : Translate();
    } else if (frame.body) {
      const Frame& outer = frames[frames.size() - 2];
      Enter((*outer.nodes)[outer.next]);
      const std::int64_t iterations = progress_.iterations - iterations_before_;
      if (frame.loop && frame.loop->is_between_iterations && iterations > 0 &&
          (iterations >= kIterationsPerSegment || builder_.NodeCount() >= kNodesPerSegment)) {
        return false;
      }
      frame.loop ? StepLoop(*frame.loop, *frame.body) : EndIf();
    } else {
      node_ = nullptr;
      return true;
    }
    progress_.memory = {};
  }
}

void Walker::Enter(const SourceNode& node) {
  node_ = &node;
  outputs_.assign(node.outputs.size(), {});
  answers_used_ = counted_used_ = 0;
  answered_.clear();
  worst_cases_.reset();
  if (recorder_) recorder_->Enter(node, progress_.iterations);
  const auto is_fixed = [&](TensorId tensor) {
    if (tensor == kNoTensor || !tensors_[tensor]) return true;
    const ValueInfo& info = tensors_[tensor].info();
    return info.constant && !info.varying;
  };
  builder_.SetLayer(std::make_shared<const Layer>(Layer{node.name, node.type}),
                    ShapesVary() && !std::ranges::all_of(node.inputs, is_fixed));
}

void Walker::Translate() {
  if (!node_->translate) throw Unsupported("The op is not supported");
  node_->translate(*this);
  Advance();
}

void Walker::Advance() {
  for (int i = 0; i < OutputCount(); ++i) {
    if (!NeedsOutput(i)) continue;
    if (!outputs_[i]) throw Unsupported(fmt::format("Output {} of the op is not supported", i));
    tensors_[node_->outputs[i]] = outputs_[i];
    if (recorder_) recorder_->NoteTensor(node_->outputs[i], outputs_[i]);
  }
  ++progress_.frames.back().next;
}

Value Walker::ValueOf(TensorId tensor) {
  Require(tensor != kNoTensor, "A required tensor is missing");
  Value& value = tensors_[tensor];
  if (value) return value;
  const SourceTensor& source = (*context_->model.tensors)[tensor];
  if (!source.constant) {
    Reject("Nothing computes the tensor '{}' before it is read",
           source.names.empty() ? std::to_string(tensor) : source.names.front());
  }
  return value = builder_.Stored(*source.constant);
}

Value Walker::OptionalInput(int index) {
  const bool is_present = index >= 0 && index < InputCount() && node_->inputs[index] != kNoTensor;
  return is_present ? ValueOf(node_->inputs[index]) : Value();
}

void Walker::SetOutput(int index, Value value) {
  if (index >= 0 && index < OutputCount()) outputs_[index] = value;
}

bool Walker::NeedsOutput(int index) const {
  return index >= 0 && index < OutputCount() && node_->outputs[index] != kNoTensor &&
         context_->needed[node_->outputs[index]];
}

Value Walker::ShapeOf(Value value) {
  const bool is_fixed = value.info().constant && !value.info().varying;
  return builder_.Const(Constant::FromInts({ElementType::i64, {value.rank()}}, value.shape()),
                        ShapesVary() && !is_fixed);
}

std::vector<Value> Walker::Counted(int axis, const std::function<std::vector<Value>()>& compute) {
  auto& known = progress_.memory.counted;
  if (counted_used_ == known.size()) {
    auto results = compute();
    known.push_back({std::move(results), answers_used_});
  }
  answers_used_ = known[counted_used_].answers_used;
  std::vector<Value> results = known[counted_used_++].results;
  const Value counter = results.back();
  results.pop_back();

  const std::int64_t bound = results.at(0).dim(axis);
  worst_cases_ = {Constant::FromInts(counter.info().type, {&bound, 1})};
  const std::int64_t count = bound == 0 ? 0 : std::max<std::int64_t>(counter.Int(), 0);
  worst_cases_.reset();
  for (Value& result : results) result = Slice(result, axis, 0, count);
  return results;
}

std::optional<Constant> Walker::Answer(ValueId id) {
  const auto& answers = progress_.memory.answers;
  if (answers_used_ >= answers.size()) return std::nullopt;
  if (answers[answers_used_].type() != Value(&builder_, id).info().type) {
    throw Exception("Internal error: a translator asked for different values when run again");
  }
  answered_.push_back(id);
  return answers[answers_used_++];
}

void Walker::Locate(Exception& error) const {
  if (!node_) return error.Reword(Printable(error.what()));
  const std::string name = node_->name.empty() ? "" : fmt::format(" '{}'", node_->name);
  error.Reword(Printable(fmt::format("In the {} node{}: {}", node_->type, name, error.what())));
  error.layer = node_->name;
  error.layer_type = node_->type;
}

}  // namespace tonnage::graph
