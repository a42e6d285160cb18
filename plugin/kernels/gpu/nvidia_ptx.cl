// PTX of compute capability 8.0 and later. Local memory is addressed by 32-bit byte positions.

#define LOCAL_ADDRESS(array) ((uint)(ulong)(array))

// A half is an element of operand_TYPE.
#if TYPE_IS(operand, bf16)
#define HALF "bf16"
#else
#define HALF "f16"
#endif

// Starts a copy of 16 bytes, or of zeros where `valid` is false; `from` is then not read.
INLINE void copy_async(uint to, global const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                   "r"(valid ? 16 : 0)
                   : "memory");
}

// Brings 32 bytes into the first cache, by copying four of them to `sink`. A prefetch instruction
// would ask the second cache each time, which is slow when all work-groups want the same line.
INLINE void warm_cache(global const float* from, uint sink) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(sink), "l"(from));
}

INLINE void commit_copies(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most `pending` of this work-item's committed groups are unfinished.
#define WAIT_FOR_COPIES(pending) \
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")

// Four 8 x 8 matrices of halves; lanes 8i to 8i + 7 give the addresses of the rows of matrix i.
#define DEFINE_LOAD_MATRICES(name, modifier)                                                   \
  INLINE uint4 name(uint from) {                                                               \
    uint a, b, c, d;                                                                           \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                      \
                     : "r"(from)                                                               \
                     : "memory");                                                              \
    return (uint4)(a, b, c, d);                                                                \
  }
DEFINE_LOAD_MATRICES(load_matrices, "")
DEFINE_LOAD_MATRICES(load_matrices_transposed, ".trans")

// c[16 x 8] += a[16 x 16] * b[16 x 8]. Lane l holds columns 2(l % 4) and the next, of row l / 4
// in c[0] and c[1], and of row l / 4 + 8 in c[2] and c[3].
INLINE void mma(float* c, uint4 a, uint2 b) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF ".f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1));
}

// The same with a sum of 8.
INLINE void short_mma(float* c, uint2 a, uint b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." HALF "." HALF ".f32 "
               "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a.s0), "r"(a.s1), "r"(b));
}

INLINE uint pack_halves(float low, float high) {
#ifdef REPLAY
  return to_f16_pair((float2)(low, high));
#else
  uint packed;
  asm("cvt.rn." HALF "x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
  return packed;
#endif
}

// The cheap form of WATCHED, for halves that are packed already. `*seen` starts as zero, and gains
// zero times each of them, which is NaN unless they are finite.
INLINE void watch_halves(uint* seen, uint4 halves, bool wanted) {
#if CHECKED && !defined(REPLAY)
  asm("{.reg .pred p; .reg .b32 z; setp.ne.s32 p, %5, 0; mov.b32 z, 0; "
      "@p fma.rn.f16x2 %0, %1, z, %0; @p fma.rn.f16x2 %0, %2, z, %0; "
      "@p fma.rn.f16x2 %0, %3, z, %0; @p fma.rn.f16x2 %0, %4, z, %0;}"
      : "+r"(*seen)
      : "r"(halves.s0), "r"(halves.s1), "r"(halves.s2), "r"(halves.s3), "r"((int)wanted));
#endif
}

// The value held by the lane whose number is this one's XOR `distance`.
INLINE uint exchange_bits(uint value, int distance) {
  uint other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(value), "r"(distance));
  return other;
}

INLINE float exchange(float value, int distance) {
  return as_float(exchange_bits(as_uint(value), distance));
}

INLINE uint from_lane(uint value, int lane) {
  asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(lane));
  return value;
}

// Tells the compiler that a value is the same in a whole warp.
INLINE int same_in_warp(int value) {
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
  return value;
}

INLINE float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// Waits until `count` work-items have reached barrier `id`. OpenCL's own is 0.
#define SYNC_ON(id, count) asm volatile("bar.sync %0, %1;" ::"n"(id), "n"(count) : "memory")
#define ARRIVE_AT(id, count) asm volatile("bar.arrive %0, %1;" ::"n"(id), "n"(count) : "memory")

INLINE void sync_warp(void) { asm volatile("bar.warp.sync -1;" ::: "memory"); }
