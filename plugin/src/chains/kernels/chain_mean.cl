// The mean along the middle axis of [outer, length, inner] as a link, whose tensors are (in, out).
// A piece has `columns` neighbouring vectors of results, and the workers share out their rows.

#define ROWS_IN_FLIGHT 8

INLINE void run_mean(local const Link* link, int piece, local uchar* memory) {
  const Means given = *(local const Means*)link->given.values;
  const uint groups = (given.inner / 8 + given.columns - 1) / (uint)given.columns;
  const int2 outer_group = divide(piece, divisor(groups));
  const int2 row_column = divide(get_local_id(0), divisor(given.columns));
  const int channel = (outer_group.s1 * given.columns + row_column.s1) * 8;
  const int start = settle(outer_group.s0 * given.length * given.inner + channel);
  const int apart = settle(WORKERS / (uint)given.columns);
  const bool exists = channel < given.inner;
  await_inputs();

  real_lanes sum = {(real)0.0f};
  NO_UNROLL for (int first = 0; first < given.length; first += ROWS_IN_FLIGHT * apart) {
    uint4 halves[ROWS_IN_FLIGHT];
    UNROLL for (int i = 0; i < ROWS_IN_FLIGHT; ++i) {
      const int row = first + i * apart + row_column.s0;
      halves[i] =
          load_halves(link->tensors[0], start + row * given.inner, exists & (row < given.length));
    }
    UNROLL for (int i = 0; i < ROWS_IN_FLIGHT; ++i) sum.all += widen(halves[i]);
  }
  NO_UNROLL for (int distance = 16; distance >= given.columns; distance /= 2) {
    FOR_LANES sum.at[lane] += exchange(sum.at[lane], distance);
  }
  local real* partials = (local real*)memory + get_local_id(0);
  *partials = sum.all;
  SYNC_ON(0, WORKERS);
  if (row_column.s0 == 0) {
    UNROLL for (int warp = 1; warp < WORKERS / 32; ++warp) sum.all += partials[32 * warp];
    store_halves(link->tensors[1], outer_group.s0 * given.inner + channel,
                 sum.all * (1.0f / given.length), exists);
  }
}
