// What the products on tensor cores share: their steps along k, and their epilogue.

// With SPLIT, the batches are parts of one sum over k. The last may reach past its end, where `a`
// counts as zero.
INLINE int all_steps(const Problem* p) { return (p->size.k + TILE_K - 1) / TILE_K; }

INLINE int steps_of_a_tile(const Problem* p) {
  return SPLIT ? (all_steps(p) + p->size.batches - 1) / p->size.batches : all_steps(p);
}

INLINE int first_step(Tile tile, int steps) { return SPLIT ? tile.batch * steps : 0; }

INLINE global const uchar* weights_of_step(const Problem* p, Tile tile, int step) {
  return weight_tile(p, tile, SPLIT ? min(step, all_steps(p) - 1) : step);
}

INLINE float4 load_norms(const Problem* p, int row) {
  if (!NORMS_ROWS && !NORMS_RESIDUAL) return 0;
  return norms_of_rows(p->moments, row, p->size.m, NORMED_LENGTH(p), p->extras.epsilon, CENTRES);
}

// A warp finishes its accumulators in patches of 16 x 32. A lane has eight columns from `column`,
// in `row` and in `row + 8`.
typedef struct {
  uint4 rows[2];
} Patch;

INLINE Patch load_residual(const Problem* p, int batch, int row, int column) {
  Patch result = {{(uint4)0, (uint4)0}};
#if EPILOGUE_RESIDUAL && WIDE_OUTPUT
  UNROLL for (int i = 0; i < 2; ++i) {
    const int at = output_at(p, batch, row + 8 * i, column);
    if (has_row(p, row + 8 * i) && column < p->size.n) {
      result.rows[i] = *(global const uint4*)((global const ushort*)p->residual + at);
    }
  }
#endif
  return result;
}

INLINE float4 finish_four(const Problem* p, float4 x, uint2 residual, const Columns* columns,
                          float2 norm) {
  const float4 widened = (float4)(FROM_PAIR(operand, residual.s0), FROM_PAIR(operand, residual.s1));
  x = epilogue4(x, widened, columns, norm);
#ifdef REPLAY
  x = watched4(x, p->alarm);
#endif
  return x;
}

INLINE uint4 pack_eight(float4 low, float4 high) {
  return (uint4)(pack_halves(low.s0, low.s1), pack_halves(low.s2, low.s3), pack_halves(high.s0, high.s1),
                 pack_halves(high.s2, high.s3));
}

// A predicate instead of a branch lets the loads of later patches move above this store.
INLINE void store_eight(const Problem* p, int batch, int row, int column, uint4 halves, uint* seen) {
  const bool exists = has_row(p, row) & (column < p->size.n);
  asm volatile("{.reg .pred p; setp.ne.s32 p, %0, 0; @p st.global.v4.b32 [%1], {%2,%3,%4,%5};}"
               :
               : "r"((int)exists),
                 "l"((global ushort*)p->out + output_at(p, batch, row, column)), "r"(halves.s0),
                 "r"(halves.s1), "r"(halves.s2), "r"(halves.s3));
  watch_halves(seen, halves, exists);
}

// Stores two patches side by side. Neighbouring rows trade halves, so that eight lanes in a row
// write one whole line of 128 bytes.
INLINE void store_sixteen(const Problem* p, int batch, int row, int column, uint4 left,
                          uint4 right, uint* seen) {
  const bool odd = row & 1;
  const uint4 given = odd ? left : right;
  const uint4 taken = (uint4)(exchange_bits(given.s0, 4), exchange_bits(given.s1, 4),
                              exchange_bits(given.s2, 4), exchange_bits(given.s3, 4));
  store_eight(p, batch, row & ~1, column + 32 * odd, odd ? taken : left, seen);
  store_eight(p, batch, row | 1, column + 32 * odd, odd ? right : taken, seen);
}

// Finishes patch `index` of a warp's `count`, whose 16 accumulators are in the order of four mma
// instructions. An even patch waits in `held` for the next. `norms` are those of load_norms, and
// `seen` is that of watch_halves.
INLINE void finish_patch(const Problem* p, int batch, int row, int column, const float* sums,
                         Patch residual, float4 norms, int index, int count, Patch* held,
                         uint* seen) {
  const Columns left = load_columns(p, batch, column), right = load_columns(p, batch, column + 4);
  float2 moments[2];
  UNROLL for (int i = 0; i < 2; ++i, sums += 2) {
    const int own = row + 8 * i;
    const float2 norm = i ? norms.hi : norms.lo;
    float4 low = (float4)(sums[0], sums[1], sums[4], sums[5]);
    float4 high = (float4)(sums[8], sums[9], sums[12], sums[13]);
#if WIDE_OUTPUT
    low = finish_four(p, low, residual.rows[i].lo, &left, norm);
    high = finish_four(p, high, residual.rows[i].hi, &right, norm);
    moments[i] = moments_of(low, high);
    const uint4 halves = pack_eight(low, high);
#if TYPE_IS(out, f32)
    const bool exists = has_row(p, own) & (column < p->size.n);
    watch_halves(seen, halves, exists);
    if (exists) {
      global float4* to = (global float4*)((global float*)p->out + output_at(p, batch, own, column));
      to[0] = low;
      to[1] = high;
    }
#else
    if (index % 2) {
      store_sixteen(p, batch, own, column - 32, held->rows[i], halves, seen);
    } else if (index + 1 == count) {
      store_eight(p, batch, own, column, halves, seen);
    } else {
      held->rows[i] = halves;
    }
#endif
#else
    finish_narrow(p, batch, own, column, low, &left, norm);
    finish_narrow(p, batch, own, column + 4, high, &right, norm);
#endif
  }
  if (GIVES_MOMENTS) store_moments(p, row, column, (float4)(moments[0], moments[1]));
}
