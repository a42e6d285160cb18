// What the GPU kernels for gemm_problem.cl share: their arguments and column vectors.

// A StepMerger finds the buffers in this order.
#define GEMM_OPERANDS                                                                     \
  BUFFER(a), BUFFER(w), BUFFER(out), EPILOGUE_PARAMETERS, Extents extents, Window window, \
  Extras extras, BUFFER(moments), BUFFER(out_moments)
#define GEMM_PARAMETERS GEMM_OPERANDS ALARM_PARAMETER

#define GEMM_PROBLEM                                                                           \
  {BYTES(a), BYTES(w), BYTES(residual), BYTES(out), POINTER(columns), columns_stride,          \
   extents, window, divisor(window.channels), divisor(window.out_h),                           \
   divisor(window.out_w), divisor(window.kernel_w), ALARM, extras,                             \
   divisor(extras.volume.out_d), divisor(extras.volume.kernel_h), divisor(extras.line_rows),   \
   divisor(extras.run), (global const float*)BYTES(moments), (global float*)BYTES(out_moments)}

// Of the rows that a folded norm is of.
#define NORMED_LENGTH(p) (NORMS_ROWS ? (p)->size.k : (p)->size.n)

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

// `norm` is the row's scale and shift, if a norm is folded in.
INLINE float4 epilogue4(float4 x, float4 residual, const Columns* c, float2 norm) {
  if (NORMS_ROWS) x *= norm.s0;
  if (NORMS_RESIDUAL) residual = residual * norm.s0 + norm.s1;
#define LANE(s) epilogue(x.s, residual.s, c->values[0].s, c->values[1].s, c->values[2].s)
  return (float4)(LANE(s0), LANE(s1), LANE(s2), LANE(s3));
#undef LANE
}

INLINE float4 watched4(float4 x, Alarm alarm) {
  return (float4)(WATCHED(x.s0, alarm), WATCHED(x.s1, alarm), WATCHED(x.s2, alarm),
                  WATCHED(x.s3, alarm));
}

// The epilogue and store of four neighbouring outputs, one element at a time.
INLINE void finish_narrow(const Problem* p, int batch, int row, int column, float4 x,
                          const Columns* c, float2 norm) {
  const int count = has_row(p, row) ? p->size.n - column : 0;
  float residual[4] = {0, 0, 0, 0};
  UNROLL for (int i = 0; i < 4; ++i) {
    if (EPILOGUE_RESIDUAL && i < count) {
      residual[i] = load_element(p->residual, output_at(p, batch, row, column + i));
    }
  }
  x = epilogue4(x, (float4)(residual[0], residual[1], residual[2], residual[3]), c, norm);
  const float results[4] = {x.s0, x.s1, x.s2, x.s3};
  UNROLL for (int i = 0; i < 4; ++i) {
    if (i < count) {
      store_element(p->out, output_at(p, batch, row, column + i), WATCHED(results[i], p->alarm));
    }
  }
}
