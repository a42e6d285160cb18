#include "graph/decompose/fourier.hpp"

#include <bit>
#include <numbers>

#include "graph/check.hpp"
#include "graph/decompose/indexing.hpp"
#include "graph/decompose/rearrange.hpp"
#include "graph/ops/fft.hpp"

namespace tonnage::graph {
namespace {

// Above this prime factor, three padded transforms take less time than a direct one.
constexpr std::int64_t kMaxDirectPrime = 512;
constexpr std::int64_t kMaxLength = std::int64_t{1} << 29;

Value WithExtent(Value x, int axis, std::int64_t extent) {
  Shape growth(x.rank());
  growth[axis] = extent - x.dim(axis);
  return Pad(x, Shape(x.rank()), growth, ops::PadMode::kConstant);
}

Value Multiply(Value a, Value b) {
  const auto real = [](Value z) { return Slice(z, -1, 0, 1); };
  const auto imaginary = [](Value z) { return Slice(z, -1, 1, 2); };
  return Concat({real(a) * real(b) - imaginary(a) * imaginary(b),
                 real(a) * imaginary(b) + imaginary(a) * real(b)},
                -1);
}

// exp(sign * i * pi * index^2 / length), for indices whose last axis has extent 1.
Value Chirp(Value index, std::int64_t length, double sign, ElementType type) {
  const Value turns = Convert(Apply(Function::kRem, index * index, 2 * length), type);
  const Value angle = turns * (sign * std::numbers::pi / length);
  return Concat({Apply(Function::kCos, angle), Apply(Function::kSin, angle)}, -1);
}

// Bluestein's algorithm: a transform of any length as a convolution of a power of two.
Value ChirpTransform(Value x, int axis, bool inverse) {
  const std::int64_t length = x.dim(axis);
  const auto padded = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(2 * length - 1));
  const double sign = inverse ? 1 : -1;
  const Value index = IotaAlong(x.builder(), padded, axis, x.rank());
  const Value chirp = Chirp(Slice(index, axis, 0, length), length, sign, x.type());
  const Value filter = Chirp(Apply(Function::kMin, index, padded - index), length, -sign, x.type());
  const Value spectrum =
      Multiply(Emit(ops::Fft{axis}, {WithExtent(Multiply(x, chirp), axis, padded)}),
               Emit(ops::Fft{axis}, {filter}));
  const Value result =
      Multiply(Slice(Emit(ops::Fft{axis, true}, {spectrum}), axis, 0, length), chirp);
  return inverse ? result / length : result;
}

// Whether x came from ToComplex.
bool IsReal(Value x) {
  const Node* producer = x.builder().Producer(x);
  const auto* pad = producer ? producer->op.As<ops::Pad>() : nullptr;
  if (!pad || pad->mode != ops::PadMode::kConstant || pad->after.back() != 1) return false;
  const auto& fill = Value(&x.builder(), producer->inputs[1]).info().constant;
  return fill && fill->Floats().front() == 0;
}

void CheckTransform(Value x, int axis, std::int64_t length) {
  Require(axis >= 0 && axis + 1 < x.rank(), "The shape {} has no signal along axis {}",
          ToString(x.shape()), axis);
  Require(length > 0 && length <= kMaxLength, "{} is not a valid transform length", length);
}

}  // namespace

Value ToComplex(Value real) { return WithExtent(Unsqueeze(real, {-1}), real.rank(), 2); }

Value Dft(Value x, int axis, std::int64_t length, bool inverse) {
  CheckTransform(x, axis, length);
  const bool real = IsReal(x);
  x = WithExtent(x, axis, length);
  if (length == 1) return x;
  if (ops::PrimeFactors(length).back() > kMaxDirectPrime) return ChirpTransform(x, axis, inverse);
  return Emit(ops::Fft{axis, inverse, real}, {x});
}

Value InverseRealDft(Value x, int axis, std::int64_t length) {
  CheckTransform(x, axis, length);
  const Value half = WithExtent(x, axis, length / 2 + 1);
  const Value conjugate =
      x.builder().Const(Constant::FromFloats({x.type(), {2}}, std::vector{1.0, -1.0}));
  const Value mirrored = Slice(half, axis, (length - 1) / 2, 0, -1) * conjugate;
  return Pick(Dft(Concat({half, mirrored}, axis), axis, length, true), -1, 0);
}

Value Stft(Value signal, Value window, std::int64_t length, std::int64_t step) {
  Require(signal.rank() == 3 && step > 0 && length > 0 && length <= signal.dim(1),
          "Frames of {} samples, {} apart, do not suit the signal {}", length, step,
          ToString(signal.shape()));
  Builder& builder = signal.builder();
  const Value starts = IotaAlong(builder, (signal.dim(1) - length) / step + 1, 0, 2) * step;
  const Value frames = Gather(signal, starts + Iota(builder, length), 1);
  return Dft(window ? frames * Reshape(window, {length, 1}) : frames, 2, length, false);
}

}  // namespace tonnage::graph
