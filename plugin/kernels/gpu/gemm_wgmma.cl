// The f16 matrix product on Hopper. A work-group stays for many tiles. Its first warpgroup only
// loads, into a ring of STAGES stages, and so runs ahead into the next tile; the others multiply.
//
// With one of TEAMS, each of those takes 64 rows of every tile. With two, each takes every other
// tile whole, and one stores while the other has the tensor cores.
// With SPLITS above one, a cluster of so many work-groups shares the steps of a single tile.

#define BLOCKS (TEAMS == 1 ? 1 : TILE_M / 64)  // of 64 rows, in one warpgroup
#define TEAM_WARPS (TILE_M / 16 / BLOCKS)
#define ITEMS (LOADERS + TEAMS * TEAM_WARPS * 32)
#define PATCHES (TILE_N / 32)
#define ACCUMULATORS (TILE_N / 2)

// Large tiles take over registers that the loader does not need.
#define TRADES_REGISTERS (ITEMS == 384 && RESIDENT == 1 && BLOCKS * ACCUMULATORS >= 96 && !(VARIANT & 8))
#define LOADER_REGISTERS 56
#define REGISTERS (TRADES_REGISTERS ? 224 : 65536 / RESIDENT / ITEMS)
// Residual patches held in the spare registers, ahead of their use.
#define SPARE_PATCHES ((REGISTERS - BLOCKS * ACCUMULATORS * 9 / 8 - 32) / (8 * BLOCKS))
#define LOOKAHEAD (SPARE_PATCHES < 1 ? 1 : SPARE_PATCHES < PATCHES ? SPARE_PATCHES : PATCHES)

// Local memory holds the stages, two barriers for each, and the partial sums of a split tile.
#define RING_BYTES (STAGES * (STAGE_BYTES + 16))
#define PARTIAL_BYTES (32 * ACCUMULATORS * 4)  // of one warp
#define PARTIALS (SPLITS == 1 ? 0 : SPLITS > TEAM_WARPS ? SPLITS : TEAM_WARPS)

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

INLINE void skip(Ring* ring, uint steps) {
  ring->parity ^= (ring->stage + steps) / STAGES & 1;
  ring->stage = (ring->stage + steps) % STAGES;
}

// What a work-group computes: tiles `first`, `first + stride`, ..., and of each some steps.
typedef struct {
  Tiling tiling;
  int first, stride, tiles;
  int first_step, steps;
  uint part, parts;  // of a split tile
} Share;

INLINE Share share_of(const Problem* p) {
  Share share = {tiling_of(p), get_group_id(0) / SPLITS, get_num_groups(0) / SPLITS};
  share.tiles = p->size.batches * share.tiling.down.value * share.tiling.across.value;
  // Should a driver launch no clusters, the first work-group of each does all the steps.
  share.parts = SPLITS > 1 && cluster_size() == SPLITS ? SPLITS : 1;
  share.part = get_group_id(0) % SPLITS;
  const uint steps = (p->size.k + TILE_K - 1) / TILE_K;
  share.first_step = steps * share.part / SPLITS;
  share.steps = share.parts == 1 ? steps : steps * (share.part + 1) / SPLITS - share.first_step;
  return share;
}

INLINE void produce(const Problem* p, const Share* share, Tile tile, Ring* ring) {
  const int loader = get_local_id(0);
  const uint weight_bytes = min(TILE_N, packed_rows(p) - tile.column) * ROW_BYTES;
  Place rows[PASSES];
  find_rows(p, tile, loader, rows);
  NO_UNROLL for (int step = share->first_step; step < share->first_step + share->steps; ++step) {
    barrier_wait(ring_drained(*ring), ring->parity ^ 1);
    if (loader == 0) {
      copy_bulk(ring_tiles(*ring) + A_BYTES, weight_tile(p, tile, step), weight_bytes,
                ring_filled(*ring));
    }
    copy_rows(p, rows, loader, step, ring_tiles(*ring));
    barrier_arrive_after_copies(ring_filled(*ring));
    advance(ring);
  }
}

// Starts all the products of a tile. Returns the barrier of the last stage, which is still in use.
INLINE uint multiply(float sums[BLOCKS][ACCUMULATORS], int first_row, int steps, Ring* ring) {
  uint previous = 0;
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    barrier_wait(ring_filled(*ring), ring->parity);
    if (!(VARIANT & 4)) fence_async_proxy();
    const ulong a = tile_descriptor(ring_tiles(*ring) + first_row * ROW_BYTES);
    const ulong w = tile_descriptor(ring_tiles(*ring) + A_BYTES);
    UNROLL for (int block = 0; block < BLOCKS; ++block) hold_sums(sums[block]);
    wgmma_begin();
    UNROLL for (int i = 0; i < TILE_K / 16; ++i) {
      UNROLL for (int block = 0; block < BLOCKS; ++block) {
        wgmma(sums[block], a + (block * 64 * ROW_BYTES + i * 32) / 16, w + i * 32 / 16);
      }
    }
    wgmma_commit();
    if (get_local_id(0) % 32 == 0 && step > 0) barrier_arrive(previous);
    previous = ring_drained(*ring);
    advance(ring);
  }
  return previous;
}

// Asks the caches for what the epilogue will read, while the product is still running.
INLINE void prefetch_epilogue(const Problem* p, Tile tile, int row) {
  const int lane = get_local_id(0) % 32;
  UNROLL for (int i = 0; i < EPILOGUE_COLUMNS; ++i) {
    const int column = min(tile.column + lane * PATCHES, p->size.n - 1);
    asm volatile("prefetch.global.L1 [%0];" ::"l"(column_vector(p, i, tile.batch) + column));
  }
#if EPILOGUE_RESIDUAL && LOOKAHEAD < PATCHES
  UNROLL for (int i = 0; i < 2 * BLOCKS; ++i) {
    const int at = output_at(p, tile.batch, min(row + i / 2 * 64 + i % 2 * 8, p->size.m - 1),
                             min(tile.column + min(lane % 4 * 64, TILE_N - 1), p->size.n - 1));
    asm volatile("prefetch.global.L2 [%0];" ::"l"((global const ushort*)p->residual + at));
  }
#endif
}

// Each warp's 16 rows are finished by one work-group of the cluster, to which all send their sums.
// Returns whether it is this one, which then has the totals.
INLINE bool gather_sums(float* sums, const Share* share, uint warp, uint partials) {
  const uint owner = warp % SPLITS;
  const uint slots = partials + warp / SPLITS * SPLITS * PARTIAL_BYTES + get_local_id(0) % 32 * 16;
  const uint to = address_in_cluster(slots + share->part * PARTIAL_BYTES, owner);
  cluster_wait();  // The owner has started.
  UNROLL for (int i = 0; i < ACCUMULATORS; i += 4) store_in_cluster(to + i * 128, sums + i);
  cluster_arrive();
  cluster_wait();
  if (owner != share->part) return false;
  UNROLL for (int i = 0; i < ACCUMULATORS; i += 4) {
    float4 total = load_local(slots + i * 128);
    UNROLL for (int part = 1; part < SPLITS; ++part) {
      total += load_local(slots + part * PARTIAL_BYTES + i * 128);
    }
    sums[i] = total.s0, sums[i + 1] = total.s1, sums[i + 2] = total.s2, sums[i + 3] = total.s3;
  }
  return true;
}

INLINE void consume(const Problem* p, const Share* share, int index, int consumer, Ring* ring) {
  const Tile tile = find_tile(share->tiling, index);
  const int lane = get_local_id(0) % 32, first_row = TEAMS == 1 ? consumer * 64 : 0;
  const int warp = first_row / 16 + get_local_id(0) / 32 % 4;
  const int row = tile.row + warp * 16 + lane / 4, column = tile.column + lane % 4 * 8;
  prefetch_epilogue(p, tile, row);
  Patch ahead[BLOCKS][LOOKAHEAD], held[BLOCKS];
  float sums[BLOCKS][ACCUMULATORS];
  UNROLL for (int block = 0; block < BLOCKS; ++block) {
    UNROLL for (int i = 0; i < LOOKAHEAD; ++i) {
      ahead[block][i] = load_residual(p, tile.batch, row + 64 * block, column + 32 * i);
    }
    UNROLL for (int i = 0; i < ACCUMULATORS; ++i) sums[block][i] = 0;
  }

  // Taking turns also keeps a team from looking at the ring more than one lap ahead.
  if (TEAMS == 2 && index != share->first) wait_for_turn(consumer);
  const uint last_stage = multiply(sums, first_row, share->steps, ring);
  if (TEAMS == 2 && index + share->stride < share->tiles) give_turn(1 - consumer);
  wgmma_finish();
  UNROLL for (int block = 0; block < BLOCKS; ++block) hold_sums(sums[block]);
  if (lane == 0 && share->steps > 0) barrier_arrive(last_stage);
  if (share->parts > 1 && !gather_sums(sums[0], share, warp, ring->base + RING_BYTES)) return;

  UNROLL for (int i = 0; i < PATCHES; ++i) {
    UNROLL for (int block = 0; block < BLOCKS; ++block) {
      const Patch residual = ahead[block][i % LOOKAHEAD];
      if (i + LOOKAHEAD < PATCHES) {
        ahead[block][i % LOOKAHEAD] =
            load_residual(p, tile.batch, row + 64 * block, column + 32 * (i + LOOKAHEAD));
      }
      finish_patch(p, tile.batch, row + 64 * block, column + 32 * i, sums[block] + 16 * i, residual,
                   i, PATCHES, held + block);
    }
  }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm_wgmma(GEMM_PARAMETERS) {
  local uchar memory[RING_BYTES + PARTIALS * PARTIAL_BYTES] __attribute__((aligned(1024)));
  KEEP_RESIDENT(RESIDENT);
#if SPLITS > 1
  LAUNCH_IN_CLUSTERS(SPLITS);
#endif
  const Problem p = GEMM_PROBLEM;
  const Share share = share_of(&p);
  if (share.part >= share.parts) return;
  Ring ring = {LOCAL_ADDRESS(memory), 0, 0};
  if (get_local_id(0) < STAGES) {
    const Ring own = {ring.base, get_local_id(0), 0};
    barrier_init(ring_filled(own), LOADERS + 1);
    barrier_init(ring_drained(own), TEAM_WARPS);
    fence_async_proxy();
  }
  // The shuffle tells the compiler that the value is the same in a whole warp.
  int warpgroup = get_local_id(0) / 128;
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(warpgroup));
  barrier(CLK_LOCAL_MEM_FENCE);
  if (share.parts > 1) cluster_announce();

  if (warpgroup == 0) {
#if TRADES_REGISTERS
    SET_REGISTERS(dec, LOADER_REGISTERS);
#endif
    NO_UNROLL for (int i = share.first; i < share.tiles; i += share.stride) {
      produce(&p, &share, find_tile(share.tiling, i), &ring);
      if (SPLITS > 1) break;
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
    if (share.parts > 1) {
      cluster_wait();
      cluster_announce();
      cluster_wait();
    }
  } else {
#if TRADES_REGISTERS
    SET_REGISTERS(inc, REGISTERS);
#endif
    const int consumer = warpgroup - 1, team = TEAMS == 1 ? 0 : consumer;
    skip(&ring, team * share.steps);
    NO_UNROLL for (int i = share.first + team * share.stride; i < share.tiles;
                   i += TEAMS * share.stride) {
      consume(&p, &share, i, consumer, &ring);
      if (SPLITS > 1) break;
      if (TEAMS == 2) skip(&ring, share.steps);
    }
  }
}
