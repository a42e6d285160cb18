// The f16 matrix product on Hopper. A work-group stays for many tiles. Its first warpgroup only
// loads, into a ring of STAGES stages; each other one multiplies 64 rows and stores them, while
// the loader is already fetching the next tile.

#define CONSUMERS (TILE_M / 64)
#define PATCHES (TILE_N / 32)
// Residual patches held in registers ahead of their use; the widest tile has few to spare.
#define LOOKAHEAD (PATCHES <= 4 ? PATCHES : PATCHES <= 6 ? 3 : 1)

typedef struct {
  uint base, stage, parity;
} Ring;

INLINE uint ring_tiles(Ring ring) { return ring.base + ring.stage * STAGE_BYTES; }
INLINE uint ring_filled(Ring ring) { return ring.base + STAGES * STAGE_BYTES + ring.stage * 16; }
INLINE uint ring_drained(Ring ring) { return ring_filled(ring) + 8; }

INLINE void advance(Ring* ring) {
  if (++ring->stage == STAGES) {
    ring->stage = 0;
    ring->parity ^= 1;
  }
}

INLINE void produce(const Problem* p, Tile tile, int steps, Ring* ring) {
  const int loader = get_local_id(0);
  const uint weight_bytes = min(TILE_N, packed_rows(p) - tile.column) * ROW_BYTES;
  Place rows[PASSES];
  find_rows(p, tile, loader, rows);
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    barrier_wait(ring_drained(*ring), ring->parity ^ 1);
    if (loader == 0) {
      copy_bulk(ring_tiles(*ring) + A_BYTES, weight_tile(p, tile, step),
                weight_bytes, ring_filled(*ring));
    }
    copy_rows(p, rows, loader, step, ring_tiles(*ring));
    barrier_arrive_after_copies(ring_filled(*ring));
    advance(ring);
  }
}

INLINE void multiply(float* sums, int consumer, int steps, Ring* ring) {
  const bool signals = get_local_id(0) % 32 == 0;
  uint previous = 0;
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    barrier_wait(ring_filled(*ring), ring->parity);
    fence_async_proxy();
    const ulong a = tile_descriptor(ring_tiles(*ring) + consumer * 64 * ROW_BYTES);
    const ulong w = tile_descriptor(ring_tiles(*ring) + A_BYTES);
    wgmma_begin(sums);
    UNROLL for (int i = 0; i < TILE_K / 16; ++i) wgmma(sums, a + 2 * i, w + 2 * i);
    wgmma_commit();
    if (signals && step > 0) barrier_arrive(previous);
    previous = ring_drained(*ring);
    advance(ring);
  }
  wgmma_finish(sums);
  if (signals) barrier_arrive(previous);
}

// Asks the caches for what the epilogue will read, while the product is still running.
INLINE void prefetch_epilogue(const Problem* p, Tile tile, int row) {
  const int lane = get_local_id(0) % 32;
  UNROLL for (int i = 0; i < EPILOGUE_COLUMNS; ++i) {
    const int column = min(tile.column + lane * PATCHES, p->size.n - 1);
    asm volatile("prefetch.global.L1 [%0];" ::"l"(column_vector(p, i, tile.batch) + column));
  }
#if EPILOGUE_RESIDUAL && LOOKAHEAD < PATCHES
  UNROLL for (int i = 0; i < 2; ++i) {
    const int at = output_at(p, tile.batch, min(row + 8 * i, p->size.m - 1),
                             min(tile.column + lane % 4 * 64, p->size.n - 1));
    asm volatile("prefetch.global.L2 [%0];" ::"l"((global const ushort*)p->residual + at));
  }
#endif
}

INLINE void consume(const Problem* p, Tile tile, int consumer, int steps, Ring* ring) {
  const int lane = get_local_id(0) % 32, warp = get_local_id(0) / 32 % 4;
  const int row = tile.row + consumer * 64 + warp * 16 + lane / 4;
  const int column = tile.column + lane % 4 * 8;
  prefetch_epilogue(p, tile, row);
  Patch ahead[LOOKAHEAD], held;
  UNROLL for (int i = 0; i < LOOKAHEAD; ++i) {
    ahead[i] = load_residual(p, tile.batch, row, column + 32 * i);
  }

  float sums[TILE_N / 2];
  UNROLL for (int i = 0; i < TILE_N / 2; ++i) sums[i] = 0;
  multiply(sums, consumer, steps, ring);

  UNROLL for (int i = 0; i < PATCHES; ++i) {
    const Patch residual = ahead[i % LOOKAHEAD];
    if (i + LOOKAHEAD < PATCHES) {
      ahead[i % LOOKAHEAD] = load_residual(p, tile.batch, row, column + 32 * (i + LOOKAHEAD));
    }
    finish_patch(p, tile.batch, row, column + 32 * i, sums + 16 * i, residual, i, PATCHES, &held);
  }
}

kernel __attribute__((reqd_work_group_size(128 + 128 * CONSUMERS, 1, 1))) void gemm_wgmma(
    GEMM_PARAMETERS) {
  local uchar memory[STAGES * (STAGE_BYTES + 16)] __attribute__((aligned(1024)));
  KEEP_RESIDENT(RESIDENT);
  const Problem p = GEMM_PROBLEM;
  Ring ring = {LOCAL_ADDRESS(memory), 0, 0};
  if (get_local_id(0) < STAGES) {
    const Ring own = {ring.base, get_local_id(0), 0};
    barrier_init(ring_filled(own), LOADERS + 1);
    barrier_init(ring_drained(own), 4 * CONSUMERS);
    fence_async_proxy();
  }
  const Tiling tiling = tiling_of(&p);
  const int tiles = p.size.batches * tiling.down.value * tiling.across.value;
  const int steps = (p.size.k + TILE_K - 1) / TILE_K;
  // The shuffle tells the compiler that the value is the same in a whole warp.
  int warpgroup = get_local_id(0) / 128;
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(warpgroup));
  barrier(CLK_LOCAL_MEM_FENCE);

  if (warpgroup == 0) {
    NO_UNROLL for (int i = get_group_id(0); i < tiles; i += get_num_groups(0)) {
      produce(&p, find_tile(tiling, i), steps, &ring);
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
  } else {
    NO_UNROLL for (int i = get_group_id(0); i < tiles; i += get_num_groups(0)) {
      consume(&p, find_tile(tiling, i), warpgroup - 1, steps, &ring);
    }
  }
}
