#include "graph/check.hpp"
#include "graph/limits.hpp"
#include "graph/trace/walker.hpp"

namespace tonnage::graph {
namespace {

// Planning ahead for a loop that may stop early takes a segment for each iteration left.
constexpr std::int64_t kMostIterationsForeseen = 32;

bool IsTrue(Value condition) { return condition.Float() != 0; }

}  // namespace

void Walker::RunCoreNode() {
  if (node_->type == "If") return BeginIf();
  if (node_->type == "Loop") return BeginLoop();
  if (node_->type == "ReadValue") return ReadVariable();
  if (node_->type == "Assign") return AssignVariable();
  throw Unsupported("The op is not supported");
}

void Walker::PushFrame(const Body& body, std::optional<LoopProgress> loop) {
  Require(progress_.frames.size() <= kMaxNesting, "Bodies nest more than {} deep", kMaxNesting);
  const std::size_t next = loop ? body.nodes.size() : 0;
  progress_.frames.push_back({&body.nodes, &body, next, std::move(loop)});
}

void Walker::BeginIf() {
  Require(node_->bodies.size() == 2, "The op needs two branches");
  const Body& branch = node_->bodies[IsTrue(Input(0)) ? 0 : 1];
  Require(branch.outputs.size() == OutputCount(), "A branch has {} outputs, not {}",
          branch.outputs.size(), OutputCount());
  PushFrame(branch, std::nullopt);
}

void Walker::EndIf() {
  const Body& branch = *progress_.frames.back().body;
  for (int i = 0; i < OutputCount(); ++i) {
    if (NeedsOutput(i)) SetOutput(i, ValueOf(branch.outputs[i]));
  }
  progress_.frames.pop_back();
  Advance();
}

void Walker::BeginLoop() {
  Require(node_->bodies.size() == 1, "The op needs one body");
  const Body& body = node_->bodies.front();
  LoopProgress loop;
  for (int i = 2; i < InputCount(); ++i) loop.carried.push_back(Input(i));
  Require(body.inputs.size() == 2 + loop.carried.size() &&
              body.outputs.size() > loop.carried.size() && OutputCount() < body.outputs.size(),
          "The body's inputs and outputs do not match the loop's");
  if (const Value trip_count = OptionalInput(0)) loop.trip_count = trip_count.Int();
  loop.condition = OptionalInput(1);
  loop.stacks.resize(body.outputs.size() - 1 - loop.carried.size());
  PushFrame(body, std::move(loop));
}

void Walker::StepLoop(LoopProgress& loop, const Body& body) {
  if (!loop.is_between_iterations) return EndIteration(loop, body);
  if (!loop.is_rehearsal && Continues(loop)) return BeginIteration(loop, body);
  if (loop.iteration > 0 || loop.stacks.empty()) return EndLoop(loop);
  loop.is_rehearsal = true;
  BeginIteration(loop, body);
}

bool Walker::Continues(const LoopProgress& loop) {
  if (loop.iteration >= loop.trip_count) return false;
  if (loop.trip_count - loop.iteration > kMostIterationsForeseen) worst_cases_.emplace();
  return !loop.condition || IsTrue(loop.condition);
}

void Walker::BeginIteration(LoopProgress& loop, const Body& body) {
  Require(++progress_.iterations <= kMaxIterations,
          "Loops ran more than the limit of {} iterations", kMaxIterations);
  const auto iteration = Constant::FromInts({ElementType::i64, {}}, {&loop.iteration, 1});
  std::vector<Value> inputs = {builder_.Const(iteration, true),
                               builder_.Scalar(ElementType::boolean, 1)};
  inputs.insert(inputs.end(), loop.carried.begin(), loop.carried.end());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (body.inputs[i] != kNoTensor) tensors_[body.inputs[i]] = inputs[i];
  }
  loop.is_between_iterations = false;
  progress_.frames.back().next = 0;
}

void Walker::EndIteration(LoopProgress& loop, const Body& body) {
  auto output = body.outputs.begin();
  // A loop without a first condition ignores those of its body.
  if (loop.condition) loop.condition = ValueOf(*output);
  for (Value& carried : loop.carried) {
    const Value next = ValueOf(*++output);
    if (!loop.is_rehearsal) carried = next;
  }
  for (auto& stack : loop.stacks) {
    const Value part = Unsqueeze(ValueOf(*++output), {0});
    stack.push_back(loop.is_rehearsal ? Slice(part, 0, 0, 0) : part);
  }
  ++loop.iteration;
  loop.is_between_iterations = true;
}

void Walker::EndLoop(const LoopProgress& loop) {
  int index = 0;
  for (const Value carried : loop.carried) SetOutput(index++, carried);
  for (const auto& stack : loop.stacks) SetOutput(index++, Concat(stack, 0));
  progress_.frames.pop_back();
  Advance();
}

std::size_t Walker::VariableIndex() const {
  const std::int64_t index = Int("variable");
  Require(index >= 0 && index < progress_.read.size(), "The model has no variable {}", index);
  return index;
}

void Walker::ReadVariable() {
  const Port& variable = context_->model.variables[VariableIndex()];
  Value& value = progress_.read[VariableIndex()];
  if (!value) value = OptionalInput(0);
  if (!value) {
    if (!variable.shape) Reject("The variable has neither a shape nor a first value");
    Shape smallest;
    for (const Dimension& dimension : *variable.shape) smallest.push_back(dimension.min);
    value = Fill(builder_, {variable.type, smallest}, 0);
  }
  value = Convert(value, variable.type);
  SetOutput(value);
  Advance();
}

void Walker::AssignVariable() {
  const std::size_t index = VariableIndex();
  progress_.assigned[index] = Convert(Input(0), context_->model.variables[index].type);
  SetOutput(Input(0));
  Advance();
}

}  // namespace tonnage::graph
