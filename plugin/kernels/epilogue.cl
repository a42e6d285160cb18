// The elementwise work fused after a heavy kernel. The host defines EPILOGUE_CODE, how many column
// vectors it reads (EPILOGUE_COLUMNS, up to 3) and whether it reads a residual (EPILOGUE_RESIDUAL).
// The residual is laid out like the output and may be the output: read each element before writing.

#define EPILOGUE_PARAMETERS BUFFER(columns), int columns_stride, BUFFER(residual)

// Column vector `which`, in f32.
#define COLUMN_VECTOR(which) (POINTER(columns) + (which) * columns_stride)

INLINE real epilogue(real x, real residual, real c0, real c1, real c2) { EPILOGUE_CODE }

// Loads the operands, applies the epilogue and stores, for the `real` at element `i` and column
// `column` of buffer `out`, whose row ends `left` elements on.
#define FINISH_REAL(out, i, column, left, value)                                         \
  do {                                                                                   \
    real residual_ = 0.0f;                                                               \
    if (EPILOGUE_RESIDUAL) LOAD_UP_TO(residual_, residual, i, left, 0.0f);               \
    const real result_ = epilogue(value, residual_, COLUMN_REAL(0, column),              \
                                  COLUMN_REAL(1, column), COLUMN_REAL(2, column));       \
    const real stored_ = WATCHED_UP_TO(result_, left, ALARM);                            \
    STORE_UP_TO(out, i, left, stored_);                                                  \
  } while (0)
#define COLUMN_REAL(which, column) \
  (which < EPILOGUE_COLUMNS ? LOAD_REAL(columns, which * columns_stride + (column)) : (real)0.0f)
