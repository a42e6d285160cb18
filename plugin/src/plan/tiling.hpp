#pragma once

#include "plan/stage_tree.hpp"
#include "tonnage/memory.hpp"

namespace tonnage::plugin {

/// A tensor that tiles read or write in parts. It is a port's Blob, or waits in host memory.
struct TiledTensor {
  enum class Kind : std::uint8_t { kInput, kOutput, kBetween };

  Kind kind = Kind::kBetween;
  int port = 0;
  graph::TensorType type;  ///< of a port, with all rows of the batch
  int first_pass = 0;
  int last_pass = 0;  ///< inclusive
};

/// One walk over a grid of tiles. Each tile takes a box from some tensors, runs a stage, and puts a
/// box into others.
struct Pass {
  /// An input or an output of the stages.
  struct Transfer {
    int tensor = 0;
    Shape view;                  ///< a shape of the tensor in which each tile's part is a box
    std::vector<int> view_axes;  ///< by axis of the grid; -1 if it does not divide this tensor
  };

  /// Neighbours along one axis of the grid that run the same stages.
  struct Strip {
    std::int64_t count = 1;
    int variant = 0;
    /// By input and then output, for the first of them. Each next box starts where the last ends.
    std::vector<graph::Interval> boxes;
    Shape offsets;  ///< as graph::Footprint's. Those of all axes in turn are the last input
  };

  struct Axis {
    std::int64_t Count() const;

    std::vector<Strip> strips;
    int variants = 1;
  };

  std::int64_t Tiles() const;
  /// How many tiles run each stage.
  std::vector<std::int64_t> Runs() const;

  std::vector<Axis> axes;
  std::vector<Transfer> inputs, outputs;
  /// For each combination of the axes' variants, with the last axis changing fastest.
  std::vector<StageNodePtr> stages;
};

/// How one inference runs in parts: partitions of its batch, tiles of its image, or both.
struct Tiling {
  std::int64_t Partitions() const { return rows ? (batch + rows - 1) / rows : 1; }
  std::vector<StageNodePtr> Stages() const;
  /// The most that tensors of Kind::kBetween take at once.
  std::uint64_t BetweenBytes() const;
  /// Fills in what the report says of partitions and tiles, but for its sentences.
  void Describe(MemoryPlan& report) const;
  /// For MemoryPlan::adaptations.
  std::vector<std::string> Sentences() const;

  std::vector<Shape> input_shapes;
  std::int64_t batch = 0;  ///< with `rows`, 0 unless the batch runs in partitions
  std::int64_t rows = 0;
  /// If above 1, the passes are for one row of the batch, and run for each in turn.
  std::int64_t repeats = 1;
  int buffers = 1;                ///< as StageNode::tile_buffers
  bool has_uncut_layers = false;  ///< whether any needs all of the image at once
  std::vector<TiledTensor> tensors;
  std::vector<Pass> passes;
  std::vector<TiledRegion> regions;  ///< as MemoryPlan's
};

using TilingPtr = std::shared_ptr<const Tiling>;

/// Where a tile's inputs and then its outputs lie in its buffer, followed by the buffer's size.
std::vector<std::uint64_t> TileOffsets(const Stage& stage);

}  // namespace tonnage::plugin
