// The product of many rows with a matrix that is not f32. A work-item takes one panel and `share`
// rows, at most MOST_ROWS. It widens a stretch of the panel into the cache, once for all of them.

#define STRETCH 128

kernel void cpu_panel_gemm(MATRIX_PARAMETERS) {
  const int n = p.matrix.n, length = p.matrix.k;
  const int first_row = get_global_id(0) * p.share, count = min(p.share, p.m - first_row);
  const int first_column = get_global_id(1) * PANEL;
  global const uchar* panel = panel_of(BYTES(w), p.matrix, first_column);
  real wide[STRETCH][VECTORS], totals[MOST_ROWS][VECTORS];

  for (int first = 0; first < length; first += STRETCH) {
    const int stretch = min(STRETCH, length - first);
    NO_UNROLL for (int k = 0; k < stretch; k += 8) FOR_VECTORS {
      const Coding coding = load_coding(TABLE_BYTES, p.matrix, first_column + j * WIDTH, first + k);
      UNROLL for (int i = 0; i < 8; ++i) {
        if (ENTRY || k + i < stretch) wide[k + i][j] = load_weights(panel, first + k, i, j, coding);
      }
    }
    // The first tiles fetch the next stretch, which after the last is the next panel's first.
    global const uchar* ahead = panel + (long)(first + stretch) * ROW_BYTES;
    NO_UNROLL for (int tile = 0; tile < count; tile += ROWS) {
      const int step = tile * 64 < ROWS * ROW_BYTES ? min(ROW_BYTES, 64) : 0;
      global const float* rows[ROWS];
      FOR_ROWS rows[r] = POINTER(a) + (first_row + min(tile + r, count - 1)) * p.a_row + first;
      real sums[ROWS][VECTORS];
      FOR_ROWS FOR_VECTORS sums[r][j] = first ? totals[tile + r][j] : (real)0.0f;
      NO_UNROLL for (long k = 0; k < stretch; ++k, ahead += step) {
        PREFETCH(ahead);
        FOR_ROWS FOR_VECTORS sums[r][j] += rows[r][k] * wide[k][j];
      }
      FOR_ROWS FOR_VECTORS totals[tile + r][j] = sums[r][j];
    }
  }

  NO_UNROLL for (int r = 0; r < count; ++r) {
    NO_UNROLL for (int j = 0, column = first_column; j < VECTORS && column < n; ++j, column += WIDTH) {
      FINISH_REAL(out, (first_row + r) * p.out_row + column, column, RAGGED ? n - column : WIDTH,
                  totals[r][j]);
    }
  }
}
