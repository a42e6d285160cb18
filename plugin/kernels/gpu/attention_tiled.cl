// Portable attention for GPUs, in OpenCL C 1.2 with f32 arithmetic. Eight work-items share
// ITEM_QUERIES queries: each takes every eighth key of a tile, and every eighth float4 of the output.

#define TILE_KEYS 32
#define ITEM_KEYS (TILE_KEYS / 8)
#define TEAMS (TILE_QUERIES / ITEM_QUERIES)
#define ITEMS (TEAMS * 8)
#define QUADS (HEAD_SIZE / 4)
#define ITEM_QUADS ((QUADS + 7) / 8)
#define PITCH (QUADS | 1)  // an odd count of float4 avoids bank conflicts
#define SCORE_PITCH (TILE_KEYS / 4 + 1)

// Rows from `end` on become zeros.
INLINE void load_tile(local float4* to, global const uchar* from, int stride, int first, int rows,
                      int end) {
  UNROLL for (int i = 0; i < (rows * QUADS + ITEMS - 1) / ITEMS; ++i) {
    const uint at = i * ITEMS + get_local_id(0);
    const int row = at / QUADS, quad = at % QUADS;
    float4 value = 0;
    if (first + row < end) value = load_four(from, (first + row) * stride + quad * 4);
    if ((i + 1) * ITEMS <= rows * QUADS || row < rows) to[row * PITCH + quad] = value;
  }
}

// `q` and `k` are the work-item's first rows.
INLINE void multiply_keys(float scores[ITEM_QUERIES][ITEM_KEYS], local const float4* q,
                          local const float4* k) {
  UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
    UNROLL for (int j = 0; j < ITEM_KEYS; ++j) scores[i][j] = 0;
  }
  _Pragma("unroll 4") for (int d = 0; d < QUADS; ++d) {
    UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
      const float4 a = q[i * TEAMS * PITCH + d];
      UNROLL for (int j = 0; j < ITEM_KEYS; ++j) {
        const float4 b = k[j * 8 * PITCH + d];
        scores[i][j] = scores[i][j] + a.s0 * b.s0 + a.s1 * b.s1 + a.s2 * b.s2 + a.s3 * b.s3;
      }
    }
  }
}

// A row of `weights` holds key x + 8j in component j of its float4 x.
INLINE void multiply_values(float4 sums[ITEM_QUERIES][ITEM_QUADS], local const float4* weights,
                            local const float4* v, int x) {
  _Pragma("unroll 2") for (int key = 0; key < 8; ++key) {
    UNROLL for (int j = 0; j < ITEM_QUADS; ++j) {
      local const float4* value = v + key * PITCH + min(x + 8 * j, QUADS - 1);
      UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
        const float4 w = weights[i * TEAMS * SCORE_PITCH + key];
        sums[i][j] = sums[i][j] + w.s0 * value[0] + w.s1 * value[8 * PITCH] +
                     w.s2 * value[16 * PITCH] + w.s3 * value[24 * PITCH];
      }
    }
  }
}

INLINE float highest_of(float4 v) { return fmax(fmax(v.s0, v.s1), fmax(v.s2, v.s3)); }
INLINE float sum_of(float4 v) { return (v.s0 + v.s1) + (v.s2 + v.s3); }

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void attention_tiled(
    ATTENTION_PARAMETERS) {
  local float4 query_tile[TILE_QUERIES * PITCH], key_tile[TILE_KEYS * PITCH];
  local float4 value_tile[TILE_KEYS * PITCH], weights[TILE_QUERIES * SCORE_PITCH];
  local float4 shares[TILE_QUERIES * 2];  // one float from each of a query's eight work-items
  const int x = get_local_id(0) % 8, team = get_local_id(0) / 8;
  const int first_query = get_group_id(0) * TILE_QUERIES;
  const Mask mask = ATTENTION_MASK;
  const int queries = given.queries, keys = given.keys;
  const float scale = given.scale;
  load_tile(query_tile, HEAD_OF(q), STRIDES(q).token, first_query, TILE_QUERIES, queries);

  float4 sums[ITEM_QUERIES][ITEM_QUADS];
  float peaks[ITEM_QUERIES], totals[ITEM_QUERIES];
  UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
    peaks[i] = -FLT_MAX;
    totals[i] = 0;
    UNROLL for (int j = 0; j < ITEM_QUADS; ++j) sums[i][j] = 0;
  }
  NO_UNROLL for (int first = 0; first < keys; first += TILE_KEYS) {
    load_tile(key_tile, HEAD_OF(k), STRIDES(k).token, first, TILE_KEYS, keys);
    load_tile(value_tile, HEAD_OF(v), STRIDES(v).token, first, TILE_KEYS, keys);
    barrier(CLK_LOCAL_MEM_FENCE);

    float products[ITEM_QUERIES][ITEM_KEYS];
    float4 scores[ITEM_QUERIES];
    multiply_keys(products, query_tile + team * PITCH, key_tile + x * PITCH);
    UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
      const int row = team + i * TEAMS, query = min(first_query + row, queries - 1);
#define SCORE(j) score_of(products[i][j], scale, mask, query, first + x + 8 * j, keys)
      scores[i] = (float4)(SCORE(0), SCORE(1), SCORE(2), SCORE(3));
      ((local float*)shares)[row * 8 + x] = highest_of(scores[i]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
      const int row = team + i * TEAMS;
      const float peak = fmax(peaks[i], highest_of(fmax(shares[row * 2], shares[row * 2 + 1])));
      const float shrink = exp2((peaks[i] - peak) * M_LOG2E_F);
      const float4 weight = exp2((scores[i] - peak) * M_LOG2E_F);
      weights[row * SCORE_PITCH + x] = weight;
      peaks[i] = peak;
      totals[i] = totals[i] * shrink + sum_of(weight);
      UNROLL for (int j = 0; j < ITEM_QUADS; ++j) sums[i][j] *= shrink;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    multiply_values(sums, weights + team * SCORE_PITCH, value_tile, x);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
    ((local float*)shares)[(team + i * TEAMS) * 8 + x] = totals[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
    const int row = team + i * TEAMS, query = first_query + row;
    const float factor = normaliser(sum_of(shares[row * 2] + shares[row * 2 + 1]));
    UNROLL for (int j = 0; j < ITEM_QUADS; ++j) {
      if (query < queries && x + 8 * j < QUADS) {
        store_four(HEAD_OF(out), query * STRIDES(out).token + (x + 8 * j) * 4,
                   sums[i][j] * factor);
      }
    }
  }
}
