#include <algorithm>

#include "graph/ops.hpp"
#include "ops/gather.hpp"
#include "ops/gemm.hpp"

namespace tonnage::plugin {
namespace {

using graph::Constant;

/// A dense form of the tensor, seen as `shape` with its axes in `order`.
Tensor Shuffled(Lowering& lowering, const Tensor& tensor, const Shape& shape, const Axes& order) {
  return lowering.Dense(lowering.Reshaped(tensor, shape).Permuted(order), tensor.type);
}

Tensor Swizzled(Lowering& lowering, const Tensor& rows) {
  // A block is eight rows of eight chunks.
  Shape sources(64);
  for (int i = 0; i < 64; ++i) sources[i] = i ^ (i / 8);
  const Constant indices = Constant::FromInts({ElementType::i32, {64}}, sources);
  const std::int64_t chunk = 16 / ByteSize(rows.type);
  const Tensor blocks = lowering.Reshaped(rows, {rows.Count() / (64 * chunk), 64, chunk});
  if (blocks.constant) {
    const auto recipe = Constant::Apply(graph::ops::Gather{1}, {*blocks.constant, indices});
    return Tensor::Of(recipe.value(), blocks.varying);
  }
  Tensor out = lowering.Workspace(rows.type, blocks.shape);
  LaunchGather(lowering, blocks, Tensor::Of(indices), 1, out);
  return out;
}

}  // namespace

Tensor PackWeights(Lowering& lowering, const Tensor& w, const WeightPacking& packing) {
  const std::int64_t batch = w.shape[0];
  Tensor matrix = w;
  if (w.Rank() > 3) {
    if (w.shape.back() % packing.channel_multiple != 0) {
      matrix = lowering.AlignedRows(w, packing.type, packing.channel_multiple);
    }
    matrix = lowering.Reshaped(matrix, {batch, w.shape[1], matrix.Count() / (batch * w.shape[1])});
  }
  const std::int64_t n = RoundUp(matrix.shape[1], packing.panel_n);
  const std::int64_t k = RoundUp(matrix.shape[2], packing.panel_k);
  const Shape after = {0, n - matrix.shape[1], k - matrix.shape[2]};
  if (after != Shape(3) || matrix.type != packing.type) {
    matrix = lowering.ZeroPadded(matrix, packing.type, Shape(3), after);
  }
  if (packing.interleave_rows) {
    matrix = Shuffled(lowering, matrix, {batch, n / 32, 4, 4, 2, k}, {0, 1, 3, 2, 4, 5});
  }
  const Tensor packed = Shuffled(
      lowering, matrix,
      {batch, n / packing.panel_n, packing.panel_n, k / packing.panel_k, packing.panel_k},
      {0, 1, 3, 2, 4});
  return packing.swizzle ? lowering.Reshaped(Swizzled(lowering, packed), packed.shape) : packed;
}

}  // namespace tonnage::plugin
