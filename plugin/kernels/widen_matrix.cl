// Turns the columns of a matrix of levels, from `first_column` on, into floats. They are packed as
// [n / panel_n][out_k][panel_n], or if OUT_SHUFFLED as gemm_stages.cl says, with `panel_n` rows.
// A work-item takes WIDTH elements, which are neighbours along k.
kernel void widen_matrix(BUFFER(w), BUFFER(table), BUFFER(out), MatrixShape shape, int first_column,
                         int panel_n, int out_k, int items ALARM_PARAMETER) {
  const uint item = get_global_id(0);
  if (item >= items) return;
#if OUT_SHUFFLED
  const uint row = item / 8 % panel_n;
  const uint column = first_column + interleaved(row);
  const uint k = item / 8 / panel_n * 64 + (item % 8 ^ row % 8) * 8;
#else
  const uint line = item / panel_n;
  const uint column = first_column + line / out_k * panel_n + item % panel_n, k = line % out_k;
#endif
  real_lanes weights = {(real)0.0f};
  if (column < shape.n && k < shape.k) {
    const float2 coding = coding_at(PASS(table), shape, column, k);
#if WIDTH == 8 && PANEL_K % 8 == 0
    global const uint* words = (global const uint*)BYTES(w) + place_of(shape, column, k) / (32 / BITS);
    const uint2 bits = (uint2)(words[0], words[BITS / 8]) ^ SIGN_BITS;
#define LEVEL(lane) \
  (((lane * BITS < 32 ? bits.x : bits.y) >> lane * BITS % 32 & (1 << BITS) - 1) - SIGN_OFFSET)
#else
#define LEVEL(lane) LOAD(w, place_of(shape, column, k + lane))
#endif
    FOR_LANES weights.at[lane] = k + lane < shape.k ? LEVEL(lane) * coding.x + coding.y : 0.0f;
  }
  STORE_REAL(out, (long)item * WIDTH, WATCHED(weights.all, ALARM));
}
