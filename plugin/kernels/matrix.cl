// Where the weights of a Matrix lie, and what they are. It is in the buffer `w`, packed by PANEL_N
// and PANEL_K as a WeightPacking says, or if SHUFFLED as gemm_stages.cl does.
//
// If ENTRY is not zero, `w` holds levels, and `table` an entry of so many numbers for each column
// and each RUN of k: see Compressed. A RUN of zero stands for all of k.

#if TYPE_IS(w, i4) || TYPE_IS(w, u4)
#define BITS 4
#elif TYPE_IS(w, i8) || TYPE_IS(w, u8)
#define BITS 8
#elif TYPE_IS(w, f32)
#define BITS 32
#else
#define BITS 16
#endif

// Flipping their top bits makes signed levels unsigned, and so much larger.
#define SIGN_BITS (TYPE_IS(w, i4) ? 0x88888888u : TYPE_IS(w, i8) ? 0x80808080u : 0u)
#define SIGN_OFFSET (TYPE_IS(w, i4) ? 8.0f : TYPE_IS(w, i8) ? 128.0f : 0.0f)

// What to add to level * scale, where `second` is the last number of the entry.
#if ENTRY == 1
#define SHIFT_OF(scale, second, zero) (-(zero) * (scale))
#elif ENTRY == 2 && TYPE_IS(table, f16)
#define SHIFT_OF(scale, second, zero) (-(second) * (scale))
#else
#define SHIFT_OF(scale, second, zero) (second)
#endif

INLINE int run_of(int k, int runs) { return RUN ? min((int)((uint)k / max(RUN, 1)), runs - 1) : 0; }

// The column in a row of a SHUFFLED matrix, and the row of a column.
INLINE uint interleaved(uint i) { return (i & ~30u) | (i & 6u) << 2 | (i >> 2 & 6u); }

INLINE long place_of(MatrixShape shape, uint column, uint k) {
#if SHUFFLED
  const uint row = interleaved(column);
  return ((long)(k / 64) * shape.packed_n + row) * 64 + (k % 64 ^ row % 8 * 8);
#else
  const long panel = (long)(column / PANEL_N) * (shape.packed_k / PANEL_K) + k / PANEL_K;
  return (panel * PANEL_N + column % PANEL_N) * PANEL_K + k % PANEL_K;
#endif
}

#if ENTRY
// From one number of an entry to the next.
#define ENTRY_STEP (WHOLE_ENTRIES ? 1 : PANEL_N)

INLINE long entry_of(MatrixShape shape, uint column, int k) {
  const long line = (long)(column / PANEL_N) * shape.runs + run_of(k, shape.runs);
  return line * PANEL_N * ENTRY + column % PANEL_N * (WHOLE_ENTRIES ? ENTRY : 1);
}
#endif

// The scale and the shift of a weight.
INLINE float2 coding_at(BUFFER(table), MatrixShape shape, uint column, int k) {
#if ENTRY
  const long entry = entry_of(shape, column, k);
  const float scale = LOAD(table, entry);
  return (float2)(scale, SHIFT_OF(scale, LOAD(table, entry + (ENTRY - 1) * ENTRY_STEP), shape.zero));
#else
  return (float2)(1.0f, -0.0f);
#endif
}
