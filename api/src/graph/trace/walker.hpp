#pragma once

#include "graph/trace/recorder.hpp"
#include "graph/trace/state.hpp"
#include "graph/translation.hpp"
#include "tonnage/error.hpp"

namespace tonnage::graph {

/// Traces one segment. walker.cpp translates nodes, control_flow.cpp carries out the core dialect,
/// and segments.cpp begins and ends a segment.
class Walker final : private Translation {
 public:
  explicit Walker(std::shared_ptr<const TraceContext> context);
  Walker(const TraceState& state, const std::vector<Constant>& readbacks);

  /// `log` may be null.
  Segment Run(TraceLog* log);

 private:
  const SourceNode& node() const override { return *node_; }
  Builder& builder() override { return builder_; }
  Value OptionalInput(int index) override;
  using Translation::SetOutput;
  void SetOutput(int index, Value value) override;
  bool NeedsOutput(int index) const override;
  Value ShapeOf(Value value) override;
  std::vector<Value> Counted(int axis, const std::function<std::vector<Value>()>& compute) override;

  Segment WalkToItsEnd();
  /// False if the segment is full.
  bool Walk();
  void Enter(const SourceNode& node);
  void Translate();
  void Advance();
  Value ValueOf(TensorId tensor);
  std::optional<Constant> Answer(ValueId id);
  void Locate(Exception& error) const;
  bool ShapesVary() const { return context_->is_dynamic || progress_.has_read_back; }

  void RunCoreNode();
  void BeginIf();
  void EndIf();
  void BeginLoop();
  void StepLoop(LoopProgress& loop, const Body& body);
  bool Continues(const LoopProgress& loop);
  void BeginIteration(LoopProgress& loop, const Body& body);
  void EndIteration(LoopProgress& loop, const Body& body);
  void EndLoop(const LoopProgress& loop);
  void PushFrame(const Body& body, std::optional<LoopProgress> loop);
  std::size_t VariableIndex() const;
  void ReadVariable();
  void AssignVariable();

  Value AddInput(Binding binding, TensorType type, std::optional<Constant> contents = {});
  void AddPortsAndVariables();
  Segment Finish();
  Segment Cut(Value needed);
  Readback Describe(Value needed, int carried) const;

  std::shared_ptr<const TraceContext> context_;
  Builder builder_;
  std::optional<Recorder> recorder_;
  Progress progress_;
  std::vector<Value> tensors_;
  std::vector<Binding> input_bindings_;
  std::vector<Value> standing_inputs_;  // ports, then the variables that have a value
  std::int64_t iterations_before_ = 0;

  const SourceNode* node_ = nullptr;
  std::vector<Value> outputs_;
  std::size_t answers_used_ = 0;
  std::size_t counted_used_ = 0;
  std::vector<ValueId> answered_;
  std::optional<std::vector<Constant>> worst_cases_;  // of what is being read, if it is special
};

}  // namespace tonnage::graph
