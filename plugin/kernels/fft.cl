// Stockham's self-sorting FFT along the middle axis of complex [outer, length, inner], one launch
// for each factor of the length.

typedef VALUE(table) part;

// The roots of unity, exp(sign * 2 pi i * index / length).
kernel void fft_table(BUFFER(table), int length, int sign) {
  const long index = get_global_id(0);
  if (index >= length) return;
  // Conjugate roots get the same rounding errors, which then cancel for a real signal.
  const part half_turns = (part)(2 * (2 * index > length ? index - length : index)) / length;
  STORE(table, 2 * index, cospi(half_turns));
  STORE(table, 2 * index + 1, sign * sinpi(half_turns));
}

#ifdef out_TYPE
// Joins `radix` transforms of `done` elements into one. A work-item makes `share` consecutive inner
// elements of the result.
kernel void fft_pass(BUFFER(table), BUFFER(in), BUFFER(out), uint length, long inner, long share,
                     uint radix, uint done, uint divisor, long items) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const long row = item * share / inner;
  const long first = item * share - row * inner;
  const uint index = row % length;
  const uint joined = done * radix;
  const uint turn = index % joined * (length / joined);
  const long source = (row - index + index / joined * done + index % done) * inner;
  const long stride = length / radix * inner;

  for (long i = first; i < first + share; ++i) {
    part re = 0;
    part im = 0;
    uint root = 0;
    for (uint term = 0; term < radix; ++term) {
      const long at = 2 * (source + term * stride + i);
      const part x = LOAD(in, at);
      const part y = LOAD(in, at + 1);
      const part c = LOAD(table, 2L * root);
      const part s = LOAD(table, 2L * root + 1);
      re += x * c - y * s;
      im += x * s + y * c;
      root += turn;
      if (root >= length) root -= length;
    }
    STORE(out, 2 * (row * inner + i), re / divisor);
    STORE(out, 2 * (row * inner + i) + 1, im / divisor);
  }
}
#endif
