// Takes a matrix from global memory into the registers of mma instructions, a Piece of 16 columns
// by 64 k at a time. A sum does not mind the order of k, so lane 4g + t simply holds sixteen
// k of two columns, as eight pairs of each. They are the 16-byte CHUNKs 0 and 1 of a row of halves.
//
// Floats are SHUFFLED. Levels are packed by 16 and 16, and their entries are whole.

// Nibble i of `which` names byte i of the result, among the eight of `low` and `high`.
INLINE uint pick_bytes(uint low, uint high, uint which) {
  uint result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(which));
  return result;
}

INLINE uint fma_pairs(uint a, uint b, uint c) {
  uint result;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

INLINE uint multiply_pairs(uint a, uint b) {
  uint result;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

#define LOADS_A_PIECE (BITS / 4)
#define CHUNK(t, which) (BITS == 16 ? (t) + 4 * (which) : 2 * (t) + (which))
// The place among a piece's columns of a lane's first or second.
#define PLACE(g, which) (BITS == 4 ? 2 * (g) + (which) : (g) + 8 * (which))

// An entry of the table, as it is stored.
#if !ENTRY || (ENTRY == 1 && TYPE_IS(table, f16))
typedef ushort Entry;
#elif ENTRY == 2 && TYPE_IS(table, f32)
typedef uint2 Entry;
#else
typedef uint Entry;
#endif

typedef struct {
  uint4 words[LOADS_A_PIECE];
  Entry entries[2];
} Piece;

// A ring of pieces on their way is indexed by a loop. For floats that is unrolled, and the ring is in
// registers, which take them sooner. Levels have too much code for that, so they wait in local memory.
#if BITS == 16
#define UNROLL_RING UNROLL
#define AWAIT_PIECES(later_steps)
typedef Piece SentPiece;

// Leaves the first cache to the rows.
INLINE uint4 load_once(global const uint4* from) {
  uint a, b, c, d;
  asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "l"(from));
  return (uint4)(a, b, c, d);
}

// Past the last step it gives zeros.
INLINE void send_piece(SentPiece* to, global const uchar* w, global const uchar* table, MatrixShape shape, int tile,
                       int step) {
  const int g = get_local_id(0) % 32 / 4, t = get_local_id(0) % 4;
  UNROLL for (int i = 0; i < 4; ++i) to->words[i] = 0;
  if (step * 64 >= shape.packed_k) return;
  global const uint4* row = (global const uint4*)w + ((long)step * shape.packed_n + tile * 16 + g) * 8;
  UNROLL for (int i = 0; i < 4; ++i) to->words[i] = load_once(row + i / 2 * 64 + (CHUNK(t, i % 2) ^ g));
}

INLINE Piece take_piece(const SentPiece* from) { return *from; }
#else
#define UNROLL_RING _Pragma("unroll 2")
#define AWAIT_PIECES(later_steps) WAIT_FOR_COPIES(later_steps); sync_warp()
typedef struct {
  uint4 words[LOADS_A_PIECE * 32];
  Entry entries[4][16];
} SentPiece;

// Of a word in a SentPiece. Each line of eight is shuffled, so that its readers use all the banks.
INLINE int sent_place(int line, int word) { return line * 8 + (word ^ (line * (8 / BITS) & 6)); }

INLINE void send_piece(local SentPiece* to, global const uchar* w, global const uchar* table, MatrixShape shape,
                       int tile, int step) {
  if (step * 64 >= shape.packed_k) return;
  const int lane = get_local_id(0) % 32, g = lane / 4, t = lane % 4;
  global const uint4* first = (global const uint4*)w + ((long)tile * (shape.packed_k / 64) + step) * 32 * LOADS_A_PIECE;
  UNROLL for (int i = 0; i < LOADS_A_PIECE; ++i) {
    copy_async(LOCAL_ADDRESS(&to->words[sent_place(4 * i + lane / 8, lane % 8)]), first + 32 * i + lane, true);
  }
  const long line = (long)tile * shape.runs + run_of(step * 64 + t * 16, shape.runs);
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(LOCAL_ADDRESS(&to->entries[t][2 * g])),
               "l"((global const Entry*)table + line * 16 + 2 * g), "n"(2 * sizeof(Entry))
               : "memory");
}

// Its place may take the next piece at once.
INLINE Piece take_piece(local const SentPiece* from) {
  const int g = get_local_id(0) % 32 / 4, t = get_local_id(0) % 4;
  Piece piece;
  UNROLL for (int i = 0; i < LOADS_A_PIECE; ++i) piece.words[i] = from->words[sent_place(t * LOADS_A_PIECE + i, g)];
  UNROLL for (int i = 0; i < 2; ++i) piece.entries[i] = from->entries[t][PLACE(g, i)];
  sync_warp();
  return piece;
}
#endif

INLINE uint word_of(uint4 words, int i) {
  return i == 0 ? words.x : i == 1 ? words.y : i == 2 ? words.z : words.w;
}

// The eight pairs of the lane's first or second column, in operand_TYPE.
INLINE void unpack(const Piece* piece, int which, float zero, uint* pairs) {
#if BITS == 16
  UNROLL for (int i = 0; i < 4; ++i) {
    pairs[i] = word_of(piece->words[2 * which], i);
    pairs[4 + i] = word_of(piece->words[2 * which + 1], i);
  }
#else
#define WORD(pair)                                                              \
  (SIGN_BITS ^ (BITS == 4 ? word_of(piece->words[0], 2 * which + (pair) / 4) \
                          : word_of(piece->words[which * (LOADS_A_PIECE - 1)], (pair) / 2)))
  const Entry entry = piece->entries[which];
  // A scale in f32 is rounded first only for 4 bits, where the weights are not much larger than it.
#if TYPE_IS(operand, f16) && (TYPE_IS(table, f16) || (ENTRY == 1 && BITS == 4))
#if TYPE_IS(table, f16)
  const uint scales = pick_bytes(entry, 0, 0x1010);
#else
  const uint scales = pack_halves(as_float(entry), as_float(entry));
#endif
  // Under an exponent of 10, the low bits of a half count 1024 + level. The high nibble of a byte
  // counts sixteen times as much, which a factor undoes. Taking out the zero point is then exact.
  const uint zeros = ENTRY == 2 ? pick_bytes(entry, 0, 0x3232) : pack_halves(zero, zero);
  const uint bases = pack_halves(-1024.0f - SIGN_OFFSET, (BITS == 4 ? -64.0f : -1024.0f) - SIGN_OFFSET);
  const uint offsets = fma_pairs(zeros, 0xbc00bc00u, bases);
  UNROLL for (int i = 0; i < 8; ++i) {
#if BITS == 4
    const uint counted = (pick_bytes(WORD(i), 0, i % 4 * 0x1111) & 0x00f0000fu) | 0x64006400u;
#else
    const uint counted = pick_bytes(WORD(i), 0x64646464u, i % 2 ? 0x4342 : 0x4140);
#endif
    pairs[i] = multiply_pairs(fma_pairs(counted, BITS == 4 ? 0x2c003c00u : 0x3c003c00u, offsets), scales);
  }
#else
#if TYPE_IS(table, f16)
  const float2 numbers = from_f16_pair(entry);
#elif ENTRY == 2
  const float2 numbers = as_float2(entry);
#else
  const float2 numbers = as_float(entry);
#endif
  // The same with floats: a level under an exponent of BITS counts 2^BITS + level.
  const float scale = numbers.x;
  const float shift = SHIFT_OF(scale, numbers.y, zero) - ((1 << BITS) + SIGN_OFFSET) * scale;
  UNROLL for (int i = 0; i < 8; ++i) {
    float weights[2];
    UNROLL for (int j = 0; j < 2; ++j) {
      const int by = 23 - BITS - (2 * i + j) * BITS % 32;
      const uint moved = by >= 0 ? WORD(i) << by : WORD(i) >> -by;
      const uint counted = (moved & ((1u << BITS) - 1) << (23 - BITS)) | (127u + BITS) << 23;
      weights[j] = fma(as_float(counted), scale, shift);
    }
    pairs[i] = pack_halves(weights[0], weights[1]);
  }
#endif
#endif
}
