// What the GPU kernels for gemm_problem.cl share: their arguments, tiles and column vectors.

#define GEMM_PARAMETERS \
  BUFFER(a), BUFFER(w), BUFFER(out), EPILOGUE_PARAMETERS, Extents extents, Window window \
  ALARM_PARAMETER

#define GEMM_PROBLEM                                                                      \
  {BYTES(a), BYTES(w), BYTES(residual), BYTES(out), POINTER(columns), columns_stride,     \
   extents, window, divisor(window.channels), divisor(window.out_h),                      \
   divisor(window.out_w), divisor(window.kernel_w), ALARM}

// Tiles are numbered along n first, so that work-groups that run together share rows of `a`.
typedef struct {
  Divisor down, across;
} Tiling;

INLINE Tiling tiling_of(const Problem* p) {
  const Tiling tiling = {divisor((p->size.m + TILE_M - 1) / TILE_M),
                         divisor((p->size.n + TILE_N - 1) / TILE_N)};
  return tiling;
}

INLINE Tile find_tile(Tiling tiling, int index) {
  const int2 line_column = divide(index, tiling.across);
  const int2 batch_row = divide(line_column.s0, tiling.down);
  const Tile tile = {batch_row.s0, batch_row.s1 * TILE_M, line_column.s1 * TILE_N};
  return tile;
}

// Four neighbouring values of each per-column vector.
typedef struct {
  float4 values[3];
} Columns;

INLINE float4 load_constant_four(global const float* from) {
#ifdef NVIDIA
  // Marked as read-only, so that it can move above the stores before it.
  float a, b, c, d;
  asm("ld.global.nc.v4.f32 {%0,%1,%2,%3}, [%4];" : "=f"(a), "=f"(b), "=f"(c), "=f"(d) : "l"(from));
  return (float4)(a, b, c, d);
#else
  return *(global const float4*)from;
#endif
}

INLINE global const float* column_vector(const Problem* p, int which, int batch) {
  return p->columns + which * p->columns_stride + batch * p->size.column_batch;
}

// WIDE_OUTPUT promises that n, and the output's strides and offset, suit the widest store.
INLINE Columns load_columns(const Problem* p, int batch, int column) {
  Columns result = {{(float4)0, (float4)0, (float4)0}};
  const int last = p->size.n - 1;
  UNROLL for (int i = 0; i < EPILOGUE_COLUMNS; ++i) {
    global const float* from = column_vector(p, i, batch);
#if WIDE_OUTPUT
    result.values[i] = load_constant_four(from + min(column, last - 3));
#else
    result.values[i] = (float4)(from[min(column, last)], from[min(column + 1, last)],
                                from[min(column + 2, last)], from[min(column + 3, last)]);
#endif
  }
  return result;
}

INLINE float4 epilogue4(float4 x, float4 residual, const Columns* c) {
#define LANE(s) epilogue(x.s, residual.s, c->values[0].s, c->values[1].s, c->values[2].s)
  return (float4)(LANE(s0), LANE(s1), LANE(s2), LANE(s3));
#undef LANE
}

INLINE float4 watched4(float4 x, Alarm alarm) {
  return (float4)(WATCHED(x.s0, alarm), WATCHED(x.s1, alarm), WATCHED(x.s2, alarm),
                  WATCHED(x.s3, alarm));
}

// The epilogue and store of up to four neighbouring outputs, one element at a time.
INLINE void finish_narrow(const Problem* p, int at, int count, float4 x, const Columns* c) {
  float residual[4] = {0, 0, 0, 0};
  UNROLL for (int i = 0; i < 4; ++i) {
    if (EPILOGUE_RESIDUAL && i < count) residual[i] = load_element(p->residual, at + i);
  }
  x = epilogue4(x, (float4)(residual[0], residual[1], residual[2], residual[3]), c);
  const float results[4] = {x.s0, x.s1, x.s2, x.s3};
  UNROLL for (int i = 0; i < 4; ++i) {
    if (i < count) store_element(p->out, at + i, WATCHED(results[i], p->alarm));
  }
}
