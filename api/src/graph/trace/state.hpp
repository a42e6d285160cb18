#pragma once

#include "graph/builder.hpp"
#include "graph/tracer.hpp"

namespace tonnage::graph {

/// What all segments of one trace share.
struct TraceContext {
  Model model;
  TraceInputs inputs;
  bool is_dynamic = false;
  std::vector<bool> needed;  ///< by tensor: whether an output or a variable depends on it
};

/// The progress of a Loop.
struct LoopProgress {
  std::int64_t iteration = 0;
  std::int64_t trip_count = INT64_MAX;
  /// A loop of no iterations still traces its body once, for the shapes of its stacked outputs.
  bool is_rehearsal = false;
  bool is_between_iterations = true;
  Value condition;
  std::vector<Value> carried;
  std::vector<std::vector<Value>> stacks;  ///< by stacked output, its parts so far
};

/// A place in a list of nodes: the model's own, or a body of the node that the frame before is at.
struct Frame {
  const std::vector<SourceNode>* nodes = nullptr;
  const Body* body = nullptr;
  std::size_t next = 0;
  std::optional<LoopProgress> loop;
};

/// What the present node has learnt in earlier runs of its translator, in the order of asking.
struct NodeMemory {
  struct Counted {
    std::vector<Value> results;
    std::size_t answers_used = 0;  ///< by the time that the results were made
  };
  std::vector<Constant> answers;
  std::vector<Counted> counted;
};

/// Where a trace stands, apart from the values of the model's tensors.
struct Progress {
  /// Visits every value that is present.
  void ForEachValue(const std::function<void(Value&)>& visit);

  std::vector<Frame> frames;
  NodeMemory memory;
  std::vector<Value> read, assigned;  ///< by variable
  std::int64_t iterations = 0;
  bool has_read_back = false;
};

/// A trace between two segments. Its values belong to no builder: each one's id indexes `origins`.
struct TraceState {
  /// Where the next segment finds a value.
  struct Origin {
    enum class Kind : std::uint8_t { kInput, kCarried, kReplayed };
    Kind kind = Kind::kInput;
    int index = 0;  ///< among the ports and variables, the carried values, or the replay's outputs
    TensorType type;
    std::optional<Constant> contents;
  };

  std::shared_ptr<const TraceContext> context;
  Progress progress;
  std::vector<std::pair<TensorId, Value>> tensors;
  std::vector<Origin> origins;
  Graph replay;
  std::optional<TensorType> awaited;
};

/// By tensor, whether an output or a variable depends on it.
std::vector<bool> FindNeededTensors(const Model& model);

bool IsNeeded(const SourceNode& node, const std::vector<bool>& needed);

/// The tensors that the rest of a trace reads before it writes them.
std::vector<TensorId> FindLiveTensors(const TraceContext& context,
                                      const std::vector<Frame>& frames);

}  // namespace tonnage::graph
