#pragma once

#include "lowering/lowering.hpp"

namespace tonnage::plugin {

/// A walk over tensors of one shape, innermost axis first: see walk.cl.
struct Walk {
  /// Shares the walk out, and adds the defines and the arguments of WALK_PARAMETERS.
  void AddTo(KernelCall& call, const Lowering& lowering, int width) const;

  void AddAxes(KernelCall& call, const Shape& values) const {
    wide ? call.Longs(values, Rank()) : call.Ints(values, Rank());
  }

  int Rank() const { return extents.size() <= 4 ? 4 : graph::kMaxRank; }

  Shape extents;
  bool wide = false;        ///< whether indices need 64 bits
  bool transposes = false;  ///< whether the two inner axes are each contiguous in some tensor
};

bool NeedsWideIndices(const Tensor& tensor);

/// On a CPU the inner loop should be long, which one over the colours of a pixel is not.
bool IsBetterSwapped(const Lowering& lowering, std::int64_t inner, std::int64_t outer);

/// Follows the memory of the last tensor, merging the axes that are contiguous in all of them.
Walk MergeAxes(const std::vector<Tensor>& tensors, std::vector<Shape>& strides);

/// Makes the walk take a transposition in tiles, and its inner loop long. Says whether that loop
/// then has gaps.
bool ArrangeForCpu(const Lowering& lowering, Walk& walk, std::vector<Shape>& strides);

}  // namespace tonnage::plugin
