// Matrix product and implicit-GEMM convolution for CPUs. A work-item keeps a tile of ROWS rows by
// VECTORS vectors in registers, and takes it across `item_panels` panels of weights, each packed as
// [k][VECTORS * WIDTH].
//
// The sum over k goes in taps: runs of `run` contiguous inputs. A plain product has one. Where a
// convolution's tap falls in the padding, its row reads `zeros` instead. COMPRESSED weights are
// a convolution's integers, and each panel has its `scales`, then its shifts.

#if TYPE_IS(w, i4) || TYPE_IS(w, u4)
#define WEIGHT_BYTES(count) ((count) / 2)
// Each lane shifts its nibble to the top and back, which also extends the sign.
INLINE real load_nibbles(global const uchar *bytes) {
#if WIDTH == 16
  const uint2 words = *(global const uint2 *)bytes;
  const uint16 top = words.xxxxxxxxyyyyyyyy << (uint16)(28, 24, 20, 16, 12, 8, 4, 0,
                                                        28, 24, 20, 16, 12, 8, 4, 0);
#elif WIDTH == 8
  const uint8 top = (uint8)(*(global const uint *)bytes) << (uint8)(28, 24, 20, 16, 12, 8, 4, 0);
#else
  const uint4 top = (uint4)(*(global const ushort *)bytes) << (uint4)(28, 24, 20, 16);
#endif
  return VECTOR(convert_float)(TYPE_IS(w, i4) ? VECTOR(as_int)(top) >> 28 : VECTOR(as_int)(top >> 28));
}
#define LOAD_WEIGHTS(i) load_nibbles(BYTES(w) + ((i) >> 1))
#else
#define WEIGHT_BYTES(count) ((count) * sizeof(STORED(w)))
#define LOAD_WEIGHTS(i) LOAD_REAL(w, i)
#endif

kernel void cpu_gemm(BUFFER(a), BUFFER(w), BUFFER(out), BUFFER(zeros), BUFFER(scales), Product p,
                     EPILOGUE_PARAMETERS ALARM_PARAMETER) {
  const Geometry g = p.geometry;
  const int m = p.m, n = p.n, run = p.run, item_panels = p.item_panels;
  const int first_row = get_global_id(0) * ROWS;
  const int batch = get_global_id(2);
  global const float *const a = POINTER(a) + batch * p.a_batch;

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
    long w_at = batch * p.w_batch + panel * panel_size;
    // Weights come from main memory. The first tiles each fetch a part of the next item's panel.
    const long part = min((int)get_global_id(0), VECTORS - 1) * (panel_size / VECTORS);
    global const uchar *ahead = BYTES(w) + WEIGHT_BYTES(w_at + item_panels * panel_size + part);
    real sums[ROWS][VECTORS];
    FOR_ROWS FOR_VECTORS sums[r][j] = 0.0f;

    global const float *rows[ROWS];
#if CONVOLUTION
    for (int dy = 0; dy < g.taps_y * g.dilation_y; dy += g.dilation_y)
      for (int dx = 0; dx < g.taps_x * g.dilation_x; dx += g.dilation_x) {
        FOR_ROWS {
          const bool inside = (uint)(tops[r] + dy) < g.height & (uint)(lefts[r] + dx) < g.width;
          rows[r] = inside ? a + (corners[r] + dy * g.width + dx) * p.a_row : POINTER(zeros);
        }
#else
      {
        FOR_ROWS rows[r] = a + min(first_row + r, m - 1) * p.a_row;
#endif
        const long table = (long)panel * 2 * PANEL;
        NO_UNROLL for (long k = 0; k < run; ++k, w_at += PANEL, ahead += WEIGHT_BYTES(WIDTH)) {
          PREFETCH(ahead);
          real weights[VECTORS];
          FOR_VECTORS weights[j] = LOAD_WEIGHTS(w_at + j * WIDTH);
#if COMPRESSED
          FOR_VECTORS weights[j] = weights[j] * LOAD_REAL(scales, table + j * WIDTH) +
                                   LOAD_REAL(scales, table + PANEL + j * WIDTH);
#endif
          FOR_ROWS FOR_VECTORS sums[r][j] += rows[r][k] * weights[j];
        }
      }

    // Looping over a copy keeps the epilogue's code, and so the build, short.
    real results[ROWS][VECTORS];
    FOR_ROWS FOR_VECTORS results[r][j] = sums[r][j];
    const int first_column = panel * PANEL;
    const int column_base = batch * p.column_batch + first_column;
    NO_UNROLL for (int r = 0; r < min(ROWS, m - first_row); ++r) {
      const long at = batch * p.out_batch + (first_row + r) * p.out_row + first_column;
      FOR_VECTORS {
        const int left = n - first_column - j * WIDTH;
        if (left <= 0) break;
        FINISH_REAL(out, at + j * WIDTH, column_base + j * WIDTH, RAGGED ? left : WIDTH, results[r][j]);
      }
    }
  }
}
