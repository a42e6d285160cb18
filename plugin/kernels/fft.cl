// Stockham's self-sorting FFT along the middle axis of complex [outer, length, inner], by
// decimation in frequency: one launch for each factor of the length.

// Fused products would round differently from one device to the next.
#pragma OPENCL FP_CONTRACT OFF

#ifndef out_TYPE

// The roots of unity, exp(sign * 2 pi i * index / length).
kernel void fft_table(BUFFER(table), int length, int sign) {
  const long index = get_global_id(0);
  if (index >= length) return;
  // Conjugate roots get the same rounding errors.
  const ANGLE half_turns = (ANGLE)(2 * (2 * index > length ? index - length : index)) / length;
  STORE(table, 2 * index, cospi(half_turns));
  STORE(table, 2 * index + 1, sign * sinpi(half_turns));
}

#else

typedef VALUE(table) part;
#if TYPE_IS(table, f64)
typedef double2 Complex;
#else
typedef float2 Complex;
#endif

#define READ(name, i) (Complex)(LOAD(name, 2 * (long)(i)), LOAD(name, 2 * (long)(i) + 1))

INLINE Complex times_i(Complex z) { return (Complex)(-z.y, z.x); }

// One butterfly's place in the output.
typedef struct {
  long first, stride;
  uint turn;   // its term m is multiplied by root m * turn
  uint index;  // in the last pass, of its term 0 along the axis
} Place;

#define PUT(m, value)                                                                 \
  do {                                                                                \
    const Complex root_ = READ(table, (m) * to.turn), plain_ = (value);               \
    Complex z_ = ((m) == 0 ? plain_ : plain_ * root_.x + times_i(plain_) * root_.y) * scale; \
    const uint bin_ = to.index + (m) * done;                                          \
    if (is_real && (bin_ == 0 || 2 * bin_ == length)) z_.y = 0;                       \
    STORE(out, 2 * (to.first + (m) * to.stride), z_.x);                               \
    STORE(out, 2 * (to.first + (m) * to.stride) + 1, z_.y);                           \
  } while (0)

// Splits each of `done` transforms into `radix` shorter ones. A work-item does `share` butterflies,
// and of those of an odd radix only the terms `pair` and `radix - pair`.
kernel void fft_pass(BUFFER(table), BUFFER(in), BUFFER(out), uint length, uint inner, uint radix,
                     uint done, int sign, uint divisor, int is_real, uint butterflies, uint share,
                     uint items) {
  if (get_global_id(0) >= items) return;
  const uint shares = (butterflies + share - 1) / share;
  const uint pair = get_global_id(0) / shares;
  const uint first = (get_global_id(0) - pair * shares) * share;
  const uint rest = length / radix / done;
  const part scale = (part)1 / divisor;
  const long step = (long)rest * inner;

  uint column = first % inner, element = first / inner % rest;
  uint transform = first / inner / rest % done, outer = first / inner / rest / done;
  for (uint left = min(share, butterflies - first); left > 0; --left) {
    const long row = (long)outer * length + element;
    const long from = (row + transform * radix * rest) * inner + column;
    const Place to = {(row + transform * rest) * inner + column, step * done, element * done, transform};
    const Complex a = READ(in, from);
    if (radix == 4) {
      const Complex b = READ(in, from + step), c = READ(in, from + 2 * step), d = READ(in, from + 3 * step);
      const Complex turned = times_i(b - d) * (part)sign;
      PUT(0, (a + c) + (b + d));
      PUT(1, (a - c) + turned);
      PUT(2, (a + c) - (b + d));
      PUT(3, (a - c) - turned);
    } else if (radix == 2) {
      const Complex b = READ(in, from + step);
      PUT(0, a + b);
      PUT(1, a - b);
    } else {
      Complex even = a, odd = 0;
      for (uint term = 1, angle = pair; 2 * term < radix; ++term) {
        const Complex b = READ(in, from + term * step), c = READ(in, from + (radix - term) * step);
        const Complex root = READ(table, angle * done * rest);
        even += (b + c) * root.x;
        odd += (b - c) * root.y;
        angle += angle + pair < radix ? pair : pair - radix;
      }
      PUT(pair, even + times_i(odd));
      if (pair > 0) PUT(radix - pair, even - times_i(odd));
    }
    if (++column < inner) continue;
    column = 0;
    if (++element < rest) continue;
    element = 0;
    if (++transform < done) continue;
    transform = 0;
    ++outer;
  }
}

#endif
