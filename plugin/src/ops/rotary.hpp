#pragma once

#include "graph/ops/attention.hpp"
#include "lowering/lowering.hpp"
#include "ops/attention_positions.h"

namespace tonnage::plugin {

/// The operands of a rotation, with one type and one layout: see ops::Attention::kCos.
struct Turning {
  /// From the inputs `first` and `first + 1`.
  static Turning Of(Lowering& lowering, int first, graph::ops::Rotation rotation);

  Tensor cos, sin;
  graph::ops::Rotation rotation;
};

/// How many pairs of these heads a work-item can take at once: VectorWidth, or 1.
int PairWidth(const Lowering& lowering, std::initializer_list<Tensor> heads,
              const std::optional<Turning>& turning);

/// For ANGLE_PARAMETERS, in rotation.cl.
void AddAngleArguments(KernelCall& call, const std::optional<Turning>& turning, int pair_width);

/// Adds a buffer of rank 4 and its RowStrides. An axis of extent 1 broadcasts.
void AddRows(KernelCall& call, std::string_view name, const Tensor& tensor);

/// Sizes a call for MY_ROW, in rotation.cl.
KernelCall& ForEachRow(KernelCall& call, const Lowering& lowering, std::int64_t rows,
                       int pair_width);

}  // namespace tonnage::plugin
