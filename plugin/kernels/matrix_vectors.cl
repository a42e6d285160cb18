// Reads WIDTH neighbouring columns of a matrix that is not SHUFFLED, and whose levels of 4 bits lie
// eight to a word. A `panel` points at the first of them, where k is zero.

#define ROW_BYTES (PANEL_N * BITS / 8)  // that a panel has for each k

INLINE global const uchar* panel_of(global const uchar* w, MatrixShape shape, int column) {
  return w + place_of(shape, column, 0) * BITS / 8;
}

#if BITS == 4
typedef VECTOR(uint) Words;
typedef Words ALIGNED_TO(uint) words_in_memory;

// Unsigned levels, for eight k from a multiple of eight on.
INLINE Words load_words(global const uchar* panel, int k, int vector) {
  global const uint* at = (global const uint*)(panel + (long)k * ROW_BYTES) + vector * WIDTH;
  return *(global const words_in_memory*)at ^ SIGN_BITS;
}

INLINE real as_number(Words bits) { return VECTOR(convert_float)(VECTOR(as_int)(bits)); }
#else
INLINE real load_stored(global const uchar* panel, int k, int vector) {
  global const STORED(w)* at = (global const STORED(w)*)(panel + (long)k * ROW_BYTES);
  return CAT(load_real_, w_TYPE)(at + vector * WIDTH);
}
#endif

// A weight is what is loaded, times `scale`, plus `shift`.
typedef struct {
  real scale, shift;
} Coding;

INLINE Coding load_coding(global const uchar* table, MatrixShape shape, int column, int k) {
  Coding coding = {(real)1.0f, (real)0.0f};
#if ENTRY
  global const STORED(table)* at = (global const STORED(table)*)table + entry_of(shape, column, k);
  coding.scale = CAT(load_real_, table_TYPE)(at);
  coding.shift = SHIFT_OF(coding.scale, CAT(load_real_, table_TYPE)(at + PANEL_N), shape.zero);
  if (TYPE_IS(w, i4)) coding.shift -= SIGN_OFFSET * coding.scale;
#endif
  return coding;
}

// The weights at `k + i`, where k is a multiple of eight and i is less.
INLINE real load_weights(global const uchar* panel, int k, int i, int vector, Coding coding) {
#if BITS == 4
  return as_number(load_words(panel, k, vector) >> 4 * i & 15u) * coding.scale + coding.shift;
#elif BITS == 8
  return load_stored(panel, k + i, vector) * coding.scale + coding.shift;
#else
  return load_stored(panel, k + i, vector);
#endif
}

INLINE float sum_of_lanes(real x) {
#if WIDTH == 16
  const float8 eight = x.lo + x.hi;
#elif WIDTH == 8
  const float8 eight = x;
#endif
#if WIDTH >= 8
  const float4 four = eight.lo + eight.hi;
#else
  const float4 four = x;
#endif
  return four.x + four.z + (four.y + four.w);
}
