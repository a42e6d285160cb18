#include "passes/magnitudes.hpp"

#include <algorithm>
#include <cmath>

namespace tonnage::plugin {
namespace {

using graph::Constant;

constexpr std::int64_t kRuns = 4;
constexpr std::uint64_t kBytesAtOnce = 256 << 10;

std::vector<double> FloatsOf(const Constant& constant, graph::ByteRange range) {
  const ElementType type = constant.type().type;
  std::vector<std::byte> bytes(range.size);
  constant.Read(range, bytes.data());
  const auto count = static_cast<std::int64_t>(range.size / ByteSize(type));
  return Constant::FromBytes({type, {count}}, std::move(bytes)).Floats();
}

std::vector<double> Sample(const Constant& constant, std::int64_t elements) {
  const std::int64_t count = constant.type().Count();
  if (count <= elements) return constant.Floats();
  const ElementType type = constant.type().type;
  const std::int64_t length = elements / kRuns;
  std::vector<double> sample;
  for (std::int64_t run = 0; run < kRuns; ++run) {
    const std::int64_t first = (count - length) * run / (kRuns - 1);
    const auto part = FloatsOf(constant, {ByteSize(type, first), ByteSize(type, length)});
    sample.insert(sample.end(), part.begin(), part.end());
  }
  return sample;
}

}  // namespace

Magnitudes SampleMagnitudes(const Constant& constant, std::int64_t elements) {
  std::vector<double> sizes = Sample(constant, elements);
  for (double& size : sizes) size = std::abs(size);
  std::erase_if(sizes, [](double size) { return !(size > 0); });
  if (sizes.empty()) return {};
  std::ranges::sort(sizes);
  const std::size_t quarter = sizes.size() / 4;
  return {sizes[quarter], sizes[sizes.size() - 1 - quarter], sizes.front(), sizes.back()};
}

bool StaysNormal(const graph::Constant& weights, const graph::Constant& scale) {
  constexpr double kHarmless = 32;
  constexpr double kUnsampledPeak = 16;
  const Magnitudes factors = SampleMagnitudes(scale);
  if (factors.lower_quartile > 1 / kHarmless && factors.peak < kHarmless) return true;
  const Magnitudes sizes = SampleMagnitudes(weights);
  return factors.lower_quartile * sizes.upper_quartile >= kSmallestNormalF16 &&
         factors.peak * sizes.peak * kUnsampledPeak <= kLargestF16;
}

double FinitePeak(const Constant& constant) {
  double peak = 0;
  for (const graph::ByteRange& piece : constant.Pieces(kBytesAtOnce)) {
    for (const double value : FloatsOf(constant, piece)) {
      if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
    }
  }
  return peak;
}

int ShiftIntoF16(const graph::Constant& weights) {
  constexpr std::int64_t kSample = 256;
  constexpr int kTopExponent = 14;
  constexpr int kFarthestShift = 100;
  if (weights.type().type != ElementType::f32 || weights.type().Count() > kLargestSampledWeights)
    return 0;
  const auto fits = [](double peak) {
    return peak == 0 || (peak >= kTinyWeight && peak < kBeyondF16);
  };
  if (fits(SampleMagnitudes(weights, kSample).peak)) return 0;
  const double peak = FinitePeak(weights);
  if (fits(peak)) return 0;
  return std::clamp(kTopExponent - std::ilogb(peak), -kFarthestShift, kFarthestShift);
}

}  // namespace tonnage::plugin
