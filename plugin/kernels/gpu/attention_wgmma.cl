// The products of attention_tensor_core.cl on Hopper, a warpgroup at a time. A tile is stored in
// panels of 64 columns, each swizzled as tile_descriptor says.

#define ENTRY attention_wgmma
#define TEAM_QUERIES 64
#define PITCH (CHUNKS * 16)
#define PLACE(row, chunk, rows) \
  (((chunk) / 8 * (rows) + (row)) * 128 + ((chunk) % 8 ^ (row) % 8) * 16)

DEFINE_WGMMA(wgmma, TILE_KEYS)

INLINE void begin_kernel(void) { KEEP_RESIDENT(RESIDENT); }
INLINE void publish_copies(void) { fence_async_proxy(); }

INLINE void multiply_keys(float scores[KEY_BLOCKS * 8], uint queries, uint tile) {
  const ulong q = tile_descriptor(queries), k = tile_descriptor(tile);
  hold_sums(scores, KEY_BLOCKS * 8);
  wgmma_begin();
  UNROLL for (int chunk = 0; chunk < CHUNKS; chunk += 2) {
    wgmma(scores, q + PLACE(0, chunk, TILE_QUERIES) / 16, k + PLACE(0, chunk, TILE_KEYS) / 16);
  }
  wgmma_commit();
  wgmma_finish();
  hold_sums(scores, KEY_BLOCKS * 8);
}

INLINE void multiply_values(float sums[DEPTH * 8], const uint4 weights[KEY_BLOCKS], uint tile) {
  const ulong v = tile_descriptor(tile);
  UNROLL for (int j = 0; j < KEY_BLOCKS; ++j) hold_operand(weights[j]);
  hold_sums(sums, DEPTH * 8);
  wgmma_begin();
  UNROLL for (int j = 0; j < KEY_BLOCKS; ++j) {
    UNROLL for (int chunk = 0; chunk < CHUNKS; chunk += 8) {
      wgmma_by_rows(sums + 4 * chunk, weights[j], v + PLACE(16 * j, chunk, TILE_KEYS) / 16);
    }
  }
  wgmma_commit();
  wgmma_finish();
  hold_sums(sums, DEPTH * 8);
}
