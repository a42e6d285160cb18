#pragma once

#include "graph/constant.hpp"

namespace tonnage::plugin {

inline constexpr double kLargestF16 = 65504;
inline constexpr double kSmallestNormalF16 = 0x1p-14;
/// Rounding gives infinity from here on.
inline constexpr double kBeyondF16 = 65520;
/// Weights that are all below this are too coarse in f16, and so may their product be.
inline constexpr double kTinyWeight = 0x1p-12;
/// In elements.
inline constexpr std::int64_t kLargestSampledWeights = 1 << 20;

/// Of the absolute values in a constant, leaving out zeros and NaN. All zero if there are none.
struct Magnitudes {
  double lower_quartile = 0;
  double upper_quartile = 0;
  double least = 0;
  double peak = 0;
};

/// From at most `elements`, in a few runs that are spread over the constant.
Magnitudes SampleMagnitudes(const graph::Constant& constant, std::int64_t elements = 1024);

/// Whether scaled weights stay in the normal range of f16. Trained networks have dead channels,
/// with scales near zero, so the smallest quarter does not count.
bool StaysNormal(const graph::Constant& weights, const graph::Constant& scale);

/// The power of two that brings f32 weights into the range of f16, if they are all tiny or some are
/// too large. Large tensors are not looked at, so that planning stays cheap.
int ShiftIntoF16(const graph::Constant& weights);

/// The largest finite magnitude. It reads the whole constant.
double FinitePeak(const graph::Constant& constant);

}  // namespace tonnage::plugin
