#pragma once

#include <unordered_map>

#include "graph/builder.hpp"
#include "graph/trace_log.hpp"

namespace tonnage::graph {

/// Fills a TraceLog while one segment is traced.
class Recorder final : public Builder::Witness {
 public:
  Recorder(TraceLog& log, const Model& model);

  void Enter(const SourceNode& node, std::int64_t iteration);
  void NoteTensor(TensorId tensor, Value value);
  void NoteTransforms(const Graph& graph);

  void Computed(const Op& op, const std::vector<Value>& inputs, Value output) override;
  /// Logs the turns on the way to the value.
  void Read(ValueId value) override;

 private:
  struct Derivation {
    std::vector<Value> inputs;
    ops::Function function = ops::Function::kConvert;
    std::optional<TraceLog::Turn> turn;
  };

  void LogRegimes(const Derivation& derivation, TraceLog::Turn turn);

  TraceLog& log_;
  TraceLog::Turn next_turn_;
  std::unordered_map<ValueId, Derivation> unread_;
};

}  // namespace tonnage::graph
