// Attention for CPUs. A work-item takes VECTORS vectors of queries, a query to a lane. Keys and
// values are then only ever broadcast, and the softmax needs no work across lanes.

#define QUERIES (VECTORS * WIDTH)
#define KEY_BLOCK (8 * ROWS)
#define FOR_VECTORS UNROLL for (int j = 0; j < VECTORS; ++j)
#define FOR_TILE UNROLL for (int r = 0; r < ROWS; ++r) FOR_VECTORS

typedef union {
  real vectors[VECTORS];
  float at[QUERIES];
} Lanes;

kernel void cpu_attention(ATTENTION_PARAMETERS) {
  const int first = get_global_id(0) * QUERIES;
  const int count = min(QUERIES, queries - first);
  const long k_start = HEAD_START(k), v_start = HEAD_START(v);

  Lanes scaled[KEY_SIZE];
  for (int query = 0; query < QUERIES; ++query) {
    const long start = HEAD_START(q) + (first + min(query, count - 1)) * q_strides.s2;
    for (int i = 0; i < KEY_SIZE; ++i) scaled[i].at[query] = LOAD(q, start + i) * scale;
  }

  Lanes sums[(VALUE_SIZE + ROWS - 1) / ROWS * ROWS];
  for (int i = 0; i < sizeof sums / sizeof sums[0]; ++i) FOR_VECTORS sums[i].vectors[j] = 0.0f;
  real highest[VECTORS], total[VECTORS];
  FOR_VECTORS highest[j] = -FLT_MAX, total[j] = 0.0f;

  for (int block = 0; block < keys; block += KEY_BLOCK) {
    const int block_keys = min(KEY_BLOCK, keys - block);
    Lanes scores[KEY_BLOCK];
    for (int key = 0; key < block_keys; key += ROWS) {
      real tile[ROWS][VECTORS];
      FOR_TILE tile[r][j] = 0.0f;
      long rows[ROWS];
      UNROLL for (int r = 0; r < ROWS; ++r) {
        rows[r] = k_start + min(block + key + r, keys - 1) * k_strides.s2;
      }
      NO_UNROLL for (int i = 0; i < KEY_SIZE; ++i) {
        FOR_TILE tile[r][j] += LOAD(k, rows[r] + i) * scaled[i].vectors[j];
      }
      FOR_TILE scores[key + r].vectors[j] = tile[r][j];
    }

    real higher[VECTORS];
    FOR_VECTORS higher[j] = highest[j];
    for (int key = 0; key < block_keys; ++key) {
#if HAS_MASK
      const long start = HEAD_START(mask) + (block + key) * mask_strides.s3;
      if (mask_strides.s2 == 0) {
        FOR_VECTORS scores[key].vectors[j] += LOAD(mask, start);
      } else {
        for (int query = 0; query < count; ++query) {
          scores[key].at[query] += LOAD(mask, start + (first + query) * mask_strides.s2);
        }
      }
#endif
      FOR_VECTORS higher[j] = scores[key].vectors[j] > higher[j] ? scores[key].vectors[j] : higher[j];
    }
    real decay[VECTORS];
    FOR_VECTORS {
      decay[j] = fast_exp(highest[j] - higher[j]);
      highest[j] = higher[j];
      total[j] *= decay[j];
    }
    for (int key = 0; key < block_keys; ++key) {
      FOR_VECTORS total[j] += scores[key].vectors[j] = fast_exp(scores[key].vectors[j] - higher[j]);
    }

    for (int i = 0; i < VALUE_SIZE; i += ROWS) {
      real tile[ROWS][VECTORS];
      FOR_TILE tile[r][j] = sums[i + r].vectors[j] * decay[j];
      NO_UNROLL for (int key = 0; key < block_keys; ++key) {
        const long row = v_start + (block + key) * v_strides.s2;
        FOR_TILE {
          const int element = VALUE_SIZE % ROWS == 0 ? i + r : min(i + r, VALUE_SIZE - 1);
          tile[r][j] += LOAD(v, row + element) * scores[key].vectors[j];
        }
      }
      FOR_TILE sums[i + r].vectors[j] = tile[r][j];
    }
  }

  Lanes factors;
  FOR_VECTORS factors.vectors[j] = total[j] == 0.0f ? (real)0.0f : 1.0f / total[j];
  for (int query = 0; query < count; ++query) {
    const long start = HEAD_START(out) + (first + query) * out_strides.s2;
    for (int i = 0; i < VALUE_SIZE; ++i) STORE(out, start + i, sums[i].at[query] * factors.at[query]);
  }
}
