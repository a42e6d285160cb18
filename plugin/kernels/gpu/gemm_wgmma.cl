// The 16-bit matrix product on Hopper. A work-group stays for many tiles. Its first warpgroup only
// loads, into a ring of STAGES stages, and so runs ahead into the next tile; the others multiply.
//
// With one of TEAMS, each of those takes 64 rows of every tile. With two, each takes every other
// tile whole, and one stores while the other has the tensor cores.
//
// With LINE_TAPS, a stage holds the weights of that many taps along x. The pixels that one tap meets
// are those of the tap before it, a row further down, so they are loaded once for all. A line has
// rows for its padding too, whose sums are dropped.

// Large tiles take over registers that the loader does not need.
#define TRADES_REGISTERS (ITEMS == 384 && RESIDENT == 1 && BLOCKS * ACCUMULATORS >= 96)
#define LOADER_REGISTERS (VOLUME ? 72 : 56)
#define REGISTERS (TRADES_REGISTERS ? (504 - LOADER_REGISTERS) / 2 : 65536 / RESIDENT / ITEMS)
// Residual patches held in the spare registers, ahead of their use.
#define OTHER_REGISTERS (NORMS_RESIDUAL ? 56 : 32)
#define SPARE_PATCHES ((REGISTERS - BLOCKS * ACCUMULATORS * 9 / 8 - OTHER_REGISTERS) / (8 * BLOCKS))
#define LOOKAHEAD (SPARE_PATCHES < 1 ? 1 : SPARE_PATCHES < PATCHES ? SPARE_PATCHES : PATCHES)

// Of a stage's first tap. The others follow, each after all the channels.
INLINE int step_along_k(const Problem* p, int stage) {
  if (LINE_TAPS == 1) return stage;
  const int channel = divide(stage * TILE_K, p->channels).s1;
  return stage * LINE_TAPS - (LINE_TAPS - 1) * (channel / TILE_K);
}

INLINE void produce(const Problem* p, Tile tile, int steps, Ring* ring) {
  const int loader = get_local_id(0);
  const uint weight_bytes = min(TILE_N, packed_rows(p) - tile.column) * ROW_BYTES;
  Place rows[PASSES];
  find_rows(p, tile, loader, rows);
  const int first = first_step(tile, steps);
  int along_k = first;
  Place column = find_column(p, loader, along_k);
  NO_UNROLL for (int step = first; step < first + steps; ++step) {
    barrier_wait(ring_drained(*ring), ring->parity ^ 1);
    // A warp's own instructions bound the step of a small tile, so the warps take turns at this.
    if (loader == step % 4 * 32) {
      barrier_expect(ring_filled(*ring), LINE_TAPS * weight_bytes);
      UNROLL for (int tap = 0; tap < LINE_TAPS; ++tap) {
        copy_bulk(ring_tiles(*ring) + A_BYTES + tap * TILE_N * ROW_BYTES,
                  weights_of_step(p, tile, along_k + tap * (p->window.channels / TILE_K)),
                  weight_bytes, ring_filled(*ring));
      }
    }
    copy_rows(p, rows, column, loader, ring_tiles(*ring));
    along_k = step_along_k(p, step + 1);
    column = find_column(p, loader, along_k);
    barrier_arrive_after_copies(ring_filled(*ring));
    advance(ring);
  }
}

// Asks the caches for what the epilogue will read, while the product is still running.
INLINE void prefetch_epilogue(const Problem* p, Tile tile, int row, uint sink) {
  const int lane = get_local_id(0) % 32, wanted = tile.column + lane * 8;
  if (get_local_id(0) % 128 < TILE_N / 8 && wanted < p->size.n) {
    UNROLL for (int i = 0; i < EPILOGUE_COLUMNS; ++i) {
      warm_cache(column_vector(p, i, tile.batch) + wanted, sink + lane * 4);
    }
  }
#if EPILOGUE_RESIDUAL && LOOKAHEAD < PATCHES
  UNROLL for (int i = 0; i < 2 * BLOCKS; ++i) {
    const int at = output_at(p, tile.batch, min(row + i / 2 * 64 + i % 2 * 8, p->size.m - 1),
                             min(tile.column + min(lane % 4 * 64, TILE_N - 1), p->size.n - 1));
    asm volatile("prefetch.global.L2 [%0];" ::"l"((global const ushort*)p->residual + at));
  }
#endif
}

INLINE void consume(const Problem* p, Tile tile, int steps, int consumer, bool is_first,
                    bool is_last, Ring* ring) {
  const int lane = get_local_id(0) % 32, first_row = TEAMS == 1 ? consumer * 64 : 0;
  const int warp = first_row / 16 + get_local_id(0) / 32 % 4;
  const int row = tile.row + warp * 16 + lane / 4, column = tile.column + lane % 4 * 8;
  prefetch_epilogue(p, tile, row, ring->base + RING_BYTES);
  Patch ahead[BLOCKS][LOOKAHEAD], held[BLOCKS];
  float sums[BLOCKS][ACCUMULATORS];
  // Each waits for the moments when it would be waiting anyway: for its turn, or for its last step.
  float4 norms[BLOCKS];
  UNROLL for (int block = 0; block < BLOCKS && TEAMS == 2; ++block) {
    norms[block] = load_norms(p, row + 64 * block);
  }
  UNROLL for (int block = 0; block < BLOCKS; ++block) {
    UNROLL for (int i = 0; i < LOOKAHEAD; ++i) {
      ahead[block][i] = load_residual(p, tile.batch, row + 64 * block, column + 32 * i);
    }
    UNROLL for (int i = 0; i < ACCUMULATORS; ++i) sums[block][i] = 0;
  }

  // Taking turns also keeps a team from looking at the ring more than one lap ahead.
  if (TEAMS == 2 && !is_first) wait_for_turn(consumer);
  const uint last_stage = multiply(sums, first_row, steps, ring);
  if (TEAMS == 2 && !is_last) give_turn(1 - consumer);
  if (TEAMS == 1) norms[0] = load_norms(p, row);
  wgmma_finish();
  UNROLL for (int block = 0; block < BLOCKS; ++block) hold_sums(sums[block], ACCUMULATORS);
  if (lane == 0) barrier_arrive(last_stage);

  uint seen = 0;
  UNROLL for (int i = 0; i < PATCHES; ++i) {
    UNROLL for (int block = 0; block < BLOCKS; ++block) {
      const Patch residual = ahead[block][i % LOOKAHEAD];
      if (i + LOOKAHEAD < PATCHES) {
        ahead[block][i % LOOKAHEAD] =
            load_residual(p, tile.batch, row + 64 * block, column + 32 * (i + LOOKAHEAD));
      }
      finish_patch(p, tile.batch, row + 64 * block, column + 32 * i, sums[block] + 16 * i, residual,
                   norms[block], i, PATCHES, held + block, &seen);
    }
  }
  raise_if(seen, p->alarm);
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm_wgmma(GEMM_PARAMETERS) {
  local uchar memory[RING_BYTES + SINK_BYTES] __attribute__((aligned(1024)));
  KEEP_RESIDENT(RESIDENT);
  const Problem p = GEMM_PROBLEM;
  const Tiling tiling = tiling_of(&p);
  const int tiles = p.size.batches * tiling.down.value * tiling.across.value;
  const int first = get_group_id(0), stride = get_num_groups(0);
  const int steps = steps_of_a_tile(&p) / LINE_TAPS;
  Ring ring = new_ring(LOCAL_ADDRESS(memory));
  const int warpgroup = same_in_warp(get_local_id(0) / 128);
  barrier(CLK_LOCAL_MEM_FENCE);

  if (warpgroup == 0) {
#if TRADES_REGISTERS
    SET_REGISTERS(dec, LOADER_REGISTERS);
#endif
    NO_UNROLL for (int i = first; i < tiles; i += stride) {
      produce(&p, find_tile(tiling, i), steps, &ring);
    }
  } else {
#if TRADES_REGISTERS
    SET_REGISTERS(inc, REGISTERS);
#endif
    const int consumer = warpgroup - 1, team = TEAMS == 1 ? 0 : consumer;
    skip(&ring, team * steps);
    NO_UNROLL for (int i = first + team * stride; i < tiles; i += TEAMS * stride) {
      const Tile tile = find_tile(tiling, i);
      Problem own = p;
      if (LINE_TAPS > 1) own.size.m = min(p.size.m, tile.row + TILE_ROWS);
      consume(&own, tile, steps, consumer, i == first, i + stride >= tiles, &ring);
      if (TEAMS == 2) skip(&ring, steps);
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}
