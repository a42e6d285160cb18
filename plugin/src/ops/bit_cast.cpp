#include "graph/ops/bit_cast.hpp"

#include "lowering/lowering.hpp"

namespace tonnage::plugin {
namespace {

void LowerBitCast(Lowering& lowering, const graph::ops::BitCast& op) {
  const Tensor out = lowering.Output();
  lowering.Launch(KernelCall("bit_cast.cl", "bit_cast")
                      .Define("BITS", BitWidth(op.to))
                      .Buffer("in", lowering.Input(0))
                      .Buffer("out", out)
                      .Long(out.Count())
                      .Items(out.Count()));
}

const Lowers<graph::ops::BitCast> kBitCast(LowerBitCast);

}  // namespace
}  // namespace tonnage::plugin
