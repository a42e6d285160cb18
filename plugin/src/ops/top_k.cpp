#include <algorithm>

#include "graph/ops/indexing.hpp"
#include "lowering/lowering.hpp"

namespace tonnage::plugin {
namespace {

// Counting takes this many comparisons an element, but no search and no further launch.
constexpr std::int64_t kMaxCountedSpan = 128;
constexpr std::int64_t kFirstSpanOfLongRows = 32;

struct Runs {
  Tensor values;
  Tensor indices;  ///< the values again, where no indices are wanted
};

void LowerTopK(Lowering& lowering, const graph::ops::TopK& op) {
  const Tensor input = lowering.Input(0);
  const std::int64_t length = input.shape.back();
  const std::int64_t rows = input.Count() / length;

  const auto runs_of = [&](std::int64_t span) {
    const bool last = span >= length;
    const Shape shape = {rows, CeilDiv(length, span), std::min(span, op.k)};
    const Tensor values = last ? lowering.Output(0) : lowering.Workspace(input.type, shape);
    if (!op.indices) return Runs{values, values};
    return Runs{values, last ? lowering.Output(1) : lowering.Workspace(ElementType::i64, shape)};
  };
  // All the kernels take the same buffers, so that one program serves any length.
  const auto call = [&](const char* entry, const Runs& from, const Runs& to) {
    return KernelCall("top_k.cl", entry)
        .Define("LARGEST", op.largest)
        .Define("INDICES", op.indices)
        .Buffer("values", from.values)
        .Buffer("indices", from.indices)
        .Buffer("out", to.values)
        .Buffer("out_indices", to.indices);
  };

  if (!lowering.GpuShaped() && length > kFirstSpanOfLongRows) {
    const Runs out = runs_of(length);
    KernelCall heap = call("top_k_heap", {input, out.indices}, out);
    return lowering.Launch(heap.Long(length).Long(op.k).Groups({rows, 1, 1}, {1, 1, 1}));
  }

  std::int64_t span = length <= kMaxCountedSpan ? length : kFirstSpanOfLongRows;
  Runs runs = runs_of(span);
  const std::int64_t share = lowering.GpuShaped() ? 1 : span;
  const std::int64_t counters = rows * CeilDiv(length, span) * (span / share);
  lowering.Launch(call("top_k_count", {input, runs.indices}, runs)
                      .Long(length)
                      .Long(op.k)
                      .Int(span)
                      .Int(share)
                      .Long(counters)
                      .Items(counters));
  for (; span < length; span *= 2) {
    const Runs merged = runs_of(2 * span);
    const std::int64_t items = runs.values.Count();
    lowering.Launch(call("top_k_merge", runs, merged)
                        .Long(length)
                        .Long(op.k)
                        .Long(span)
                        .Long(items)
                        .Items(items));
    runs = merged;
  }
}

const Lowers<graph::ops::TopK> kTopK(LowerTopK);

}  // namespace
}  // namespace tonnage::plugin
