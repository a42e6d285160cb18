#include "graph/ops/fft.hpp"

#include "graph/check.hpp"

namespace tonnage::graph::ops {

TensorTypes Fft::Infer(const TensorTypes& inputs) const {
  const TensorType& x = inputs.at(0);
  Require(IsFloat(x.type) && axis >= 0 && axis + 1 < x.Rank() && x.shape.back() == 2,
          "{} {} is not a complex signal along axis {}", ToString(x.type), ToString(x.shape), axis);
  return {x};
}

std::vector<std::int64_t> PrimeFactors(std::int64_t number) {
  std::vector<std::int64_t> factors;
  for (std::int64_t factor = 2; factor * factor <= number; ++factor) {
    for (; number % factor == 0; number /= factor) factors.push_back(factor);
  }
  if (number > 1) factors.push_back(number);
  return factors;
}

}  // namespace tonnage::graph::ops
