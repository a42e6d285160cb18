#include "graph/ops/fft.hpp"

#include <algorithm>

#include "lowering/lowering.hpp"

namespace tonnage::plugin {
namespace {

/// The butterflies that one work-item of a CPU does.
constexpr std::int64_t kCpuShare = 512;

Shape RadicesOf(std::int64_t length) {
  const Shape primes = graph::ops::PrimeFactors(length);
  const std::int64_t twos = std::ranges::count(primes, 2);
  Shape radices(twos % 2, 2);
  radices.insert(radices.end(), twos / 2, 4);
  radices.insert(radices.end(), primes.begin() + twos, primes.end());
  return radices;
}

void LowerFft(Lowering& lowering, const graph::ops::Fft& op) {
  Tensor source = lowering.Input(0);
  const Shape shape = source.shape;
  const std::int64_t length = shape[op.axis];
  const int sign = op.inverse ? 1 : -1;
  const ElementType exact = source.type == ElementType::f64 ? source.type : ElementType::f32;

  const Tensor table = lowering.Workspace(exact, {length, 2});
  KernelCall roots("fft.cl", "fft_table");
  if (lowering.device().has_f64) roots.Define("USES_F64", 1);
  roots.Define("ANGLE", lowering.device().has_f64 ? "double" : "float");
  lowering.Launch(roots.Buffer("table", table).Int(length).Int(sign).Items(length));

  const std::int64_t share = lowering.GpuShaped() ? 1 : kCpuShare;
  std::int64_t done = 1;
  for (const std::int64_t radix : RadicesOf(length)) {
    const bool last = done * radix == length;
    const Tensor target = last ? lowering.Output() : lowering.Workspace(exact, shape);
    const std::int64_t butterflies = source.Count() / 2 / radix;
    const std::int64_t items = CeilDiv(butterflies, share) * (radix % 2 ? radix / 2 + 1 : 1);
    lowering.Launch(KernelCall("fft.cl", "fft_pass")
                        .Buffer("table", table)
                        .Buffer("in", source)
                        .Buffer("out", target)
                        .Int(length)
                        .Int(DenseStrides(shape)[op.axis] / 2)
                        .Int(radix)
                        .Int(done)
                        .Int(sign)
                        .Int(last && op.inverse ? length : 1)
                        .Int(last && op.real)
                        .Int(butterflies)
                        .Int(share)
                        .Int(items)
                        .Items(items));
    source = target;
    done *= radix;
  }
}

const Lowers<graph::ops::Fft> kFft(LowerFft);

}  // namespace
}  // namespace tonnage::plugin
