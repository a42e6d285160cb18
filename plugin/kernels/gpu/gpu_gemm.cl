// What the GPU matrix products share: their arguments, and where a row of `a` lies.
//   out[b, m, n] = epilogue(sum over k of a[b, m, k] * w[b, n, k])
// With CONVOLUTION, `a` is an NHWC image, m counts output pixels and k counts (kh, kw, channel).
// Strides are in elements, and the host has checked that every index fits an int.

typedef struct {
  int batches, m, n, k;
  int a_batch, a_row, w_batch, out_batch, out_row, column_batch;
} Extents;

// With CONVOLUTION, Extents::a_row is the stride between pixels.
typedef struct {
  int in_h, in_w, image_stride, line_stride, channels, out_h, out_w, kernel_w;
  int stride_h, stride_w, pad_top, pad_left, dilation_h, dilation_w;
} Window;

#define GEMM_PARAMETERS \
  BUFFER(a), BUFFER(w), BUFFER(out), EPILOGUE_PARAMETERS, Extents extents, Window window

// Division by a value that is fixed for a launch, at the cost of a multiplication.
typedef struct {
  uint value, reciprocal;
} Divisor;

INLINE Divisor divisor(uint value) {
  const Divisor result = {value, UINT_MAX / value};
  return result;
}

// Returns (quotient, remainder). The estimate is at most one too low.
INLINE int2 divide(uint x, Divisor by) {
  const uint estimate = mul_hi(x, by.reciprocal);
  const uint rest = x - estimate * by.value;
  return rest >= by.value ? (int2)(estimate + 1, rest - by.value) : (int2)(estimate, rest);
}

typedef struct {
  global const uchar *a, *w, *residual;
  global uchar* out;
  global const float* columns;
  int columns_stride;
  Extents size;
  Window window;
  Divisor channels, out_h, out_w, kernel_w;
} Problem;

#define GEMM_PROBLEM                                                                      \
  {BYTES(a), BYTES(w), BYTES(residual), BYTES(out), POINTER(columns), columns_stride,     \
   extents, window, divisor(window.channels), divisor(window.out_h),                      \
   divisor(window.out_w), divisor(window.kernel_w)}

typedef struct {
  int batch, row, column;
} Tile;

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

INLINE int output_at(const Problem* p, int batch, int row, int column) {
  return batch * p->size.out_batch + row * p->size.out_row + column;
}

// Element (m, k) of `a` is at the sum of a row's Place and a column's.
typedef struct {
  int offset;
  int y, x;  // in the image; without CONVOLUTION, y is zero where in range
} Place;

#define FAR_OUTSIDE (-(1 << 29))

// Rows past the end are padding. Reading the last row in their place would queue on its cache line.
INLINE Place row_place(const Problem* p, int batch, int row) {
  const bool exists = row < p->size.m;
  row = min(row, p->size.m - 1);
#if CONVOLUTION
  const int2 line_x = divide(row, p->out_w);
  const int2 image_y = divide(line_x.s0, p->out_h);
  const int y = image_y.s1 * p->window.stride_h - p->window.pad_top;
  const int x = line_x.s1 * p->window.stride_w - p->window.pad_left;
  const int line = image_y.s0 * p->window.image_stride + y * p->window.line_stride;
  const Place place = {batch * p->size.a_batch + line + x * p->size.a_row,
                       exists ? y : FAR_OUTSIDE, x};
#else
  const Place place = {batch * p->size.a_batch + row * p->size.a_row, !exists, 0};
#endif
  return place;
}

INLINE Place column_place(const Problem* p, int k) {
#if CONVOLUTION
  const int2 tap_channel = divide(k, p->channels);
  const int2 tap = divide(tap_channel.s0, p->kernel_w);
  const int y = tap.s0 * p->window.dilation_h;
  const int x = tap.s1 * p->window.dilation_w;
  const int offset = y * p->window.line_stride + x * p->size.a_row + tap_channel.s1;
  const Place place = {offset, k < p->size.k ? y : FAR_OUTSIDE, x};
#else
  const Place place = {k, k < p->size.k ? 0 : FAR_OUTSIDE, 0};
#endif
  return place;
}

// False where the element is padding, which counts as zero and must not be read.
INLINE bool is_inside(const Problem* p, Place row, Place column) {
#if CONVOLUTION
  return ((uint)(row.y + column.y) < (uint)p->window.in_h) & ((uint)(row.x + column.x) < (uint)p->window.in_w);
#else
  return (row.y == 0) & (column.y == 0);
#endif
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

// The epilogue and store of up to four neighbouring outputs, one element at a time.
INLINE void finish_narrow(const Problem* p, int at, int count, float4 x, const Columns* c) {
  float residual[4] = {0, 0, 0, 0};
  UNROLL for (int i = 0; i < 4; ++i) {
    if (EPILOGUE_RESIDUAL && i < count) residual[i] = load_element(p->residual, at + i);
  }
  x = epilogue4(x, (float4)(residual[0], residual[1], residual[2], residual[3]), c);
  const float results[4] = {x.s0, x.s1, x.s2, x.s3};
  UNROLL for (int i = 0; i < 4; ++i) {
    if (i < count) store_element(p->out, at + i, results[i]);
  }
}
