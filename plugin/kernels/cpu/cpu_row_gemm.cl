// The product of up to ROWS rows with a matrix, at the speed of memory. A work-item copies the rows,
// of up to HELD floats, and then streams `share` panels past them.

// Enough sums to hide the latency of an addition.
#define PARTIALS (ROWS * VECTORS >= 4 ? 1 : 2)
#define FOR_SUMS FOR_ROWS FOR_VECTORS UNROLL for (int c = 0; c < PARTIALS; ++c)
// Levels of 4 bits are summed as they are for so many k, and then scaled. Longer sums would lose
// digits when the zero point is taken out.
#define PIECE (RUN % 64 == 0 ? 64 : RUN % 32 == 0 ? 32 : 16)
// The hardware's prefetcher stops at the end of each page.
#define BYTES_AHEAD 2048

typedef struct {
  union {
    real vectors[HELD / WIDTH];
    float8 eights[HELD / 8];
    float at[HELD];
  };
  float totals[HELD / PIECE];
} Row;

INLINE void prefetch_ahead(global const uchar* panel, int k) {
  UNROLL for (int line = 0; line < 8 * ROW_BYTES; line += 64) {
    PREFETCH(panel + (long)k * ROW_BYTES + BYTES_AHEAD + line);
  }
}

#if BITS == 4
// A level is masked where it lies in its word, with no shift, so its factor makes up for its place.
INLINE void prepare_for_words(Row* row, int length) {
  for (int first = 0; first < length; first += PIECE) {
    float8 sum = 0.0f;
    for (int i = first / 8; i < min(first + PIECE, length) / 8; ++i) {
      sum += row->eights[i];
      row->eights[i] *= (float8)(1.0f, 0x1p-4f, 0x1p-8f, 0x1p-12f, 0x1p-16f, 0x1p-20f, 0x1p-24f, 1.0f);
    }
    const float4 four = sum.lo + sum.hi;
    row->totals[first / PIECE] = four.x + four.z + (four.y + four.w);
  }
}
#endif

INLINE void multiply(const Row* rows, global const uchar* w, global const uchar* table,
                     MatrixShape shape, int column, real results[ROWS][VECTORS]) {
  global const uchar* panel = panel_of(w, shape, column);
  real sums[ROWS][VECTORS][PARTIALS];
  FOR_SUMS sums[r][j][c] = 0.0f;
#if BITS == 4
  real totals[ROWS][VECTORS];
  FOR_ROWS FOR_VECTORS totals[r][j] = 0.0f;
  NO_UNROLL for (int first = 0; first < shape.packed_k; first += PIECE) {
    NO_UNROLL for (int k = first; k < min(first + PIECE, shape.packed_k); k += 8) {
      prefetch_ahead(panel, k);
      Words words[VECTORS];
      FOR_VECTORS words[j] = load_words(panel, k, j);
      UNROLL for (int i = 0; i < 8; ++i) FOR_VECTORS {
        const real levels = as_number(i == 7 ? words[j] >> 28 : words[j] & 15u << 4 * i);
        FOR_ROWS sums[r][j][i % PARTIALS] += rows[r].at[(long)k + i] * levels;
      }
    }
    FOR_VECTORS {
      const Coding coding = load_coding(table, shape, column + j * WIDTH, first);
      FOR_ROWS {
        real piece = rows[r].totals[first / PIECE] * coding.shift;
        UNROLL for (int c = 0; c < PARTIALS; ++c) piece += sums[r][j][c] * coding.scale;
        totals[r][j] += piece;
      }
    }
    FOR_SUMS sums[r][j][c] = 0.0f;
  }
  FOR_ROWS FOR_VECTORS results[r][j] = totals[r][j];
#else
  const int whole = shape.packed_k & ~7, run = RUN ? RUN : whole;
  Coding codings[VECTORS];
  NO_UNROLL for (int first = 0; first < whole; first += run) {
    FOR_VECTORS codings[j] = load_coding(table, shape, column + j * WIDTH, first);
    NO_UNROLL for (int k = first; k < first + run; k += 8) {
      prefetch_ahead(panel, k);
      UNROLL for (int i = 0; i < 8; ++i) FOR_VECTORS {
        const real weights = load_weights(panel, k, i, j, codings[j]);
        FOR_ROWS sums[r][j][i % PARTIALS] += rows[r].at[(long)k + i] * weights;
      }
    }
  }
  // Only floats are not padded.
  NO_UNROLL for (int k = whole; !ENTRY && k < shape.k; ++k) {
    FOR_ROWS FOR_VECTORS sums[r][j][0] += rows[r].at[k] * load_stored(panel, k, j);
  }
  FOR_ROWS FOR_VECTORS results[r][j] = PARTIALS == 1 ? sums[r][j][0] : sums[r][j][0] + sums[r][j][PARTIALS - 1];
#endif
}

kernel void cpu_row_gemm(MATRIX_PARAMETERS) {
  const int n = p.matrix.n, k = p.matrix.k;
  Row rows[ROWS];
  NO_UNROLL for (int r = 0; r < ROWS; ++r) {
    real* const row = rows[r].vectors;
    const long start = min(r, p.m - 1) * p.a_row;
    real sum = 0.0f;
    for (int i = 0; i < p.matrix.packed_k; i += WIDTH) {
      LOAD_UP_TO(row[i / WIDTH], a, start + i, k - i, 0.0f);
      sum += row[i / WIDTH];
    }
#if NORM
    const float mean = CENTRE ? sum_of_lanes(sum) / k : 0.0f;
    real squares = 0.0f;
    for (int i = 0; i < k; i += WIDTH) {
      const real centred = first_lanes(row[i / WIDTH] - mean, k - i, 0.0f);
      squares += centred * centred;
    }
    const float scale = 1.0f / sqrt(sum_of_lanes(squares) / k + p.epsilon);
    for (int i = 0; i < k; i += WIDTH) {
      row[i / WIDTH] = norm_epilogue((row[i / WIDTH] - mean) * scale, COLUMNS_OF(norm, i));
    }
#endif
#if BITS == 4
    prepare_for_words(rows + r, p.matrix.packed_k);
#endif
  }

  const int first = get_global_id(0) * p.share * PANEL, end = min(first + p.share * PANEL, n);
  for (int panel = first; panel < end; panel += PANEL) {
    real sums[1 + PARTNER][ROWS][VECTORS];
    NO_UNROLL for (int part = 0; part <= PARTNER; ++part) {
      multiply(rows, WEIGHTS_OF(part), TABLE_OF(part), p.matrix, panel, sums[part]);
    }
    NO_UNROLL for (int r = 0; r < p.m; ++r) {
      NO_UNROLL for (int j = 0, column = panel; j < VECTORS && column < n; ++j, column += WIDTH) {
        const int left = RAGGED ? n - column : WIDTH;
        const long at = r * p.out_row + column;
        real other = sums[PARTNER][r][j];
        if (EPILOGUE_RESIDUAL) LOAD_UP_TO(other, residual, at, left, 0.0f);
        const real result = RESULT_OF(sums[0][r][j], other, column);
        const real stored = WATCHED_UP_TO(result, left, ALARM);
        STORE_UP_TO(out, at, left, stored);
      }
    }
  }
}
