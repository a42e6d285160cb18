// PTX of Hopper (sm_90a). The OpenCL compiler cannot target it, so these instructions are written
// as comments, which the program cache uncovers in the compiler's output before it builds that.

#define HOPPER(text) "/*X " text " X*/"

// Holds the compiler to the registers that let so many work-groups share a compute unit. The
// program cache moves this directive to the kernel's header.
#define KEEP_RESIDENT(count) asm volatile("/*HEADER .minnctapersm %0 HEADER*/" ::"n"(count))

// Lowers (dec) or raises (inc) the registers of each work-item in a warpgroup.
#define SET_REGISTERS(way, count) \
  asm volatile(HOPPER("setmaxnreg." #way ".sync.aligned.u32 %0;")::"n"(count))

// Two warpgroups take turns through the barriers 1 and 2.
INLINE void wait_for_turn(int team) {
  if (team == 0) SYNC_ON(1, 256);
  else SYNC_ON(2, 256);
}

INLINE void give_turn(int team) {
  if (team == 0) ARRIVE_AT(1, 256);
  else ARRIVE_AT(2, 256);
}

// A barrier in local memory completes a phase when its arrivals, and the bytes it expects, are in.
INLINE void barrier_init(uint at, int arrivals) {
  asm volatile(HOPPER("mbarrier.init.shared::cta.b64 [%0], %1;")::"r"(at), "r"(arrivals)
                   : "memory");
}

INLINE void barrier_arrive(uint at) {
  asm volatile(HOPPER("mbarrier.arrive.shared::cta.b64 _, [%0];")::"r"(at) : "memory");
}

// Arrives once this work-item's earlier copy_async calls have finished.
INLINE void barrier_arrive_after_copies(uint at) {
  asm volatile(HOPPER("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];")::"r"(at)
                   : "memory");
}

INLINE void barrier_wait(uint at, uint parity) {
  asm volatile(HOPPER("{.reg .pred done; AGAIN: "
                          "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; "
                          "@!done bra AGAIN;}")::"r"(at),
                   "r"(parity)
                   : "memory");
}

// Arrives, and keeps the phase from completing until copy_bulk has moved `bytes`.
INLINE void barrier_expect(uint at, uint bytes) {
  asm volatile(HOPPER("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;")::"r"(at), "r"(bytes)
               : "memory");
}

INLINE void copy_bulk(uint to, global const void* from, uint bytes, uint barrier_at) {
  asm volatile(HOPPER("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                      "[%0], [%1], %2, [%3];")::"r"(to),
                   "l"(from), "r"(bytes), "r"(barrier_at)
                   : "memory");
}

// Makes ordinary writes to local memory visible to the tensor cores and the copy engine.
INLINE void fence_async_proxy(void) {
  asm volatile(HOPPER("fence.proxy.async.shared::cta;")::: "memory");
}

// The opposite of load_matrices.
INLINE void store_matrices(uint to, uint4 matrices) {
  asm volatile(HOPPER("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};")::"r"(to),
               "r"(matrices.s0), "r"(matrices.s1), "r"(matrices.s2), "r"(matrices.s3)
               : "memory");
}

// Rows of 128 bytes with the 128-byte swizzle, in groups of eight rows.
INLINE ulong tile_descriptor(uint at) {
  return (at & 0x3ffff) >> 4 | 64ul << 16 | 64ul << 32 | 1ul << 62;
}

// The operand lists of a wgmma of n columns, which has n / 2 accumulators in each work-item.
#define SUMS_4(c, i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
#define SUMS_8(c, i) SUMS_4(c, i), SUMS_4(c, i + 4)
#define SUMS_FOR_16(c) SUMS_8(c, 0)
#define SUMS_FOR_32(c) SUMS_FOR_16(c), SUMS_8(c, 8)
#define SUMS_FOR_48(c) SUMS_FOR_32(c), SUMS_8(c, 16)
#define SUMS_FOR_64(c) SUMS_FOR_48(c), SUMS_8(c, 24)
#define SUMS_FOR_80(c) SUMS_FOR_64(c), SUMS_8(c, 32)
#define SUMS_FOR_96(c) SUMS_FOR_80(c), SUMS_8(c, 40)
#define SUMS_FOR_112(c) SUMS_FOR_96(c), SUMS_8(c, 48)
#define SUMS_FOR_128(c) SUMS_FOR_112(c), SUMS_8(c, 56)
#define SUMS_FOR_160(c) SUMS_FOR_128(c), SUMS_8(c, 64), SUMS_8(c, 72)
#define SUMS_FOR_192(c) SUMS_FOR_160(c), SUMS_8(c, 80), SUMS_8(c, 88)
#define SUMS_FOR_224(c) SUMS_FOR_192(c), SUMS_8(c, 96), SUMS_8(c, 104)
#define SUMS_FOR_256(c) SUMS_FOR_224(c), SUMS_8(c, 112), SUMS_8(c, 120)
#define SLOTS_FOR_16 "%2,%3,%4,%5,%6,%7,%8,%9"
#define SLOTS_FOR_32 SLOTS_FOR_16 ",%10,%11,%12,%13,%14,%15,%16,%17"
#define SLOTS_FOR_48 SLOTS_FOR_32 ",%18,%19,%20,%21,%22,%23,%24,%25"
#define SLOTS_FOR_64 SLOTS_FOR_48 ",%26,%27,%28,%29,%30,%31,%32,%33"
#define SLOTS_FOR_80 SLOTS_FOR_64 ",%34,%35,%36,%37,%38,%39,%40,%41"
#define SLOTS_FOR_96 SLOTS_FOR_80 ",%42,%43,%44,%45,%46,%47,%48,%49"
#define SLOTS_FOR_112 SLOTS_FOR_96 ",%50,%51,%52,%53,%54,%55,%56,%57"
#define SLOTS_FOR_128 SLOTS_FOR_112 ",%58,%59,%60,%61,%62,%63,%64,%65"
#define SLOTS_FOR_160 \
  SLOTS_FOR_128 ",%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81"
#define SLOTS_FOR_192 \
  SLOTS_FOR_160 ",%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97"
#define SLOTS_FOR_224 \
  SLOTS_FOR_192 ",%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113"
#define SLOTS_FOR_256 \
  SLOTS_FOR_224 ",%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129"
#define QUOTE(a) #a

// Defines `name`, which starts sums[64 x n] += a[64 x 16] * w[n x 16] for a warpgroup of 128
// work-items. The descriptors pose as outputs so that their operand numbers do not depend on n.
#define DEFINE_WGMMA(name, n)                                                             \
  INLINE void name(float* sums, ulong a, ulong w) {                                       \
    asm volatile(HOPPER("wgmma.mma_async.sync.aligned.m64n" QUOTE(n) "k16.f32." HALF "."  \
                        HALF " {" CAT(SLOTS_FOR_, n) "}, %0, %1, 1, 1, 1, 0, 0;")         \
                 : "+l"(a), "+l"(w), CAT(SUMS_FOR_, n)(sums));                            \
  }

// Starts sums[64 x 64] += a[64 x 16] * b[16 x 64], with `a` in registers as mma takes it.
INLINE void wgmma_by_rows(float* sums, uint4 a, ulong b) {
  uint first = a.s0;
  asm volatile(HOPPER("wgmma.mma_async.sync.aligned.m64n64k16.f32." HALF "." HALF " {" SLOTS_FOR_64
                      "}, {%0,%34,%35,%36}, %1, 1, 1, 1, 1;")
               : "+r"(first), "+l"(b), SUMS_FOR_64(sums)
               : "r"(a.s1), "r"(a.s2), "r"(a.s3));
}

// These keep the compiler from moving work on a wgmma's registers past this point.
INLINE void hold_sums(float* sums, int count) {
  UNROLL for (int i = 0; i < count; i += 8) asm volatile("" : SUMS_8(sums, i)::"memory");
}

INLINE void hold_operand(uint4 a) { asm volatile("" ::"r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3)); }

INLINE void wgmma_begin(void) { asm volatile(HOPPER("wgmma.fence.sync.aligned;")::: "memory"); }

// Commits the products started since wgmma_begin, and waits for all earlier ones.
INLINE void wgmma_commit(void) {
  asm volatile(HOPPER("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;")::
                       : "memory");
}

INLINE void wgmma_finish(void) {
  asm volatile(HOPPER("wgmma.wait_group.sync.aligned 0;")::: "memory");
}
