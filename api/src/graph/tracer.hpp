#pragma once

#include "graph/graph.hpp"
#include "graph/model.hpp"

namespace tonnage::graph {

/// Where an input of a segment comes from, or where an output goes.
struct Binding {
  enum class Kind : std::uint8_t {
    kPort,      ///< Model::inputs or Model::outputs
    kVariable,  ///< Model::variables: the old value as an input, the new one as an output
    kCarried,   ///< from the segment before, or for the one after; numbered from 0 on both sides
    kCache,     ///< an input that is written in place: one of a decoder's key-value caches
  };
  Kind kind = Kind::kPort;
  int index = 0;
};

/// A tensor whose contents the trace needs before it can go on.
struct Readback {
  int carried = 0;   ///< which carried output
  std::string name;  ///< the model's name for it
  /// The upper bound of a count, or both values of an If's condition. Empty if nothing bounds what
  /// follows.
  std::vector<Constant> worst_cases;
  bool is_count = false;  ///< whether it may be anything from 0 to its one worst case
};

struct TraceLog;
struct TraceState;

/// A stretch of a model in which all shapes are known. Most models are one segment.
struct Segment {
  Graph graph;
  std::vector<Binding> inputs, outputs;  ///< for graph.inputs and graph.outputs
  /// Null in the last segment, which alone has ports and variables among its outputs: every output
  /// port, and every variable. Any segment may read input ports and variables.
  std::shared_ptr<const TraceState> next;
  /// May be empty though there is a next segment, since long loops are cut into several.
  std::vector<Readback> readbacks;
};

struct TraceInputs {
  std::vector<Shape> inputs;
  /// By variable: its present shape, or nothing if it is to take its first value.
  std::vector<std::optional<Shape>> variables;
};

/// Translates a model to core ops at the given shapes, until it ends or needs the contents of a
/// tensor that only the device will know. Pure, and reads no large constant.
Segment Trace(const Model& model, const TraceInputs& inputs, TraceLog* log = nullptr);

/// The segment that follows, given the contents of the readbacks. A state can be resumed any number
/// of times, from any thread.
Segment Resume(const TraceState& state, const std::vector<Constant>& readbacks,
               TraceLog* log = nullptr);

/// Input shapes within the declared bounds at which the model traces, for loading a dynamic network
/// before any input is seen: upper bounds where there are any, else small plausible extents.
/// Where the bounds themselves do not trace, it is some shape below them. Nothing if no guess
/// works.
std::optional<TraceInputs> GuessInputs(const Model& model);

/// Likely shapes below the upper bounds, such as multiples of 32, none of them tried.
std::vector<TraceInputs> InputsBelowBounds(const Model& model);

/// Sets the types and shapes of the outputs from the present inputs. If all inputs are static, a
/// model that does not trace throws InvalidModel.
void InferOutputs(Model& model);

}  // namespace tonnage::graph
