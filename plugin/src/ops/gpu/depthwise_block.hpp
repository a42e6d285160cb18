#pragma once

#include "lowering/epilogue.hpp"
#include "ops/gpu/block_arguments.h"
#include "passes/depthwise_block.hpp"

namespace tonnage::plugin {

/// How block_steps.cl cuts a block into pieces.
struct BlockPieces {
  std::int64_t count = 0;
  std::int64_t groups = 0;  ///< of slabs
  std::int64_t rounds = 0;  ///< in which the warps take the slabs of a piece's tiles
  std::int64_t local_bytes = 0;
  shared::BlockSizes sizes = {};
};

/// What a launch of depthwise_block.cl computes.
struct BlockWork {
  /// For so many `warps`, on tiles of so many `lines`.
  BlockPieces Cut(std::int64_t lines, std::int64_t warps) const;

  BlockShape shape;
  Shape in, out;  ///< channels-last
  Shape pads_before;
  std::string form;   ///< a BLOCK_FORM
  Epilogue epilogue;  ///< of the projection
};

}  // namespace tonnage::plugin
