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
INLINE real fast_exp(real x) { return native_exp(x); }
INLINE real fast_recip(real x) { return native_recip(x); }
#else
INLINE real fast_exp(real x) { return exp(x); }
INLINE real fast_recip(real x) { return 1.0f / x; }
#endif

INLINE real fast_sigmoid(real x) { return fast_recip(1.0f + fast_exp(-x)); }

// Through erfc by Abramowitz and Stegun's 7.1.26, whose error is under 1.5e-7.
INLINE real fast_gelu(real x) {
  const real z = (x < 0.0f ? -x : x) * M_SQRT1_2_F;
  const real t = fast_recip(1.0f + 0.3275911f * z);
  real sum = t * (0.5f * 1.061405429f) - 0.5f * 1.453152027f;
  sum = sum * t + 0.5f * 1.421413741f;
  sum = sum * t - 0.5f * 0.284496736f;
  sum = sum * t + 0.5f * 0.254829592f;
  const real tail = sum * t * fast_exp(-z * z);
  return x * (x < 0.0f ? tail : 1.0f - tail);
}

INLINE real fast_gelu_tanh(real x) {
  return x * fast_sigmoid(x * (1.595769122f + 0.071354816f * x * x));
}
