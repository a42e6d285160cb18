// What the links of chain.cl share. A link is a layer on f16 tensors, cut into pieces. WORKERS
// work-items do one piece. They prepare what they can, and call await_inputs once, before they
// touch any tensor that is not constant.

#define WORKERS 256
#define CHAIN_ITEMS (WORKERS + 32)
#define CHAIN_MEMORY (218 << 10)  // for the present piece alone
#define BARRIER_BYTES 512         // after that, for the ring of chain_product.cl

// Barrier 0 is left to the links.
#define BETWEEN_PIECES 1
#define INPUTS_READY 2

// The host's LinkRecord, with its addresses resolved. The tensors are those of the layer's own
// launch, in the same order.
typedef struct {
  global uchar* tensors[5];
  uchar kind, epilogue, columns, has_residual;
  int columns_stride;
  int values[26];
} Link;

INLINE void await_inputs(void) {
  asm volatile("cp.async.wait_all;" ::: "memory");
  SYNC_ON(INPUTS_READY, CHAIN_ITEMS);
}

// Eight halves, or zeros. Another work-group of this launch may have written them, so the load
// must not be a read-only one. A predicate instead of a branch keeps several loads in flight.
INLINE uint4 load_halves(global const uchar* from, int at, bool wanted) {
  uint a = 0, b = 0, c = 0, d = 0;
  asm volatile("{.reg .pred p; setp.ne.s32 p, %5, 0; @p ld.global.v4.b32 {%0,%1,%2,%3}, [%4];}"
               : "+r"(a), "+r"(b), "+r"(c), "+r"(d)
               : "l"((global const ushort*)from + at), "r"((int)wanted));
  return (uint4)(a, b, c, d);
}

INLINE real widen(uint4 halves) {
  return (real)(from_f16_pair(halves.s0), from_f16_pair(halves.s1), from_f16_pair(halves.s2),
                from_f16_pair(halves.s3));
}

INLINE void store_halves(global uchar* to, int at, real x, bool wanted) {
  asm volatile("{.reg .pred p; setp.ne.s32 p, %0, 0; @p st.global.v4.b32 [%1], {%2,%3,%4,%5};}"
               :
               : "r"((int)wanted), "l"((global ushort*)to + at), "r"(pack_halves(x.s0, x.s1)),
                 "r"(pack_halves(x.s2, x.s3)), "r"(pack_halves(x.s4, x.s5)),
                 "r"(pack_halves(x.s6, x.s7)));
}

// Starts to copy entries [first, first + count) of each column vector to the start of `memory`.
INLINE void stage_columns(local const Link* link, global const uchar* table, int first, int count,
                          local uchar* memory) {
  NO_UNROLL for (int which = 0; which < link->columns; ++which) {
    global const float* from = (global const float*)table + which * link->columns_stride + first;
    NO_UNROLL for (int i = get_local_id(0) * 4; i < count; i += WORKERS * 4) {
      copy_async(LOCAL_ADDRESS(memory) + 4 * (which * count + i), from + i, true);
    }
  }
}

// Defines a function that applies one of a kind's epilogues, which the host gives as the cases of
// a switch. `column` counts from the first of the `count` that were staged.
#define DEFINE_EPILOGUES(name, cases)                                                      \
  INLINE real name(int which, real x, uint4 residual_halves, local const uchar* memory,    \
                   int column, int count) {                                                \
    local const float* staged = (local const float*)memory + column;                       \
    switch (which) { cases }                                                               \
    return x;                                                                              \
  }
#define STAGED_COLUMN(which) (*(local const real*)(staged + (which) * count))
#define EPILOGUE_OPERANDS                                                                  \
  const real residual = widen(residual_halves), c0 = STAGED_COLUMN(0), c1 = STAGED_COLUMN(1), \
             c2 = STAGED_COLUMN(2);

// The values of a link whose tensors are (a, w, out, columns, residual), and which moves a window
// over `a`. A plain product is a convolution of one line of pixels.
typedef struct {
  Extents size;
  Window window;
  int extent;  // of a piece
} Windowed;

INLINE Problem problem_of(local const Link* link) {
  const Windowed given = *(local const Windowed*)link->values;
  const Problem p = {link->tensors[0], link->tensors[1], link->tensors[4], link->tensors[2],
                     (global const float*)link->tensors[3], link->columns_stride,
                     given.size, given.window,
                     divisor(given.window.channels), divisor(given.window.out_h),
                     divisor(given.window.out_w), divisor(given.window.kernel_w)};
  return p;
}

INLINE int extent_of(local const Link* link) {
  return ((local const Windowed*)link->values)->extent;
}
