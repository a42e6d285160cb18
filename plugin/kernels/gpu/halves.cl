// Moves eight 16-bit elements between memory and registers, on NVIDIA's GPUs. Another work-group of
// the launch may have written them, so no load is a read-only one. Predicates instead of branches
// keep several loads in flight.

// Eight halves, or zeros.
INLINE uint4 load_halves(global const uchar* from, int at, bool wanted) {
  uint a = 0, b = 0, c = 0, d = 0;
  asm volatile("{.reg .pred p; setp.ne.s32 p, %5, 0; @p ld.global.v4.b32 {%0,%1,%2,%3}, [%4];}"
               : "+r"(a), "+r"(b), "+r"(c), "+r"(d)
               : "l"((global const ushort*)from + at), "r"((int)wanted));
  return (uint4)(a, b, c, d);
}

INLINE real widen(uint4 halves) {
  return (real)(FROM_PAIR(operand, halves.s0), FROM_PAIR(operand, halves.s1),
                FROM_PAIR(operand, halves.s2), FROM_PAIR(operand, halves.s3));
}

INLINE uint4 narrow(real x) {
  return (uint4)(pack_halves(x.s0, x.s1), pack_halves(x.s2, x.s3), pack_halves(x.s4, x.s5),
                 pack_halves(x.s6, x.s7));
}

INLINE void store_halves(global uchar* to, int at, real x, bool wanted) {
  const uint4 halves = narrow(x);
  asm volatile("{.reg .pred p; setp.ne.s32 p, %0, 0; @p st.global.v4.b32 [%1], {%2,%3,%4,%5};}"
               :
               : "r"((int)wanted), "l"((global ushort*)to + at), "r"(halves.s0), "r"(halves.s1),
                 "r"(halves.s2), "r"(halves.s3));
}
