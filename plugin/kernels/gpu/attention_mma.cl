// The products of attention_tensor_core.cl on compute capability 8.0 and later, a warp at a time.

#define ENTRY attention_mma
#define TEAM_QUERIES 16
#define PITCH (CHUNKS * 16 + 16)  // an odd count of chunks avoids bank conflicts
#define PLACE(row, chunk, rows) ((row) * PITCH + (chunk) * 16)

INLINE void begin_kernel(void) {}
INLINE void publish_copies(void) {}

INLINE void multiply_keys(float scores[KEY_BLOCKS * 8], uint queries, uint tile) {
  const int lane = get_local_id(0) % 32;
  queries += lane % 16 * PITCH + lane / 16 * 16;
  tile += (lane % 8 + lane / 16 * 8) * PITCH + lane / 8 % 2 * 16;
  UNROLL for (int d = 0; d < DEPTH; ++d) {
    const uint4 query = load_matrices(queries + d * 32);
    UNROLL for (int j = 0; j < KEY_BLOCKS; ++j) {
      const uint4 key = load_matrices(tile + j * 16 * PITCH + d * 32);
      mma(scores + 8 * j, query, key.lo);
      mma(scores + 8 * j + 4, query, key.hi);
    }
  }
}

INLINE void multiply_values(float sums[DEPTH * 8], const uint4 weights[KEY_BLOCKS], uint tile) {
  const int lane = get_local_id(0) % 32;
  tile += lane % 16 * PITCH + lane / 16 * 16;
  UNROLL for (int j = 0; j < KEY_BLOCKS; ++j) {
    UNROLL for (int d = 0; d < DEPTH; ++d) {
      const uint4 value = load_matrices_transposed(tile + j * 16 * PITCH + d * 32);
      mma(sums + 8 * d, weights[j], value.lo);
      mma(sums + 8 * d + 4, weights[j], value.hi);
    }
  }
}
