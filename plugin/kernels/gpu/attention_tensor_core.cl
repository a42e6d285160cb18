// Attention in f16 on tensor cores. Each warp owns 16 queries; the work-group shares tiles of
// TILE_KEYS keys and values, loaded one step ahead. The file before this one supplies the two
// products, which TEAM_QUERIES queries do together, and the PLACE of a chunk in a tile.

#define ITEMS (TILE_QUERIES * 2)
#define KEY_BYTES (TILE_KEYS * PITCH)

// Rows from `available` on, and columns past the head, become zeros.
INLINE void copy_tile(uint to, global const uchar* from, int stride, int rows, int available) {
  UNROLL for (int first = 0; first < rows * CHUNKS; first += ITEMS) {
    const uint at = first + get_local_id(0);
    const uint row = at / CHUNKS, chunk = at % CHUNKS;
    if (first + ITEMS <= rows * CHUNKS || row < rows) {
      copy_async(to + PLACE(row, chunk, rows), (global const ushort*)from + (int)row * stride + chunk * 8,
                 (int)row < available && chunk * 8 < HEAD_SIZE);
    }
  }
}

// Turns the scores of one of a lane's two rows into weights, and rescales what it has so far.
INLINE void soften_row(int row, float* scores, float* sums, float* peak, float* total,
                       float factor) {
  float highest = *peak;
  UNROLL for (int i = 2 * row; i < KEY_BLOCKS * 8; i += 4) {
    highest = fmax(highest, fmax(scores[i], scores[i + 1]));
  }
  highest = fmax(highest, exchange(highest, 1));
  highest = fmax(highest, exchange(highest, 2));
  const float shrink = fast_exp2((*peak - highest) * factor);
  *peak = highest;
  *total *= shrink;
  UNROLL for (int i = 0; i < KEY_BLOCKS * 4; ++i) {
    float* score = scores + i / 2 * 4 + 2 * row + i % 2;
    *score = fast_exp2((*score - highest) * factor);
    *total += *score;
  }
  UNROLL for (int i = 0; i < DEPTH * 4; ++i) sums[i / 2 * 4 + 2 * row + i % 2] *= shrink;
}

// Writes a warp's 16 rows by way of its queries' place, so that each store is 16 bytes wide.
INLINE void store_rows(global uchar* out, int stride, int available, const float* sums,
                       const float* totals, local uchar* staging) {
  const uint lane = get_local_id(0) % 32, first_row = get_local_id(0) / 32 * 16;
  UNROLL for (int row = 0; row < 2; ++row) {
    float total = totals[row] + exchange(totals[row], 1);
    total += exchange(total, 2);
    const float factor = normaliser(total);
    UNROLL for (int chunk = 0; chunk < CHUNKS; ++chunk) {
      const float* pair = sums + 4 * chunk + 2 * row;
      *(local uint*)(staging + PLACE(first_row + lane / 4 + 8 * row, chunk, TILE_QUERIES) + lane % 4 * 4) =
          pack_halves(pair[0] * factor, pair[1] * factor);
    }
  }
  sync_warp();
  UNROLL for (int i = 0; i < DEPTH; ++i) {
    const int row = (i * 32 + lane) / CHUNKS, chunk = (i * 32 + lane) % CHUNKS;
    if (row < available && chunk * 8 < HEAD_SIZE) {
      *(global uint4*)((global ushort*)out + row * stride + chunk * 8) =
          *(local const uint4*)(staging + PLACE(first_row + row, chunk, TILE_QUERIES));
    }
  }
}

// One head of one batch.
typedef struct {
  global const uchar *q, *k, *v;
  global uchar* out;
  int q_token, k_token, v_token, out_token;
  Mask mask;
  int queries, keys;
  float scale;
} Head;

// The first ITEMS work-items of a group do the tile of queries that starts at `group_query`.
INLINE void attend(const Head* head, int group_query, local uchar* memory) {
  const int queries = head->queries, keys = head->keys;
  const uint query_tile = LOCAL_ADDRESS(memory), stages = query_tile + TILE_QUERIES * PITCH;
  const int lane = get_local_id(0) % 32, warp = same_in_warp(get_local_id(0) / 32);
  const int team_row = warp * 16 / TEAM_QUERIES * TEAM_QUERIES;
  const int warp_query = group_query + warp * 16;

  copy_tile(query_tile, head->q + 2L * group_query * head->q_token, head->q_token, TILE_QUERIES,
            queries - group_query);
  copy_tile(stages, head->k, head->k_token, TILE_KEYS, keys);
  copy_tile(stages + KEY_BYTES, head->v, head->v_token, TILE_KEYS, keys);
  commit_copies();

  float sums[DEPTH * 8], peaks[2] = {-FLT_MAX, -FLT_MAX}, totals[2] = {0, 0};
  UNROLL for (int i = 0; i < DEPTH * 8; ++i) sums[i] = 0;
  NO_UNROLL for (int first = 0, stage = 0; first < keys; first += TILE_KEYS, stage ^= 1) {
    WAIT_FOR_COPIES(0);
    publish_copies();
    SYNC_ON(0, ITEMS);
    const int next = first + TILE_KEYS;
    if (next < keys) {
      const uint to = stages + (stage ^ 1) * 2 * KEY_BYTES;
      copy_tile(to, head->k + 2L * next * head->k_token, head->k_token, TILE_KEYS, keys - next);
      copy_tile(to + KEY_BYTES, head->v + 2L * next * head->v_token, head->v_token, TILE_KEYS,
                keys - next);
      commit_copies();
    }
    if (group_query + team_row >= queries) continue;

    const uint tile = stages + stage * 2 * KEY_BYTES;
    float scores[KEY_BLOCKS * 8];
    UNROLL for (int i = 0; i < KEY_BLOCKS * 8; ++i) scores[i] = 0;
    multiply_keys(scores, query_tile + PLACE((uint)team_row, 0, TILE_QUERIES), tile);
    if (TEAM_QUERIES == 16 || warp_query < queries) {
      // Without a mask the scale, which is positive, can wait for the exponent.
      const float early_scale = MASKED ? head->scale : 1;
      const float factor = (MASKED ? 1 : head->scale) * M_LOG2E_F;
      if (MASKED || next > keys) {
        UNROLL for (int i = 0; i < KEY_BLOCKS * 8; ++i) {
          const int row = min(warp_query + lane / 4 + i / 2 % 2 * 8, queries - 1);
          const int key = first + i / 4 * 8 + lane % 4 * 2 + i % 2;
          scores[i] = score_of(scores[i], early_scale, head->mask, row, key, keys);
        }
      }
      UNROLL for (int row = 0; row < 2; ++row) {
        soften_row(row, scores, sums, peaks + row, totals + row, factor);
      }
    }
    uint4 weights[KEY_BLOCKS];
    UNROLL for (int j = 0; j < KEY_BLOCKS; ++j) {
      const float* w = scores + 8 * j;
      weights[j] = (uint4)(pack_halves(w[0], w[1]), pack_halves(w[2], w[3]),
                           pack_halves(w[4], w[5]), pack_halves(w[6], w[7]));
    }
    multiply_values(sums, weights, tile + KEY_BYTES);
  }
  store_rows(head->out + 2L * warp_query * head->out_token, head->out_token, queries - warp_query,
             sums, totals, memory);
}

#ifndef CHAINED
kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void ENTRY(ATTENTION_PARAMETERS) {
  local uchar memory[TILE_QUERIES * PITCH + 4 * KEY_BYTES] __attribute__((aligned(1024)));
  begin_kernel();
  const Head head = {HEAD_OF(q), HEAD_OF(k), HEAD_OF(v), HEAD_OF(out), q_token, k_token, v_token,
                     out_token, ATTENTION_MASK, queries, keys, scale};
  attend(&head, get_group_id(0) * TILE_QUERIES, memory);
}
#endif
