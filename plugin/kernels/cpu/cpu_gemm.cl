// Matrix product and implicit-GEMM convolution for CPUs. A work-item keeps a tile of ROWS rows by
// VECTORS vectors in registers, and takes it across `item_panels` panels of weights, each packed as
// [k][VECTORS * WIDTH].
//
// The sum over k goes in taps: runs of `run` contiguous inputs. A plain product has one. Where a
// convolution's tap falls in the padding, its row reads `zeros` instead.

#define PANEL (VECTORS * WIDTH)
#define FOR_ROWS UNROLL for (int r = 0; r < ROWS; ++r)
#define FOR_VECTORS UNROLL for (int j = 0; j < VECTORS; ++j)

// A prefetch never faults, wherever it points.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(at) __builtin_prefetch((const void *)(size_t)(at), 0, 2)
#else
#define PREFETCH(at)
#endif

typedef struct {
  int height, width, out_height, out_width, taps_y, taps_x, stride_y, stride_x, dilation_y,
      dilation_x, pad_y, pad_x;
} Geometry;

// `a_strides` is (batch, row or pixel), `out_strides` (batch, row).
kernel void cpu_gemm(BUFFER(a), long2 a_strides, BUFFER(w), long w_batch_stride, BUFFER(out),
                     long2 out_strides, BUFFER(zeros), Geometry g, int m, int n, int run,
                     int item_panels, int column_batch_stride, EPILOGUE_PARAMETERS) {
  const int first_row = get_global_id(0) * ROWS;
  const int batch = get_global_id(2);
  global const float *const a = POINTER(a) + batch * a_strides.s0;

#if CONVOLUTION
  const int taps = g.taps_y * g.taps_x;
  int tops[ROWS], lefts[ROWS];
  long corners[ROWS];
  int x = first_row % g.out_width, y = first_row / g.out_width % g.out_height;
  int image = first_row / g.out_width / g.out_height;
  NO_UNROLL for (int r = 0; r < ROWS; ++r) {
    tops[r] = y * g.stride_y - g.pad_y;
    lefts[r] = x * g.stride_x - g.pad_x;
    corners[r] = ((long)image * g.height + tops[r]) * g.width + lefts[r];
    if (first_row + r + 1 < m && ++x == g.out_width) {
      x = 0;
      if (++y == g.out_height) y = 0, ++image;
    }
  }
#else
  const int taps = 1;
#endif

  const long panel_size = (long)taps * run * PANEL;
  const int first_panel = get_global_id(1) * item_panels;
  const int end_panel = min(first_panel + item_panels, (n + PANEL - 1) / PANEL);
  for (int panel = first_panel; panel < end_panel; ++panel) {
    long w_at = batch * w_batch_stride + panel * panel_size;
    // Weights come from main memory. The first tiles each fetch a part of the next item's panel.
    global const STORED(w) *ahead = POINTER(w) + w_at + item_panels * panel_size +
                                    min((int)get_global_id(0), VECTORS - 1) * (panel_size / VECTORS);
    real sums[ROWS][VECTORS];
    FOR_ROWS FOR_VECTORS sums[r][j] = 0.0f;

    global const float *rows[ROWS];
#if CONVOLUTION
    for (int dy = 0; dy < g.taps_y * g.dilation_y; dy += g.dilation_y)
      for (int dx = 0; dx < g.taps_x * g.dilation_x; dx += g.dilation_x) {
        FOR_ROWS {
          const bool inside = (uint)(tops[r] + dy) < g.height & (uint)(lefts[r] + dx) < g.width;
          rows[r] = inside ? a + (corners[r] + dy * g.width + dx) * a_strides.s1 : POINTER(zeros);
        }
#else
      {
        FOR_ROWS rows[r] = a + min(first_row + r, m - 1) * a_strides.s1;
#endif
        NO_UNROLL for (long k = 0; k < run; ++k, w_at += PANEL, ahead += WIDTH) {
          PREFETCH(ahead);
          real weights[VECTORS];
          FOR_VECTORS weights[j] = LOAD_REAL(w, w_at + j * WIDTH);
          FOR_ROWS FOR_VECTORS sums[r][j] += rows[r][k] * weights[j];
        }
      }

    // Looping over a copy keeps the epilogue's code, and so the build, short.
    real results[ROWS][VECTORS];
    FOR_ROWS FOR_VECTORS results[r][j] = sums[r][j];
    const int first_column = panel * PANEL;
    const int column_base = batch * column_batch_stride + first_column;
    NO_UNROLL for (int r = 0; r < min(ROWS, m - first_row); ++r) {
      const long at = batch * out_strides.s0 + (first_row + r) * out_strides.s1 + first_column;
      FOR_VECTORS {
        const int left = n - first_column - j * WIDTH;
        if (left <= 0) break;
        FINISH_REAL(out, at + j * WIDTH, column_base + j * WIDTH, RAGGED ? left : WIDTH, results[r][j]);
      }
    }
  }
}
