#include "formats/ir/palettes.hpp"

#include <cmath>

namespace tonnage::ir {
namespace {

// The value of every code of a float with a sign bit, as if none stood for infinity or NaN.
std::vector<double> FiniteValues(int exponent_bits, int mantissa_bits) {
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int half = 1 << (exponent_bits + mantissa_bits);
  std::vector<double> values(2 * static_cast<std::size_t>(half));
  for (int code = 0; code < half; ++code) {
    const int exponent = code >> mantissa_bits;
    const int mantissa = code % (1 << mantissa_bits) + (exponent > 0 ? 1 << mantissa_bits : 0);
    values[code] = std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits);
    values[code + half] = -values[code];
  }
  return values;
}

std::vector<double> ValuesOf(std::string_view name) {
  if (name == "nf4") {
    // Quantiles of the normal distribution.
    return {-1,         -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004,
            0,          0.0795803,  0.1609302,   0.2461123,   0.33791524,  0.44070983,  0.562617,
            0.72295684, 1};
  }
  if (name == "f4e2m1") return FiniteValues(2, 1);
  std::vector<double> values;
  if (name == "f8e4m3") {
    values = FiniteValues(4, 3);
    values[0x7f] = values[0xff] = NAN;
  } else if (name == "f8e5m2") {
    values = FiniteValues(5, 2);
    for (int code = 0x7c; code <= 0x7f; ++code) {
      values[code] = code == 0x7c ? INFINITY : NAN;
      values[code + 0x80] = -values[code];
    }
  } else if (name == "f8e8m0") {
    for (int code = 0; code < 0xff; ++code) values.push_back(std::ldexp(1, code - 127));
    values.push_back(NAN);
  }
  return values;
}

}  // namespace

std::optional<Palette> FindPalette(std::string_view type_name) {
  const std::vector<double> values = ValuesOf(type_name);
  if (values.empty()) return std::nullopt;
  return Palette{values.size() == 16 ? ElementType::u4 : ElementType::u8,
                 graph::Constant::FromFloats({ElementType::f32, {std::ssize(values)}}, values)};
}

}  // namespace tonnage::ir
