#pragma once

#include <deque>
#include <optional>

#include "graph/tracer.hpp"

namespace tonnage::plugin {

/// Guesses the shapes that a dynamic network will meet. They lie on one line, along which some
/// extents grow together, as the lengths of ids and mask do. At first that is the model's sequence
/// length, if it has one. Three new shapes in a row on another line turn it to that.
class LikelyShapes {
 public:
  explicit LikelyShapes(const graph::Model& model);

  /// Tells of shapes that no earlier inference had. True if that makes the earlier guesses
  /// unlikely.
  bool NoteNew(const graph::TraceInputs& inputs, bool was_guessed);
  /// Tells that the model takes a guess. A long run of guesses that it does not take ends the line.
  void NoteValid(const graph::TraceInputs& inputs);

  bool HasNext() const { return IsOpen(above_) || IsOpen(below_); }
  /// The nearest that it has not given yet. Needs HasNext.
  graph::TraceInputs Next();

 private:
  struct Line {
    graph::TraceInputs At(std::int64_t position) const;
    std::optional<std::int64_t> PositionOf(const graph::TraceInputs& inputs) const;

    graph::TraceInputs origin;
    std::vector<bool> grows;  ///< by extent, through the inputs and then the variables
  };

  static std::optional<Line> LineThrough(const graph::TraceInputs& origin,
                                         const graph::TraceInputs& other);
  void Follow(Line line, bool is_walk);
  bool IsOpen(std::int64_t position) const;

  const graph::Model& model_;
  std::deque<graph::TraceInputs> latest_;
  std::optional<Line> line_;
  // Positions on the line.
  std::int64_t lowest_ = 0, highest_ = 0;  // that the bounds allow
  std::int64_t below_ = 0, above_ = 0;     // the next to give
  std::int64_t lowest_valid_ = 0, highest_valid_ = 0;
  /// Set while the shapes go up one at a time, as a decoder's do. Only those just ahead are likely.
  std::optional<std::int64_t> walker_;
};

}  // namespace tonnage::plugin
