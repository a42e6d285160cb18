// The steps of attention on tensor cores that are not products. The file before this one gives the
// PLACE of a chunk in a tile.

#ifdef WORKERS
#define ATTENDING WORKERS
#else
#define ATTENDING (TILE_QUERIES * 2)  // work-items
#endif

// Rows from `available` on, and columns past the head, become zeros.
INLINE void copy_tile(uint to, global const uchar* from, int stride, int rows, int available) {
  UNROLL for (int first = 0; first < rows * CHUNKS; first += ATTENDING) {
    const uint at = first + get_local_id(0);
    const uint row = at / CHUNKS, chunk = at % CHUNKS;
    if (first + ATTENDING <= rows * CHUNKS || row < rows) {
      copy_async(to + PLACE(row, chunk, rows), (global const ushort*)from + (int)row * stride + chunk * 8,
                 (int)row < available && chunk * 8 < HEAD_SIZE);
    }
  }
}

// Turns the scores of one of a lane's two rows into weights, and rescales what it has so far.
INLINE void soften_row(int row, float* scores, float* sums, float* peak, float* total,
                       float factor) {
  float highest = *peak;
  UNROLL for (int i = 2 * row; i < KEY_BLOCKS * 8; i += 4) {
    highest = fmax(highest, fmax(scores[i], scores[i + 1]));
  }
  highest = fmax(highest, exchange(highest, 1));
  highest = fmax(highest, exchange(highest, 2));
  const float shrink = fast_exp2((*peak - highest) * factor);
  *peak = highest;
  *total *= shrink;
  UNROLL for (int i = 0; i < KEY_BLOCKS * 4; ++i) {
    float* score = scores + i / 2 * 4 + 2 * row + i % 2;
    *score = fast_exp2((*score - highest) * factor);
    *total += *score;
  }
  UNROLL for (int i = 0; i < DEPTH * 4; ++i) sums[i / 2 * 4 + 2 * row + i % 2] *= shrink;
}

INLINE void pack_weights(const float* scores, uint4 weights[KEY_BLOCKS]) {
  UNROLL for (int j = 0; j < KEY_BLOCKS; ++j) {
    const float* w = scores + 8 * j;
    weights[j] = (uint4)(pack_halves(w[0], w[1]), pack_halves(w[2], w[3]),
                         pack_halves(w[4], w[5]), pack_halves(w[6], w[7]));
  }
}
