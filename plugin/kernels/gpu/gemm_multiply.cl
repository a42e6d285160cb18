// How the warpgroups of gemm_wgmma.cl multiply the stages of its ring.

#define BLOCKS (TEAMS == 1 ? 1 : TILE_M / 64)  // of 64 rows, in one warpgroup
#define TEAM_WARPS (TILE_M / 16 / BLOCKS)
#define ITEMS (LOADERS + TEAMS * TEAM_WARPS * 32)
#define PATCHES (TILE_N / 32)
#define ACCUMULATORS (TILE_N / 2)

// Local memory holds the stages, two barriers for each, and a sink for warm_cache.
#define RING_BYTES (STAGES * (STAGE_BYTES + 16))
#define SINK_BYTES 128

DEFINE_WGMMA(wgmma, TILE_N)

// A barrier of the work-group must follow.
INLINE Ring new_ring(uint base) {
  if (get_local_id(0) < STAGES) {
    const Ring own = {base, get_local_id(0), 0};
    barrier_init(ring_filled(own), LOADERS + 1);
    barrier_init(ring_drained(own), TEAM_WARPS);
    fence_async_proxy();
  }
  const Ring ring = {base, 0, 0};
  return ring;
}

// Starts all the products of a tile. Returns the barrier of the last stage, which is still in use.
INLINE uint multiply(float (*sums)[ACCUMULATORS], int first_row, int steps, Ring* ring) {
  uint previous = 0;
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    barrier_wait(ring_filled(*ring), ring->parity);
    fence_async_proxy();
    const ulong a = tile_descriptor(ring_tiles(*ring) + first_row * ROW_BYTES);
    const ulong w = tile_descriptor(ring_tiles(*ring) + A_BYTES);
    UNROLL for (int block = 0; block < BLOCKS; ++block) hold_sums(sums[block], ACCUMULATORS);
    UNROLL for (int tap = 0; tap < LINE_TAPS; ++tap) {
      wgmma_begin();
      UNROLL for (int i = 0; i < TILE_K / 16; ++i) {
        UNROLL for (int block = 0; block < BLOCKS; ++block) {
          wgmma(sums[block], a + ((block * 64 + tap) * ROW_BYTES + i * 32) / 16,
                w + (tap * TILE_N * ROW_BYTES + i * 32) / 16);
        }
      }
      wgmma_commit();
      if (tap == 0 && get_local_id(0) % 32 == 0 && step > 0) barrier_arrive(previous);
    }
    previous = ring_drained(*ring);
    advance(ring);
  }
  return previous;
}
