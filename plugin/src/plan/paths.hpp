#pragma once

#include <set>

#include "graph/trace_log.hpp"
#include "plan/stage_tree.hpp"

namespace tonnage::plugin {

/// Values for sizes that come from data, by the name of their readback. Others are at their bounds.
using Counts = std::map<std::string, std::int64_t>;

/// What lies on all the paths that an inference may take from given shapes.
struct Paths {
  /// Whether the model is valid along one of them.
  bool is_valid = false;
  graph::TraceLog log;
  /// The stages that were compiled, and had not been before.
  std::vector<StageNodePtr> nodes;
  Counts largest_counts;
  /// The tensors past which it could not be followed.
  std::set<std::string> unbounded;
  /// The counts that are valid neither at their bounds nor just below.
  std::set<std::string> invalid_counts;
};

/// Follows a model down both branches of each If, for the first inference, and for the next if
/// variables carry over.
class PathFinder {
 public:
  explicit PathFinder(const graph::Model& model) : model_(model) {}

  /// Compiles the stages of a load, and remembers them. Throws what tracing and compiling do, but
  /// for a branch that is invalid.
  Paths Load(const StageCompiler& compiler, const graph::TraceInputs& inputs, bool reserves_memory);
  /// Throws nothing for shapes that are invalid. Without a compiler, it only traces.
  Paths Try(const StageCompiler* compiler, const graph::TraceInputs& inputs, const Counts& counts);

  /// The nodes that all traces so far have translated.
  std::int64_t work() const { return work_; }

 private:
  /// A segment, without its graph.
  struct Leg {
    std::string key;
    std::int64_t depth = 0;
    std::shared_ptr<const graph::TraceState> next;
    std::vector<graph::Readback> readbacks;
    std::map<int, Shape> variables;  ///< their new shapes
    graph::TraceLog log;
  };
  using LegPtr = std::shared_ptr<const Leg>;
  class Search;

  const graph::Model& model_;
  std::map<std::string, LegPtr> loaded_;
  std::int64_t work_ = 0;
};

}  // namespace tonnage::plugin
