// Moves up to eight elements of any type and stride between a link's tensors and registers.

// A bit for each of the lanes [first, end).
INLINE uint lanes_between(int first, int end) {
  return 0xff << clamp(first, 0, 8) & 0xff >> clamp(8 - end, 0, 8);
}

// Unwanted lanes are zero. `decode` waits for the values, so it comes after all loads.
INLINE uint8 load_lanes(global const uchar* from, int at, int step, uint wanted, int access) {
  if (access & kIsWide) {
    const bool is_f32 = access & kIsF32;
    return (uint8)(load_halves(from, at << is_f32, wanted),
                   load_halves(from, 2 * at + 8, wanted && is_f32));
  }
  uint bits[8];
  UNROLL for (int i = 0; i < 8; ++i) {
    bits[i] = 0;
    const int kind = wanted >> i & 1 ? access & kIsF32 : -1;
    asm volatile("{.reg .pred p, q; setp.eq.s32 p, %2, 0; setp.eq.s32 q, %2, 1; "
                 "@p ld.global.u16 %0, [%1]; @q ld.global.u32 %0, [%1];}"
                 : "+r"(bits[i])
                 : "l"((global const ushort*)from + ((at + i * step) << (access & kIsF32))),
                   "r"(kind));
  }
  return (uint8)(bits[0], bits[1], bits[2], bits[3], bits[4], bits[5], bits[6], bits[7]);
}

INLINE real decode(uint8 bits, int access) {
  if (access & kIsF32) return as_float8(bits);
  return widen(access & kIsWide ? bits.lo : bits.even | bits.odd << 16);
}

INLINE void store_lanes(global uchar* to, int at, int step, real x, uint wanted, int access) {
  if (access == kIsWide) {
    store_halves(to, at, x, wanted);
  } else if (access == (kIsWide | kIsF32)) {
    if (wanted) store_real_f32((global float*)to + at, x);
  } else {
    const real_lanes values = {x};
    UNROLL for (int i = 0; i < 8; ++i) {
      if (wanted >> i & 1) {
        if (access & kIsF32) store_f32(to, at + i * step, values.at[i]);
        else CAT(store_, operand_TYPE)(to, at + i * step, values.at[i]);
      }
    }
  }
}
