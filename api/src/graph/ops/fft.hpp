#pragma once

#include "graph/op.hpp"

namespace tonnage::graph::ops {

/// The discrete Fourier transform along one axis of floats whose last axis holds the real and the
/// imaginary part. The inverse divides by the length. The time for each element is in proportion
/// to the sum of the length's prime factors.
struct Fft {
  static constexpr std::string_view kName = "Fft";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;

  int axis = 0;
  bool inverse = false;
  /// The input is real, so the first and the middle element of the result are too, exactly.
  bool real = false;
};

/// In ascending order.
std::vector<std::int64_t> PrimeFactors(std::int64_t number);

}  // namespace tonnage::graph::ops
