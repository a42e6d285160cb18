// The product of few rows with a matrix, on tensor cores and at the speed of memory. The weights are
// the instruction's left operand, and up to eight rows its right one.
//
// The WARPS of a work-group form teams of SLICES, which take turns along k. A team multiplies TILES
// of 16 columns by BLOCKS of 8 rows, and each warp keeps DEPTH steps of weights on their way.
// With HELD_ROWS, the rows pass through local memory, and through their norm, while the first do.
//
// If MERGED, it is one of several products in a launch, whose rows another may still be computing.

#ifndef TILES
#define TILES 1
#define BLOCKS 1
#endif
#define ITEMS (WARPS * 32)
#define PARTS (TILES * (1 + PARTNER))
#define GROUP_COLUMNS (WARPS / SLICES * TILES * 16)
#define GROUP_ROWS (HELD_ROWS ? HELD_ROWS : BLOCKS * 8)
#define FOR_PARTS UNROLL for (int part = 0; part < PARTS; ++part)
#define FOR_BLOCKS UNROLL for (int block = 0; block < BLOCKS; ++block)

#if HELD_ROWS
// In chunks of eight elements. The padding keeps the rows in different banks.
#define PITCH (HELD_K / 8 + (BITS == 16 ? 4 : 1))
#define OWN_CHUNKS ((HELD_K / 8 + ITEMS - 1) / ITEMS)
#define FOR_HELD_ROWS UNROLL for (int r = 0; r < HELD_ROWS; ++r)
#define FOR_OWN_CHUNKS UNROLL for (int i = 0, chunk = get_local_id(0); i < OWN_CHUNKS; ++i, chunk += ITEMS)

#if TYPE_IS(a, f32)
typedef float8 Chunk;
INLINE float8 as_floats(Chunk chunk) { return chunk; }
INLINE Chunk load_chunk(global const uchar* from, long at) {
  global const float4* first = (global const float4*)from + at / 4;
  return (float8)(first[0], first[1]);
}
#else
typedef uint4 Chunk;
INLINE float8 as_floats(Chunk chunk) {
  return (float8)(FROM_PAIR(a, chunk.x), FROM_PAIR(a, chunk.y), FROM_PAIR(a, chunk.z), FROM_PAIR(a, chunk.w));
}
INLINE Chunk load_chunk(global const uchar* from, long at) { return ((global const uint4*)from)[at / 8]; }
#endif

INLINE float sum_of_eight(float8 x) {
  const float4 four = x.lo + x.hi;
  return four.x + four.z + (four.y + four.w);
}

// `scratch` has a float for each warp, and serves once.
INLINE float sum_over_group(float value, local float* scratch) {
  UNROLL for (int distance = 16; distance > 0; distance /= 2) value += exchange(value, distance);
  if (get_local_id(0) % 32 == 0) scratch[get_local_id(0) / 32] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  value = 0.0f;
  UNROLL for (int i = 0; i < WARPS; ++i) value += scratch[i];
  return value;
}
#endif

// Where one of a work-group's results goes.
typedef struct {
  int row, column;
  long at;
  bool exists;
} Target;

INLINE Target target_of(const MatrixRows* p, int first_row, int first_column, int index) {
  const int place = first_column + index % GROUP_COLUMNS;
  const int row = first_row + index / GROUP_COLUMNS, column = SHUFFLED ? interleaved(place) : place;
  const Target target = {row, column, row * p->out_row + column,
                         index < GROUP_ROWS * GROUP_COLUMNS && row < p->m && column < p->matrix.n};
  return target;
}

typedef struct {
#if BITS < 16
  SentPiece rings[WARPS][DEPTH][PARTS];
#endif
#if HELD_ROWS
  uint4 held[HELD_ROWS * PITCH];
  float scratch[2][HELD_ROWS][WARPS];
#endif
  float shares[WARPS][PARTS][GROUP_ROWS][16];
} Room;

#ifdef MERGED
INLINE void multiply_rows(local Room* room, Turn turn, MATRIX_PARAMETERS) {
  const uint group = turn.piece;
#else
kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void row_gemm_mma(MATRIX_PARAMETERS) {
  local Room room[1];
  const uint group = get_group_id(0);
#endif
  const int self = get_local_id(0), warp = same_in_warp(self / 32), g = self % 32 / 4, t = self % 4;
  const int slice = warp % SLICES, steps = p.matrix.packed_k / 64, length = p.matrix.k;
  // Work-groups that run together share their weights.
  const uint row_groups = HELD_ROWS ? 1 : (p.m + BLOCKS * 8 - 1) / (BLOCKS * 8);
  const int first_row = group % row_groups * BLOCKS * 8;
  const int first_column = group / row_groups * GROUP_COLUMNS;
  const int first_tile = first_column / 16 + warp / SLICES * TILES, last_tile = p.matrix.packed_n / 16 - 1;

#if HELD_ROWS
  Chunk own[HELD_ROWS][OWN_CHUNKS];
#define LOAD_OWN_CHUNKS                                                                                 \
  FOR_HELD_ROWS FOR_OWN_CHUNKS {                                                                        \
    own[r][i] = 0;                                                                                      \
    if (chunk * 8 < length) own[r][i] = load_chunk(BYTES(a), min(r, p.m - 1) * p.a_row + chunk * 8); \
  }
#ifndef MERGED
  // These loads go first, or they would wait behind the weights.
  LOAD_OWN_CHUNKS
#endif
#if NORM
  float8 vectors[3][OWN_CHUNKS];
  UNROLL for (int c = 0; c < 3; ++c) FOR_OWN_CHUNKS {
    global const float4* from = (global const float4*)(POINTER(norm) + c * norm_stride) + 2 * chunk;
    vectors[c][i] = 0.0f;
    if (c < norm_COLUMNS && chunk * 8 < length) vectors[c][i] = (float8)(from[0], from[1]);
  }
#endif
#endif

#if BITS < 16
  local SentPiece (*ring)[PARTS] = room->rings[warp];
#else
  SentPiece ring[DEPTH][PARTS];
#endif
#define SEND_STEP(slot, step)                                                                           \
  do {                                                                                                  \
    FOR_PARTS send_piece(&ring[slot][part], WEIGHTS_OF(part >= TILES), TABLE_OF(part >= TILES), p.matrix, \
                         min(first_tile + part % TILES, last_tile), step);                              \
    if (BITS < 16) commit_copies();                                                                     \
  } while (0)
  UNROLL_RING for (int slot = 0; slot < DEPTH; ++slot) SEND_STEP(slot, slot * SLICES + slice);
#ifdef MERGED
  await_inputs(turn);
  LOAD_OWN_CHUNKS
#endif

  const Target first_target = target_of(&p, first_row, first_column, self);
  const float first_residual = EPILOGUE_RESIDUAL && first_target.exists ? LOAD(residual, first_target.at) : 0.0f;

#if HELD_ROWS
  FOR_HELD_ROWS {
#if NORM
    float mean = 0.0f, squares = 0.0f;
#if CENTRE
    FOR_OWN_CHUNKS mean += sum_of_eight(as_floats(own[r][i]));
    mean = sum_over_group(mean, room->scratch[0][r]) / length;
#endif
    FOR_OWN_CHUNKS {
      const float8 centred = as_floats(own[r][i]) - mean;
      if (chunk * 8 < length) squares += sum_of_eight(centred * centred);
    }
    const float scale = rsqrt(sum_over_group(squares, room->scratch[1][r]) / length + p.epsilon);
#endif
    FOR_OWN_CHUNKS {
#if NORM
      const float8 x = (as_floats(own[r][i]) - mean) * scale;
#define NORMED(s) norm_epilogue(x.s, vectors[0][i].s, vectors[1][i].s, vectors[2][i].s)
      uint4 halves = (uint4)(pack_halves(NORMED(s0), NORMED(s1)), pack_halves(NORMED(s2), NORMED(s3)),
                             pack_halves(NORMED(s4), NORMED(s5)), pack_halves(NORMED(s6), NORMED(s7)));
      if (chunk * 8 >= length) halves = 0;
#else
      const uint4 halves = own[r][i];
#endif
      if (chunk < HELD_K / 8) room->held[r * PITCH + chunk] = halves;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif

  float sums[PARTS][BLOCKS][4];
  FOR_PARTS FOR_BLOCKS UNROLL for (int i = 0; i < 4; ++i) sums[part][block][i] = 0.0f;
  NO_UNROLL for (int first = slice; first < steps; first += DEPTH * SLICES) {
    UNROLL_RING for (int slot = 0; slot < DEPTH; ++slot) {
      const int step = first + slot * SLICES;
      if (BITS < 16 && step >= steps) break;
      uint4 x[BLOCKS][2];
      FOR_BLOCKS UNROLL for (int i = 0; i < 2; ++i) {
        const int chunk = step * 8 + CHUNK(t, i);
        x[block][i] = 0;
#if HELD_ROWS
        if (step < steps) x[block][i] = room->held[g % HELD_ROWS * PITCH + chunk];
#else
        const int row = first_row + block * 8 + g;
        if (row < p.m && chunk * 8 < length) x[block][i] = ((global const uint4*)(POINTER(a) + row * p.a_row))[chunk];
#endif
      }
      AWAIT_PIECES(DEPTH - 1);
      Piece pieces[PARTS];
      FOR_PARTS pieces[part] = take_piece(&ring[slot][part]);
      if (BITS < 16) SEND_STEP(slot, step + DEPTH * SLICES);
      FOR_PARTS {
        uint low[8], high[8];
        unpack(pieces + part, 0, p.matrix.zero, low);
        unpack(pieces + part, 1, p.matrix.zero, high);
        UNROLL for (int i = 0; i < 8; i += 2) FOR_BLOCKS {
          mma(sums[part][block], (uint4)(low[i], high[i], low[i + 1], high[i + 1]),
              i % 4 ? x[block][i / 4].hi : x[block][i / 4].lo);
        }
      }
      if (BITS == 16) SEND_STEP(slot, step + DEPTH * SLICES);  // into the registers that are now free
    }
  }

  FOR_PARTS FOR_BLOCKS UNROLL for (int i = 0; i < 4; ++i) {
    const int row = block * 8 + 2 * t + i % 2;
    if (row < GROUP_ROWS) room->shares[warp][part][row][PLACE(g, i / 2)] = sums[part][block][i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int index = self; index < GROUP_ROWS * GROUP_COLUMNS; index += ITEMS) {
    const Target target = target_of(&p, first_row, first_column, index);
    if (!target.exists) continue;
    const int tile = index % GROUP_COLUMNS / 16, row = index / GROUP_COLUMNS;
    float sum = 0.0f, other = 0.0f;
    UNROLL for (int i = 0; i < SLICES; ++i) {
      sum += room->shares[tile / TILES * SLICES + i][tile % TILES][row][index % 16];
      if (PARTNER) other += room->shares[tile / TILES * SLICES + i][PARTNER * TILES + tile % TILES][row][index % 16];
    }
    if (EPILOGUE_RESIDUAL) other = index == self ? first_residual : LOAD(residual, target.at);
    STORE(out, target.at, WATCHED(RESULT_OF(sum, other, target.column), ALARM));
  }
}
