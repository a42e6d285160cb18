#include "graph/ops/recurrence.hpp"

#include <algorithm>

#include "lowering/lowering.hpp"
#include "passes/precision_rule.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

using graph::ops::Recurrence;

// [gate, unit, source] to [gate, unit / block, source, unit % block].
Tensor PackWeights(Lowering& lowering, std::int64_t block) {
  const Tensor& weights = lowering.View(1);
  const std::int64_t size = weights.shape[1];
  const Tensor padded = lowering.ZeroPadded(weights, ElementType::f32, {0, 0, 0},
                                            {0, RoundUp(size, block) - size, 0});
  const auto blocks = padded.Reshaped({weights.shape[0], CeilDiv(size, block), block, size});
  if (!blocks) throw Exception("Internal error: padded recurrent weights are not dense");
  return lowering.Dense(blocks->Permuted({0, 1, 3, 2}), ElementType::f32);
}

void LowerRecurrence(Lowering& lowering, const Recurrence& op) {
  const Tensor x = lowering.Input(0);
  const std::int64_t gates = x.shape[2];
  const std::int64_t size = x.shape[3];
  const bool vectors = !lowering.GpuShaped() && x.type != ElementType::bf16;
  const int width = vectors ? lowering.VectorWidth({x}) : 1;
  const std::int64_t block = vectors ? width : 32;
  const int most = lowering.device().max_work_group_size;
  const std::int64_t workers =
      lowering.Tuned("recurrence.group", lowering.GpuShaped() ? std::min(most, 512) : 1, 1, most);
  lowering.Launch(
      KernelCall("recurrence.cl", "recurrence")
          .Include("math.cl")
          .Define("GATES", gates)
          .Define("RESET_FIRST", op.cell == graph::ops::Cell::kGru && !op.linear_before_reset)
          .Define("MAX_HIDDEN", Recurrence::kMaxHidden)
          .Define("WIDTH", width)
          .Define("BLOCK", block)
          .Buffer("x", x)
          .Buffer("weights", PackWeights(lowering, block))
          .Buffer("bias", lowering.Input(2))
          .Buffer("first_hidden", lowering.Input(3))
          .Buffer("first_cell", lowering.Input(4))
          .Buffer("lengths", lowering.Input(5))
          .Buffer("sequence", lowering.Output(0))
          .Buffer("last_hidden", lowering.Output(1))
          .Buffer("last_cell", lowering.Output(2))
          .Int(x.shape[0])
          .Int(size)
          .Int(op.reverse)
          .Flops(2 * x.Count() * size)
          .Groups({x.shape[1], 1, 1}, {workers, 1, 1}));
}

const Lowers<Recurrence> kRecurrence(LowerRecurrence);
const Rounds<Recurrence> kRecurrenceRule({Yield::kDeclared, Use::kAbsorbed});

}  // namespace
}  // namespace tonnage::plugin
