#pragma once

#include "plan/tiles/tile_compiler.hpp"

namespace tonnage::plugin {

/// Cuts a model, at one shape of its inputs, along the batch. That needs a proof that the rows are
/// independent: every op must treat them apart and alike.
class Partitioner {
 public:
  /// At the shapes that a load plans for: those of DATA_SHAPE, or else the largest.
  Partitioner(const StageCompiler& compiler, const Settings& settings);
  Partitioner(const StageCompiler& compiler, const graph::TraceInputs& inputs);

  /// 0 if the batch cannot be split.
  std::int64_t batch() const { return batch_; }
  /// Why it cannot, as the end of a sentence.
  const std::string& obstacle() const { return obstacle_; }
  /// Why nothing at all can be cut, if that is so.
  const std::string& obstacle_to_tiles() const { return obstacle_to_tiles_; }

  /// With so many rows in each partition but the last. For 0 it is one tile, which is the whole.
  /// Null if a kernel cannot take that. `early_parts` is as a TileCompiler's.
  TilingPtr TilingFor(std::int64_t rows, int buffers, int early_parts = 1);
  /// What image tiles start from: one row if the batch can be split, or else the whole.
  std::unique_ptr<tiles::WholeGraph> ImageGraph() const;
  /// What each tiling of that has, before its passes.
  Tiling ImageTiling(int buffers) const;

  const StageCompiler& compiler() const { return compiler_; }
  const std::string& key() const { return key_; }

 private:
  void Trace(const graph::TraceInputs& inputs);
  /// Empty if there is none.
  std::string FindObstacle();
  void Refuse(const std::string& obstacle) { obstacle_ = obstacle_to_tiles_ = obstacle; }

  const StageCompiler& compiler_;
  std::vector<Shape> shapes_;
  std::string key_;
  std::optional<tiles::WholeGraph> whole_;
  std::optional<tiles::Course> rows_;
  std::optional<tiles::Region> region_;
  std::map<int, tiles::TileCompiler> tiles_;  // by their early parts
  std::int64_t batch_ = 0;
  std::string obstacle_, obstacle_to_tiles_;
};

}  // namespace tonnage::plugin
