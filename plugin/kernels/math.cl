// Functions on `real` that run in the inner loops of networks, and so must inline.

#ifdef CPU_DEVICE
// A CPU driver's exp is a library call, around which every vector register is spilled.
INLINE real fast_exp(real x) {
  const real low = x < -87.0f ? (real)-87.0f : x;
  const real bounded = low > 88.8f ? (real)88.8f : low;
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
  const real shifted = bounded * M_LOG2E_F + 12582912.0f;
  const real n = shifted - 12582912.0f;
  const real r = bounded - n * 0.693145752f - n * 1.42860677e-6f;
  // Twice the Taylor series, times 2^(n - 1): 2^n itself would overflow just before exp does.
  real sum = r * (2.0f / 720) + 2.0f / 120;
  sum = sum * r + 2.0f / 24;
  sum = sum * r + 2.0f / 6;
  sum = sum * r + 1.0f;
  sum = sum * r + 2.0f;
  sum = sum * r + 2.0f;
  const real power = VECTOR(as_float)((VECTOR(as_uint)(shifted) + 126u) << 23);
  return x < -86.5f ? (real)0.0f : sum * power;
}
INLINE real fast_recip(real x) { return 1.0f / x; }
#elif defined(NVIDIA)
// native_exp takes three more instructions, for results too small to matter.
INLINE real fast_exp(real x) {
  real_lanes power = {x * M_LOG2E_F};
  FOR_LANES asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power.at[lane]));
  return power.all;
}
INLINE real fast_recip(real x) { return native_recip(x); }
#else
INLINE real fast_exp(real x) { return exp(x); }
INLINE real fast_recip(real x) { return 1.0f / x; }
#endif

INLINE real exact_quotients(real a, real b) {
#ifdef APPROXIMATE_DIVISION
  real_lanes top = {a}, bottom = {b};
  FOR_LANES top.at[lane] = exact_quotient(top.at[lane], bottom.at[lane]);
  return top.all;
#else
  return a / b;
#endif
}

// Floats from 2^23 on are whole, so adding that much rounds.
INLINE real fast_rint(real x) {
#ifdef CPU_DEVICE
  const real size = VECTOR(as_float)(VECTOR(as_uint)(x) & 0x7fffffffu);
  const real rounded = size < 0x1p23f ? size + 0x1p23f - 0x1p23f : size;
  return VECTOR(as_float)(VECTOR(as_uint)(rounded) | (VECTOR(as_uint)(x) & 0x80000000u));
#else
  return rint(x);
#endif
}

INLINE real fast_sigmoid(real x) { return fast_recip(1.0f + fast_exp(-x)); }

// max(x, 0) less |x| times the normal distribution's tail, whose logarithm is fitted by a
// polynomial.
#if defined(AMPERE_OR_LATER) && defined(operand_TYPE) && !TYPE_IS(operand, f32)
// Tensor cores would wait for a longer one. The error is under 3e-5, and below the rounding of the
// operands.
INLINE real fast_gelu(real x) {
  const real z = fmin(fabs(x), 6.0f);
  real_lanes tail = {(((z * 3.74585433e-03f - 4.3837883e-02f) * z - 0.467407437f) * z - 1.14871252f) * z - 1.0f};
  real_lanes positive = {x};
  FOR_LANES {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail.at[lane]));
    asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(positive.at[lane]));
  }
  return positive.all - z * tail.all;
}
#else
// The error is under 2e-7.
INLINE real fast_gelu(real x) {
  const real size = VECTOR(as_float)(VECTOR(as_uint)(x) & 0x7fffffffu);
  const real z = size < 6.0f ? size : (real)6.0f;
  real sum = z * 1.93948173e-05f - 5.01065494e-04f;
  sum = sum * z + 5.49135710e-03f;
  sum = sum * z - 3.68450227e-02f;
  sum = sum * z - 0.318134470f;
  sum = sum * z - 0.797905148f;
  return (x < 0.0f ? (real)0.0f : x) - z * fast_exp(sum * z - M_LN2_F);
}
#endif

INLINE real fast_gelu_tanh(real x) {
  return x * fast_sigmoid(x * (1.595769122f + 0.071354816f * x * x));
}
