// The epilogue that gemm_mma.cl and gemm_wgmma.cl share.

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
    if (row + 8 * i < p->size.m && column < p->size.n) {
      result.rows[i] = *(global const uint4*)((global const ushort*)p->residual + at);
    }
  }
#endif
  return result;
}

INLINE uint2 finish_four(const Problem* p, float4 x, uint2 residual, const Columns* columns) {
  x = epilogue4(x, (float4)(FROM_PAIR(operand, residual.s0), FROM_PAIR(operand, residual.s1)), columns);
#ifdef REPLAY
  x = watched4(x, p->alarm);
#endif
  return (uint2)(pack_halves(x.s0, x.s1), pack_halves(x.s2, x.s3));
}

// A predicate instead of a branch lets the loads of later patches move above this store.
INLINE void store_eight(const Problem* p, int batch, int row, int column, uint4 halves, uint* seen) {
  const bool exists = (row < p->size.m) & (column < p->size.n);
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
// instructions. An even patch waits in `held` for the next. `seen` is that of watch_halves.
INLINE void finish_patch(const Problem* p, int batch, int row, int column, const float* sums,
                         Patch residual, int index, int count, Patch* held, uint* seen) {
  const Columns left = load_columns(p, batch, column), right = load_columns(p, batch, column + 4);
  UNROLL for (int i = 0; i < 2; ++i, row += 8, sums += 2) {
    const float4 low = (float4)(sums[0], sums[1], sums[4], sums[5]);
    const float4 high = (float4)(sums[8], sums[9], sums[12], sums[13]);
#if WIDE_OUTPUT
    const uint4 halves = (uint4)(finish_four(p, low, residual.rows[i].lo, &left),
                                 finish_four(p, high, residual.rows[i].hi, &right));
    if (index % 2) {
      store_sixteen(p, batch, row, column - 32, held->rows[i], halves, seen);
    } else if (index + 1 == count) {
      store_eight(p, batch, row, column, halves, seen);
    } else {
      held->rows[i] = halves;
    }
#else
    const int at = output_at(p, batch, row, column), valid = row < p->size.m ? p->size.n - column : 0;
    finish_narrow(p, at, valid, low, &left);
    finish_narrow(p, at + 4, valid - 4, high, &right);
#endif
  }
}
