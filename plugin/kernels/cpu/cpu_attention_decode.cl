// Attention for a few queries on CPUs. A work-item reads each key and value of its share once, for
// all of its heads, with the features along the lanes.

#define KEY_VECTORS (KEY_SIZE / WIDTH)
#define VALUE_VECTORS (VALUE_SIZE / WIDTH)
#define BLOCK_VECTORS 2
#define BLOCK (BLOCK_VECTORS * WIDTH)  // keys
// The vectors of each head's sums that stay in registers together.
#define SUM_REGISTERS (WIDTH == 16 ? 24 : 12)
#define CAN_HOLD(vectors) (VALUE_VECTORS % (vectors) == 0 && HEADS * (vectors) <= SUM_REGISTERS)
#define HELD (CAN_HOLD(8) ? 8 : CAN_HOLD(4) ? 4 : CAN_HOLD(3) ? 3 : CAN_HOLD(2) ? 2 : 1)
#define FOR_HEADS UNROLL for (int h = 0; h < HEADS; ++h)
#define FOR_BLOCK UNROLL for (int j = 0; j < BLOCK_VECTORS; ++j)
#define FOR_HELD FOR_HEADS UNROLL for (int j = 0; j < HELD; ++j)

#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(at) __builtin_prefetch((const void*)(size_t)(at), 0, 3)
#else
#define PREFETCH(at)
#endif
#define PREFETCH_ROW(row, size) \
  UNROLL for (int byte = 0; byte < (size) * sizeof *(row); byte += 64) PREFETCH((global const char*)(row) + byte)

// SWAP_n exchanges the lanes that are n apart.
#if WIDTH == 16
#define SWAP_8 s89abcdef01234567
#define SWAP_4 s45670123cdef89ab
#define SWAP_2 s23016745ab89efcd
#define SWAP_1 s1032547698badcfe
#define EACH_DISTANCE(step) step(8) step(4) step(2) step(1)
#elif WIDTH == 8
#define SWAP_4 s45670123
#define SWAP_2 s23016745
#define SWAP_1 s10325476
#define EACH_DISTANCE(step) step(4) step(2) step(1)
#else
#define SWAP_2 s2301
#define SWAP_1 s1032
#define EACH_DISTANCE(step) step(2) step(1)
#endif

// Lane i of the result is the sum of the lanes of rows[i]. Each step halves the rows, with one
// shuffle for two of them.
INLINE real sums_of_rows(const real* given) {
  real rows[WIDTH];
  UNROLL for (int i = 0; i < WIDTH; ++i) rows[i] = given[i];
#define HALVE(distance)                                                         \
  UNROLL for (int i = 0; i < distance; ++i) {                                   \
    const VECTOR(int) is_high = (lane_numbers() & distance) != 0;               \
    const real own = is_high ? rows[i + distance] : rows[i];                    \
    const real other = is_high ? rows[i] : rows[i + distance];                  \
    rows[i] = own + other.SWAP_##distance;                                      \
  }
  EACH_DISTANCE(HALVE)
  return rows[0];
}

// In all lanes.
INLINE real highest_lane(real x) {
#define TAKE_HIGHER(distance) x = x > x.SWAP_##distance ? x : x.SWAP_##distance;
  EACH_DISTANCE(TAKE_HIGHER)
  return x;
}

INLINE float sum_of_lanes(real x) {
#define ADD(distance) x += x.SWAP_##distance;
  EACH_DISTANCE(ADD)
  return x.s0;
}

kernel void cpu_attention_decode(DECODE_PARAMETERS) {
  const int batch = get_group_id(2) / queries, query = get_group_id(2) % queries;
  const int head = get_group_id(1) * HEADS, key_head = head / reach.group;
  const Sight sight = SIGHT(reach, batch, queries, keys);
  const Share share = my_share(sight, query, split_keys);
  if (get_group_id(0) >= share.count) return;
#define KEY_ROW(name, key) (POINTER(name) + ROW_START(name, HOLDER(batch, key, sight), key_head, key))
  for (int key = share.from; key < min(share.from + BLOCK, share.to); ++key) {
    PREFETCH_ROW(KEY_ROW(k, key), KEY_SIZE);
  }
  APPEND_MY_SHARE(batch, key_head, share, sight, 0, 1)

  union {
    real vectors[KEY_VECTORS];
    Features features[KEY_SIZE / PAIR_WIDTH];
  } scaled[HEADS];
  NO_UNROLL for (int h = 0; h < HEADS; ++h) {
    NO_UNROLL for (int number = 0; number < PAIRS_IN(KEY_SIZE); ++number) {
      const Pair pair = QUERY_PAIR(batch, head + h, query, number, sight);
      scaled[h].features[pair.at.x / PAIR_WIDTH] = pair.first * scale;
      scaled[h].features[pair.at.y / PAIR_WIDTH] = pair.second * scale;
    }
  }

  // All lanes of a peak are the same, and those of a total are added up at the end.
  real sums[HEADS][VALUE_VECTORS], peaks[HEADS], totals[HEADS];
  FOR_HEADS {
    for (int i = 0; i < VALUE_VECTORS; ++i) sums[h][i] = 0.0f;
    peaks[h] = -FLT_MAX;
    totals[h] = 0.0f;
  }
  for (int first = share.from; first < share.to; first += BLOCK) {
    real products[HEADS][BLOCK];
    NO_UNROLL for (int at = 0; at < BLOCK; ++at) {
      const int key = min(first + at, share.to - 1);
      global const STORED(k)* row = KEY_ROW(k, key);
      PREFETCH_ROW(KEY_ROW(v, key), VALUE_SIZE);
      real dots[HEADS];
      FOR_HEADS dots[h] = 0.0f;
      UNROLL for (int i = 0; i < KEY_VECTORS; ++i) {
        const real features = CAT(load_real_, k_TYPE)(row + i * WIDTH);
        FOR_HEADS dots[h] += features * scaled[h].vectors[i];
      }
      FOR_HEADS products[h][at] = dots[h];
    }

    union {
      real vectors[BLOCK_VECTORS];
      float at[BLOCK];
    } weights[HEADS];
    real decays[HEADS];
    NO_UNROLL for (int h = 0; h < HEADS; ++h) {
      real scores[BLOCK_VECTORS], peak = peaks[h];
      FOR_BLOCK {
        const int key = first + j * WIDTH;
        scores[j] = sums_of_rows(products[h] + j * WIDTH);
        scores[j] = CAP(scores[j], reach.softcap);
#if MASKED
        const long start = ROW_START(mask, batch, head + h, query) + key * mask_key;
        real added;
        if (mask_key == 1 && share.to - key >= WIDTH) added = LOAD_REAL(mask, start);
        else LOAD_LANES(added, mask, start, mask_key, share.to - key, 0.0f);
        scores[j] += added;
#endif
        scores[j] = first_lanes(scores[j], share.to - key, -INFINITY);
        peak = scores[j] > peak ? scores[j] : peak;
      }
      peak = highest_lane(peak);
      decays[h] = fast_exp(peaks[h] - peak);
      peaks[h] = peak;
      totals[h] *= decays[h];
      FOR_BLOCK totals[h] += weights[h].vectors[j] = fast_exp(scores[j] - peak);
    }

    const int count = min(BLOCK, share.to - first);
    NO_UNROLL for (int i = 0; i < VALUE_VECTORS; i += HELD) {
      real held[HEADS][HELD];
      FOR_HELD held[h][j] = sums[h][i + j] * decays[h];
      NO_UNROLL for (int at = 0; at < count; ++at) {
        global const STORED(v)* row = KEY_ROW(v, first + at) + i * WIDTH;
        if (i == 0) PREFETCH_ROW(KEY_ROW(k, min(first + at + BLOCK, share.to - 1)), KEY_SIZE);
        FOR_HELD held[h][j] += CAT(load_real_, v_TYPE)(row + j * WIDTH) * weights[h].at[at];
      }
      FOR_HELD sums[h][i + j] = held[h][j];
    }
  }

  if (share.count > 1) {
    NO_UNROLL for (int h = 0; h < HEADS; ++h) {
      global float* part = (global float*)PART(get_group_id(0), h);
      for (int i = 0; i < VALUE_VECTORS; ++i) store_real_f32(part + i * WIDTH, sums[h][i]);
      part[VALUE_SIZE] = peaks[h].s0;
      part[VALUE_SIZE + 1] = sum_of_lanes(totals[h]);
    }
    if (!is_last_of(share.count, POINTER(counters))) return;
  }
  NO_UNROLL for (int h = 0; h < HEADS; ++h) {
    float total = sum_of_lanes(totals[h]);
    if (share.count > 1) {
      // In the order of the shares, so that the result does not depend on which was last.
      float peak = -FLT_MAX;
      for (int other = 0; other < share.count; ++other) peak = fmax(peak, PART(other, h)[VALUE_SIZE]);
      total = 0;
      for (int i = 0; i < VALUE_VECTORS; ++i) sums[h][i] = 0.0f;
      for (int other = 0; other < share.count; ++other) {
        global const float* part = (global const float*)PART(other, h);
        const real decay = fast_exp((real)(part[VALUE_SIZE] - peak));
        total += decay.s0 * part[VALUE_SIZE + 1];
        for (int i = 0; i < VALUE_VECTORS; ++i) sums[h][i] += decay * load_real_f32(part + i * WIDTH);
      }
    }
    const float factor = total == 0 ? 0 : 1 / total;
    for (int i = 0; i < VALUE_VECTORS; ++i) {
      const real result = sums[h][i] * factor;
      STORE_REAL(out, ROW_START(out, batch, head + h, query) + i * WIDTH,
                 TYPE_IS(out, f16) ? WATCHED(result, ALARM) : result);
    }
  }
}
