#pragma once

#include "plan/tiles/tile_compiler.hpp"

namespace tonnage::plugin::tiles {

/// Puts the passes of one region after another together, with the tensors between them.
class TilingBuilder {
 public:
  /// `tiling` has all but its tensors and passes.
  TilingBuilder(TileCompiler& compiler, Tiling tiling)
      : compiler_(compiler), tiling_(std::move(tiling)) {}

  /// Adds a pass for the region, and one for each op whose statistics it gathers in parts.
  void Add(const Region& region, const std::vector<Division>& divisions);
  TilingPtr Finish() && { return std::make_shared<const Tiling>(std::move(tiling_)); }

 private:
  int TensorOf(const WholeGraph& whole, ValueId value);
  /// A sink that is gathered in parts gets a tensor with an entry for each.
  Pass::Transfer PartsOf(const Region& region, ValueId sink,
                         const std::vector<Division>& divisions);
  void Append(Pass pass);

  TileCompiler& compiler_;
  Tiling tiling_;
  std::unordered_map<ValueId, int> tensors_;
};

}  // namespace tonnage::plugin::tiles
