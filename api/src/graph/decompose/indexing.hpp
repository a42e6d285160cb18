#pragma once

#include "graph/functions.hpp"
#include "graph/ops/indexing.hpp"

/// Gathering, scattering, sorting and selecting. Negative indices count from the end.
namespace tonnage::graph {

using ops::ScatterMode;

/// The product of the extents of axes [first, stop).
std::int64_t CountAxes(const Shape& shape, int first, int stop);
/// 0, 1, ... count - 1 as i64, shaped to broadcast along `axis` of a tensor of rank `rank`.
Value IotaAlong(Builder& builder, std::int64_t count, int axis, int rank);

/// Off the axis, the indices may be smaller than the data.
Value GatherElements(Value data, Value indices, std::int64_t axis);
Value GatherNd(Value data, Value indices, std::int64_t batch_dims);
/// Gather, where data and indices share their first `batch_dims` axes.
Value GatherBatched(Value data, Value indices, std::int64_t axis, std::int64_t batch_dims);

Value ScatterElements(Value data, Value indices, Value updates, std::int64_t axis,
                      ScatterMode mode = ScatterMode::kReplace);
Value ScatterNd(Value data, Value indices, Value updates, ScatterMode mode = ScatterMode::kReplace);
/// The inverse of Gather: data[..., indices, ...] = updates.
Value ScatterSlices(Value data, Value indices, Value updates, std::int64_t axis);

/// `axis` is the result's. An index outside [0, depth) turns nothing on.
Value OneHot(Value indices, std::int64_t depth, Value on, Value off, std::int64_t axis);
/// Reverses the first lengths[b] elements along `time_axis` of each b along `batch_axis`.
Value ReverseSequence(Value x, Value lengths, std::int64_t batch_axis, std::int64_t time_axis);

struct Ranked {
  Value values;
  Value indices;  ///< i64; absent unless asked for
};

/// Sorted, and of equal elements the first comes first.
Ranked TopK(Value x, std::int64_t k, std::int64_t axis, bool largest, bool with_indices = true);
Value CumulativeSum(Value x, std::int64_t axis, bool exclusive = false, bool reverse = false);

/// Flat positions [n] in a tensor of this shape, as [rank, n].
Value Coordinates(Value positions, Shape shape);

/// The rest have sizes that depend on data. They give what Translation::Counted takes: results
/// padded to their upper bound, then the count.

/// {the flat positions of the true elements, count}. The padding is zeros.
std::vector<Value> TruePositions(Value mask);

/// Of the rows of x: {first occurrences, occurrences of each, count}, counted on axis 0, in sorted
/// order or in that of first occurrence. `inverse` gets each row's place among the unique ones.
std::vector<Value> UniqueRows(Value x, bool sorted, Value* inverse);

}  // namespace tonnage::graph
