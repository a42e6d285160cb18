// Self-attention over short sequences, in the launch of the product that makes its heads.
//
// The product is that of gemm_wgmma.cl with two teams. A tile has one sequence or two, in PLACES rows
// each, and a part of 64 columns each of the queries, the keys and the values. A team leaves those in
// local memory and attends there, while the other team multiplies the next tile.
//
// The columns of a part stay in the order of the accumulators. A score does not mind that, and it
// gives a lane eight neighbouring columns of the result, as in any product.

#define PART_BYTES (TILE_M * ROW_BYTES)
#define BLOCK_BYTES (64 * ROW_BYTES)
#define SCORES (PLACES / 2)  // of a lane
#define HEAD_PATCHES (HEAD_SIZE / 32)
#define BETWEEN_TEAMS 1
#define WITHIN_TEAM 2

DEFINE_WGMMA(score_keys, PLACES)

typedef struct {
  int sequence, column;  // the first; within a part
} Piece;

INLINE Piece find_piece(const Sequences* s, int index) {
  const int2 line_part = divide(index, divisor(s->width / 64));
  const Piece piece = {line_part.s0 * (TILE_M / PLACES), line_part.s1 * 64};
  return piece;
}

INLINE int column_of(const Sequences* s, Piece piece, int part) {
  return (part == 0 ? s->queries : part == 1 ? s->keys : s->values) + piece.column;
}

// Of the product, for a place in the tile. Padding is past the last row.
INLINE int row_of(const Problem* p, const Sequences* s, Piece piece, uint place) {
  const int token = place % PLACES;
  return token < s->tokens ? (piece.sequence + place / PLACES) * s->tokens + token : p->size.m;
}

// A work-item's number in its team. What follows from it would otherwise be computed before the
// product, which has no registers to keep it in.
INLINE uint fresh_number(void) {
  uint number;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(number));
  return number % 128;
}

// A lane has this place in each block, and the one eight below it.
INLINE uint own_place(uint own, int block) { return block * 64 + own / 32 * 16 + own % 32 / 4; }

INLINE void produce(const Problem* p, const Sequences* s, Piece piece, int steps, Ring* ring) {
  const int loader = get_local_id(0);
  Place rows[PASSES];
  UNROLL for (int i = 0; i < PASSES; ++i) {
    rows[i] = row_place(p, 0, row_of(p, s, piece, loader / 8 + i * ROWS_A_PASS));
  }
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    barrier_wait(ring_drained(*ring), ring->parity ^ 1);
    if (loader == step % 4 * 32) {
      barrier_expect(ring_filled(*ring), 3 * BLOCK_BYTES);
      UNROLL for (int part = 0; part < 3; ++part) {
        const Tile tile = {0, 0, column_of(s, piece, part)};
        copy_bulk(ring_tiles(*ring) + A_BYTES + part * BLOCK_BYTES, weight_tile(p, tile, step), BLOCK_BYTES,
                  ring_filled(*ring));
      }
    }
    copy_rows(p, rows, find_column(p, loader, step), loader, ring_tiles(*ring));
    barrier_arrive_after_copies(ring_filled(*ring));
    advance(ring);
  }
}

// Of a lane's two rows. Moments lie in groups of 16 rows, and a sequence may start within one.
INLINE float4 load_own_norms(const Problem* p, const Sequences* s, Piece piece, uint place) {
  const int upper = row_of(p, s, piece, place), lower = row_of(p, s, piece, place + 8);
  const float4 first = load_norms(p, upper), second = s->tokens % 16 ? load_norms(p, lower) : first;
  return (float4)(upper & 8 ? first.hi : first.lo, lower & 8 ? second.hi : second.lo);
}

// Finishes the product into `parts`, swizzled as tile_descriptor says. Padding becomes zeros.
INLINE void stage_parts(const Problem* p, const Sequences* s, Piece piece, float (*sums)[ACCUMULATORS],
                        const float4* norms, uint parts, uint* seen) {
  const uint own = fresh_number(), lane = own % 32;
  parts += (own / 32 * 16 + lane % 8) * ROW_BYTES;
  UNROLL for (int patch = 0; patch < PATCHES; ++patch) {
    const int column = column_of(s, piece, patch / 2) + patch % 2 * 32 + lane % 4 * 8;
    const Columns left = load_columns(p, 0, column), right = load_columns(p, 0, column + 4);
    UNROLL for (int i = 0; i < 2 * BLOCKS; ++i) {
      const float* x = sums[i / 2] + 16 * patch + i % 2 * 2;
      const float2 norm = i % 2 ? norms[i / 2].hi : norms[i / 2].lo;
      uint4 halves = pack_eight(finish_four(p, (float4)(x[0], x[1], x[4], x[5]), 0, &left, norm),
                                finish_four(p, (float4)(x[8], x[9], x[12], x[13]), 0, &right, norm));
      if (!has_row(p, row_of(p, s, piece, own_place(own, i / 2) + i % 2 * 8))) halves = 0;
      watch_halves(seen, halves, true);
      store_matrices(parts + patch / 2 * PART_BYTES + i / 2 * BLOCK_BYTES + i % 2 * 8 * ROW_BYTES +
                         ((patch % 2 * 4 + lane / 8) ^ lane % 8) * 16,
                     halves);
    }
  }
}

// What is added to a lane's scores, in their order.
INLINE void load_mask(const Sequences* s, global const uchar* mask, long first, int query, int first_key,
                      float* entries) {
  UNROLL for (int i = 0; i < SCORES; ++i) {
    const int row = min(query + i / 2 % 2 * 8, s->tokens - 1);
    const int key = first_key + i / 4 * 8 + i % 2;
    const long at = first + (MASK_SHARED ? 0 : (long)row * s->mask_query);
    const float entry = MASKED ? CAT(load_, mask_TYPE)(mask, at + min(key, s->tokens - 1) * s->mask_key) : 0;
    entries[i] = key < s->tokens && (!CAUSAL || key <= row) ? entry : -INFINITY;
  }
}

// Turns the scores of one of a lane's rows into weights, and gives the reciprocal of their sum. A
// query that may attend to nothing gives zeros.
INLINE float soften(float* scores) {
  float peak = -FLT_MAX, total = 0;
  UNROLL for (int i = 0; i < SCORES; i += 4) peak = fmax(peak, fmax(scores[i], scores[i + 1]));
  peak = fmax(peak, exchange(peak, 1));
  peak = fmax(peak, exchange(peak, 2));
  UNROLL for (int i = 0; i < SCORES / 2; ++i) {
    float* score = scores + i / 2 * 4 + i % 2;
    *score = fast_exp2((*score - peak) * M_LOG2E_F);
    total += *score;
  }
  total += exchange(total, 1);
  total += exchange(total, 2);
  return total == 0 ? 0 : fast_recip(total);
}

// For 64 queries, and the head that starts at `patch` of the parts.
INLINE void attend(const Problem* p, const Sequences* s, global const uchar* mask, Piece piece, int block,
                   int patch, uint parts, uint* seen) {
  const uint own_keys = PLACES == 64 ? block * BLOCK_BYTES : 0;
  const ulong queries = tile_descriptor(parts + block * BLOCK_BYTES);
  const ulong keys = tile_descriptor(parts + PART_BYTES + own_keys);
  const ulong values = tile_descriptor(parts + 2 * PART_BYTES + own_keys);
  const uint own = fresh_number(), place = own_place(own, block), column = piece.column + 32 * patch;
  int sequence = piece.sequence + place / PLACES;
  if (sequence * s->tokens >= p->size.m) sequence = 0;

  float scores[SCORES], entries[SCORES];
  UNROLL for (int i = 0; i < SCORES; ++i) scores[i] = 0;
  hold_sums(scores, SCORES);
  wgmma_begin();
  UNROLL for (int i = 4 * patch; i < 4 * (patch + HEAD_PATCHES); i += 2) score_keys(scores, queries + i, keys + i);
  wgmma_commit();
  load_mask(s, mask, (long)sequence * s->mask_sequence + (long)(column / HEAD_SIZE) * s->mask_head,
            place % PLACES, own % 4 * 2, entries);
  wgmma_finish();
  hold_sums(scores, SCORES);
  UNROLL for (int i = 0; i < SCORES; ++i) scores[i] = scores[i] * s->scale + entries[i];
  const float factors[2] = {soften(scores), soften(scores + 2)};

  uint4 weights[PLACES / 16];
  float sums[32];
  UNROLL for (int j = 0; j < PLACES / 16; ++j) {
    const float* w = scores + 8 * j;
    weights[j] = pack_eight((float4)(w[0], w[1], w[2], w[3]), (float4)(w[4], w[5], w[6], w[7]));
    hold_operand(weights[j]);
  }
  UNROLL for (int i = 0; i < 32; ++i) sums[i] = 0;
  hold_sums(sums, 32);
  wgmma_begin();
  UNROLL for (int j = 0; j < PLACES / 16; ++j) wgmma_by_rows(sums, weights[j], values + 16 * j * ROW_BYTES / 16);
  wgmma_commit();
  wgmma_finish();
  hold_sums(sums, 32);

  UNROLL for (int i = 0; i < 2 * HEAD_PATCHES; ++i) {
    const float* x = sums + 16 * (patch + i / 2) + i % 2 * 2;
    const uint4 halves = pack_eight((float4)(x[0], x[1], x[4], x[5]) * factors[i % 2],
                                    (float4)(x[8], x[9], x[12], x[13]) * factors[i % 2]);
    store_eight(p, 0, row_of(p, s, piece, place + i % 2 * 8), column + i / 2 * 32 + own % 4 * 8,
                halves, seen);
  }
}

// The teams meet when one has started its last step and the other has finished with `parts`.
INLINE void project(const Problem* p, const Sequences* s, Piece piece, int steps, bool is_first, uint parts,
                    Ring* ring, uint* seen) {
  const uint own = fresh_number();
  if (own < TILE_N / 8) {
    UNROLL for (int i = 0; i < EPILOGUE_COLUMNS; ++i) {
      warm_cache(column_vector(p, i, 0) + column_of(s, piece, own / 8) + own % 8 * 8, ring->base + RING_BYTES + own * 4);
    }
  }
  float4 norms[BLOCKS];
  float sums[BLOCKS][ACCUMULATORS];
  UNROLL for (int block = 0; block < BLOCKS; ++block) norms[block] = load_own_norms(p, s, piece, own_place(own, block));
  UNROLL for (int block = 0; block < BLOCKS; ++block) {
    UNROLL for (int i = 0; i < ACCUMULATORS; ++i) sums[block][i] = 0;
  }
  if (!is_first) SYNC_ON(BETWEEN_TEAMS, 256);
  const uint last_stage = multiply(sums, 0, steps, ring);
  SYNC_ON(BETWEEN_TEAMS, 256);
  wgmma_finish();
  UNROLL for (int block = 0; block < BLOCKS; ++block) hold_sums(sums[block], ACCUMULATORS);
  if (get_local_id(0) % 32 == 0) barrier_arrive(last_stage);
  stage_parts(p, s, piece, sums, norms, parts, seen);
  fence_async_proxy();
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void projected_attention(
    GEMM_OPERANDS, BUFFER(mask), Sequences given ALARM_PARAMETER) {
  local uchar memory[3 * PART_BYTES + RING_BYTES + SINK_BYTES] __attribute__((aligned(1024)));
  KEEP_RESIDENT(1);
  const Problem p = GEMM_PROBLEM;
  const Sequences s = given;
  const int first = get_group_id(0), stride = get_num_groups(0), steps = all_steps(&p);
  const uint parts = LOCAL_ADDRESS(memory);
  Ring ring = new_ring(parts + 3 * PART_BYTES);
  const int warpgroup = same_in_warp(get_local_id(0) / 128);
  barrier(CLK_LOCAL_MEM_FENCE);

  if (warpgroup == 0) {
    SET_REGISTERS(dec, 56);
    NO_UNROLL for (int i = first; i < s.tiles; i += stride) produce(&p, &s, find_piece(&s, i), steps, &ring);
  } else {
    SET_REGISTERS(inc, 224);
    const int team = warpgroup - 1;
    skip(&ring, team * steps);
    // The team that would follow the last tile takes half of its queries.
    NO_UNROLL for (int i = first + team * stride; i - stride < s.tiles; i += TEAMS * stride) {
      const bool helps = i >= s.tiles, is_last = i + stride >= s.tiles;
      const Piece piece = find_piece(&s, helps ? i - stride : i);
      uint seen = 0;
      if (helps) SYNC_ON(BETWEEN_TEAMS, 256);
      else project(&p, &s, piece, steps, i == first, parts, &ring, &seen);
      if (is_last) SYNC_ON(BETWEEN_TEAMS, 256);
      else SYNC_ON(WITHIN_TEAM, 128);
      NO_UNROLL for (int block = helps; block < (is_last ? helps + 1 : BLOCKS); ++block) {
        UNROLL for (int patch = 0; patch < 2; patch += HEAD_PATCHES) {
          attend(&p, &s, BYTES(mask), piece, block, patch, parts, &seen);
        }
      }
      raise_if(seen, p.alarm);
      skip(&ring, steps);
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}
