#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <utility>

#include "graph/check.hpp"
#include "graph/host/elements.hpp"

// A function that is added to the enum must be given its meaning on the host.
#pragma GCC diagnostic error "-Wswitch"

namespace tonnage::graph::host {
namespace {

using ops::Function;
using ops::Reduction;
using enum ops::Function;

constexpr std::int64_t kBlock = 512;

[[noreturn]] void Refuse(Function function, std::string_view operands) {
  throw Unsupported(fmt::format("{} is not defined on {}", NameOf(function), operands));
}

double GeluTanh(double x) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return 0.5 * x * (1 + std::tanh(inner));
}

template <class T>
T WithSignOfDivisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

double Compute(Function function, double a, double b) {
  // clang-format off
  switch (function) {
    case kNeg: return -a;
    case kAbs: return std::abs(a);
    case kSign: return std::isnan(a) ? a : (a > 0) - (a < 0);
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRoundEven: return std::rint(a);
    case kRoundAway: return std::round(a);
    case kSqrt: return std::sqrt(a);
    case kExp: return std::exp(a);
    case kLog: return std::log(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kAtan: return std::atan(a);
    case kSinh: return std::sinh(a);
    case kCosh: return std::cosh(a);
    case kTanh: return std::tanh(a);
    case kAsinh: return std::asinh(a);
    case kAcosh: return std::acosh(a);
    case kAtanh: return std::atanh(a);
    case kErf: return std::erf(a);
    case kSigmoid: return 1 / (1 + std::exp(-a));
    case kSoftplus: return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
    case kRelu: return a < 0 ? 0 : a;
    case kGelu: return 0.5 * a * (1 + std::erf(a / std::numbers::sqrt2));
    case kGeluTanh: return GeluTanh(a);
    case kIsNan: return std::isnan(a);
    case kIsInf: return std::isinf(a);
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kMod: return WithSignOfDivisor(std::fmod(a, b), b);
    case kRem: return std::fmod(a, b);
    case kPow: return std::pow(a, b);
    case kMin: return std::isnan(b) ? b : std::min(a, b);
    case kMax: return std::isnan(b) ? b : std::max(a, b);
    case kPRelu: return a < 0 ? a * b : a;
    case kEqual: return a == b;
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kConvert: case kSelect: case kNot: case kAnd: case kOr: case kXor: case kShiftLeft:
    case kShiftRight: break;
  }
  // clang-format on
  Refuse(function, "floats");
}

template <class T>
T IntegerPower(T base, T exponent) {
  const bool is_unit = base == 1 || base == static_cast<T>(-1);
  if (std::cmp_less(exponent, 0) && !is_unit) return 0;
  std::uint64_t power = 1;
  std::uint64_t square = base;
  for (std::uint64_t bits = exponent; bits; bits >>= 1, square *= square) {
    if (bits & 1) power *= square;
  }
  return power;
}

// Unsigned arithmetic wraps where signed arithmetic would be undefined.
template <std::integral T>
T Compute(Function function, T a, T b) {
  const std::uint64_t x = a;
  const std::uint64_t y = b;
  const bool negative = std::cmp_less(a, 0);
  const bool by_minus_one = std::cmp_equal(b, -1);
  // clang-format off
  switch (function) {
    case kNeg: return -x;
    case kAbs: return negative ? -x : x;
    case kSign: return (a > 0) - negative;
    case kNot: return ~x;
    case kRelu: return negative ? 0 : a;
    case kAdd: return x + y;
    case kSub: return x - y;
    case kMul: return x * y;
    case kDiv: return b == 0 || by_minus_one ? x * y : a / b;
    case kMod: return b == 0 || by_minus_one ? 0 : WithSignOfDivisor<T>(a % b, b);
    case kRem: return b == 0 || by_minus_one ? 0 : a % b;
    case kPow: return IntegerPower(a, b);
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kPRelu: return negative ? x * y : x;
    case kEqual: return a == b;
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kAnd: return x & y;
    case kOr: return x | y;
    case kXor: return x ^ y;
    case kShiftLeft: return y < 64 ? x << y : 0;
    case kShiftRight: return y < 64 ? a >> y : -static_cast<T>(negative);
    case kConvert: case kSelect: case kFloor: case kCeil: case kRoundEven: case kRoundAway:
    case kSqrt: case kExp: case kLog: case kSin: case kCos: case kTan: case kAsin: case kAcos:
    case kAtan: case kSinh: case kCosh: case kTanh: case kAsinh: case kAcosh: case kAtanh:
    case kErf: case kSigmoid: case kSoftplus: case kGelu: case kGeluTanh: case kIsNan:
    case kIsInf: break;
  }
  // clang-format on
  Refuse(function, "integers");
}

// Calls `visit` with the widest type of the same kind, as a value and by name.
template <class Visitor>
void VisitWide(ElementType type, const Visitor& visit) {
  if (IsFloat(type)) return visit(double{}, ElementType::f64);
  if (type == ElementType::u64) return visit(std::uint64_t{}, ElementType::u64);
  visit(std::int64_t{}, ElementType::i64);
}

// What folding a scale or a bias into weights comes to, so it has loops of its own.
bool ApplyToFloats(Function function, std::span<const std::byte* const> operands, std::byte* out,
                   std::int64_t count) {
  const auto run = [&](auto operation) {
    const auto* a = reinterpret_cast<const float*>(operands[0]);
    const auto* b = reinterpret_cast<const float*>(operands[1]);
    std::transform(a, a + count, b, reinterpret_cast<float*>(out), operation);
    return true;
  };
  if (function == kAdd) return run(std::plus<float>());
  if (function == kSub) return run(std::minus<float>());
  if (function == kMul) return run(std::multiplies<float>());
  return function == kDiv && run(std::divides<float>());
}

void SelectElements(std::span<const std::byte* const> operands, std::int64_t size, std::byte* out,
                    std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const std::byte* chosen = operands[operands[0][i] != std::byte{0} ? 1 : 2];
    std::copy_n(chosen + i * size, size, out + i * size);
  }
}

template <class T>
T ReduceValues(Reduction reduction, std::span<const T> row) {
  const Function step = reduction == Reduction::kProduct ? kMul
                        : reduction == Reduction::kMax   ? kMax
                        : reduction == Reduction::kMin   ? kMin
                                                         : kAdd;
  const T total = std::accumulate(row.begin() + 1, row.end(), row.front(),
                                  [step](T a, T b) { return Compute(step, a, b); });
  return reduction == Reduction::kMean ? total / static_cast<T>(row.size()) : total;
}

template <class T>
std::int64_t FindExtreme(Reduction reduction, std::span<const T> row) {
  const bool largest = reduction == Reduction::kArgMax || reduction == Reduction::kArgMaxLast;
  const bool last = reduction >= Reduction::kArgMaxLast;
  std::size_t best = 0;
  for (std::size_t i = 1; i < row.size(); ++i) {
    // NaN beats everything, as on the device.
    const bool is_nan = std::isnan(row[i]);
    const bool tie = row[i] == row[best] || (is_nan && std::isnan(row[best]));
    if (tie ? last : is_nan || (largest ? row[i] > row[best] : row[i] < row[best])) best = i;
  }
  return best;
}

}  // namespace

void ApplyFunction(Function function, ElementType type, std::span<const std::byte* const> operands,
                   ElementType result_type, std::byte* out, std::int64_t count) {
  const std::int64_t size = ElementSize(type);
  if (function == kSelect) return SelectElements(operands, size, out, count);
  if (type == ElementType::f32 && ApplyToFloats(function, operands, out, count)) return;
  if (type == ElementType::boolean && function == kNot) {
    std::transform(operands[0], operands[0] + count, out,
                   [](std::byte value) { return static_cast<std::byte>(value == std::byte{0}); });
    return;
  }
  VisitWide(type, [&]<class T>(T, ElementType wide) {
    std::array<T, kBlock> a;
    std::array<T, kBlock> b;
    for (std::int64_t done = 0; done < count; done += kBlock) {
      const auto length = std::min(kBlock, count - done);
      ConvertElements(type, operands.front() + done * size, wide, a.data(), length);
      ConvertElements(type, operands.back() + done * size, wide, b.data(), length);
      for (std::int64_t i = 0; i < length; ++i) a[i] = Compute(function, a[i], b[i]);
      ConvertElements(wide, a.data(), result_type, out + done * ElementSize(result_type), length);
    }
  });
}

void ReduceRows(Reduction reduction, ElementType type, const std::byte* in, std::int64_t rows,
                std::int64_t length, std::byte* out) {
  const std::int64_t size = ElementSize(type);
  VisitWide(type, [&]<class T>(T, ElementType wide) {
    std::vector<T> row(length);
    for (std::int64_t i = 0; i < rows; ++i) {
      ConvertElements(type, in + i * length * size, wide, row.data(), length);
      if (reduction >= Reduction::kArgMax) {
        reinterpret_cast<std::int64_t*>(out)[i] = FindExtreme<T>(reduction, row);
      } else {
        const T result = ReduceValues<T>(reduction, row);
        ConvertElements(wide, &result, type, out + i * size, 1);
      }
    }
  });
}

}  // namespace tonnage::graph::host
