#include "graph/ops/fft.hpp"

#include "lowering/lowering.hpp"

namespace tonnage::plugin {
namespace {

// A pass costs its radix in products an element, and one trip through memory.
constexpr std::int64_t kMaxJoinedRadix = 16;

Shape RadicesOf(std::int64_t length) {
  Shape radices = {1};
  for (const std::int64_t prime : graph::ops::PrimeFactors(length)) {
    if (radices.back() > 1 && radices.back() * prime > kMaxJoinedRadix) radices.push_back(1);
    radices.back() *= prime;
  }
  return radices;
}

void LowerFft(Lowering& lowering, const graph::ops::Fft& op) {
  Tensor source = lowering.Input(0);
  const Shape shape = source.shape;
  const std::int64_t length = shape[op.axis];
  const std::int64_t inner = DenseStrides(shape)[op.axis] / 2;
  const ElementType exact = source.type == ElementType::f64 ? source.type : ElementType::f32;

  // Sums are made in the table's type. In f64, terms that should cancel do, so it is used wherever
  // it costs little.
  const runtime::DeviceInfo& device = lowering.device();
  const bool cheap_f64 = device.has_f64 && (!device.is_gpu || length <= kMaxJoinedRadix);
  const Tensor table = lowering.Workspace(cheap_f64 ? ElementType::f64 : exact, {length, 2});
  lowering.Launch(KernelCall("fft.cl", "fft_table")
                      .Buffer("table", table)
                      .Int(length)
                      .Int(op.inverse ? 1 : -1)
                      .Items(length));

  const std::int64_t share = lowering.GpuShaped() ? 1 : inner;
  const std::int64_t items = source.Count() / 2 / share;
  std::int64_t done = 1;
  for (const std::int64_t radix : RadicesOf(length)) {
    const bool last = done * radix == length;
    const Tensor target = last ? lowering.Output() : lowering.Workspace(exact, shape);
    lowering.Launch(KernelCall("fft.cl", "fft_pass")
                        .Buffer("table", table)
                        .Buffer("in", source)
                        .Buffer("out", target)
                        .Int(length)
                        .Long(inner)
                        .Long(share)
                        .Int(radix)
                        .Int(done)
                        .Int(last && op.inverse ? length : 1)
                        .Long(items)
                        .Items(items));
    source = target;
    done *= radix;
  }
}

const Lowers<graph::ops::Fft> kFft(LowerFft);

}  // namespace
}  // namespace tonnage::plugin
