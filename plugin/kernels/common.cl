// Comes before every kernel: typed access to buffers, and the float vector `real`.
//
// The host defines name_TYPE for each BUFFER(name), as an element type such as f16, and where they
// apply CPU_DEVICE, APPROXIMATE_DIVISION, or NVIDIA for that vendor's own compiler, which has inline
// PTX, and with it AMPERE_OR_LATER. A kernel's WIDTH, 1 by default, is the length of `real`.

#define CAT_(a, b) a##b
#define CAT(a, b) CAT_(a, b)
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define INLINE static inline __attribute__((always_inline))

// For the structs that the host shares: see lowering/shared_struct.hpp.
typedef int Int;
typedef long Long;
#define HAS_SIZE(type, bytes) typedef char type##_has_its_size[sizeof(type) == (bytes) ? 1 : -1]

#define BUFFER(name) global uchar *name##_base, ulong name##_offset
#define PASS(name) name##_base, name##_offset
#define BYTES(name) (name##_base + name##_offset)

// An element in memory, and in a register, where 16-bit floats are floats.
#define STORED(name) CAT(stored_, name##_TYPE)
#define VALUE(name) CAT(value_, name##_TYPE)
#define POINTER(name) ((global STORED(name) *)BYTES(name))
#define LOAD(name, i) CAT(load_, name##_TYPE)(BYTES(name), i)
#define STORE(name, i, value) CAT(store_, name##_TYPE)(BYTES(name), i, value)

// For the preprocessor: #if IS_FLOAT(name), #if TYPE_IS(name, f16).
#define TYPE_IS(name, type) (CAT(CODE_, name##_TYPE) == CODE_##type)
#define IS_FLOAT(name) (CAT(CODE_, name##_TYPE) >= CODE_f16)
#define CODE_boolean 1
#define CODE_i4 2
#define CODE_u4 3
#define CODE_i8 4
#define CODE_u8 5
#define CODE_i16 6
#define CODE_u16 7
#define CODE_i32 8
#define CODE_u32 9
#define CODE_i64 10
#define CODE_u64 11
#define CODE_f16 12
#define CODE_bf16 13
#define CODE_f32 14
#define CODE_f64 15

#define PLAIN_TYPE(name, type)                                        \
  typedef type stored_##name;                                         \
  typedef type value_##name;                                          \
  INLINE type load_##name(global const uchar *bytes, long i) {        \
    return ((global const type *)bytes)[i];                           \
  }                                                                   \
  INLINE void store_##name(global uchar *bytes, long i, type value) { \
    ((global type *)bytes)[i] = value;                                \
  }
PLAIN_TYPE(boolean, uchar)
PLAIN_TYPE(i8, char)
PLAIN_TYPE(u8, uchar)
PLAIN_TYPE(i16, short)
PLAIN_TYPE(u16, ushort)
PLAIN_TYPE(i32, int)
PLAIN_TYPE(u32, uint)
PLAIN_TYPE(i64, long)
PLAIN_TYPE(u64, ulong)
PLAIN_TYPE(f32, float)
#ifdef USES_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
PLAIN_TYPE(f64, double)
#endif

typedef char value_i4;
typedef uchar value_u4;
INLINE uchar load_u4(global const uchar *bytes, long i) { return bytes[i >> 1] >> (i & 1) * 4 & 15; }
INLINE char load_i4(global const uchar *bytes, long i) { return (load_u4(bytes, i) ^ 8) - 8; }

#ifdef REPLAY
// A replay extends the range of f16 to 2^32, in steps of 1%, with codes that otherwise mean NaN.
// The two NaNs that hardware makes stay so. Tensor cores read all these codes as NaN.
#define IS_EXTENDED(bits) \
  (((bits) & 0x7fffu) > 0x7c00u && ((bits) & 0x7fffu) != 0x7e00u && ((bits) & 0x7fffu) != 0x7fffu)
#define EXTENDED_BITS(bits) (((bits) & 0x8000u) << 16 | (0x47800000u + (((bits) & 0x3ffu) << 17)))
INLINE float from_f16(ushort bits) {
  return IS_EXTENDED(bits) ? as_float(EXTENDED_BITS(bits)) : vload_half(0, (const half *)&bits);
}
INLINE ushort to_f16(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half *)&bits);
  if (value != value) return 0x7fff;
  if ((bits & 0x7fff) != 0x7c00 || isinf(value)) return bits;
  const int step = clamp((as_int(fabs(value)) - 0x47800000 + 0x10000) >> 17, 1, 0x3fe);
  return bits | (step == 0x200 ? 0x201 : step);
}
INLINE uint to_f16_pair(float2 pair) { return to_f16(pair.x) | (uint)to_f16(pair.y) << 16; }
INLINE float2 from_f16_pair(uint bits) { return (float2)(from_f16(bits), from_f16(bits >> 16)); }
#elif defined(NVIDIA)
INLINE float from_f16(ushort bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
INLINE ushort to_f16(float value) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
// Written so, a pair is packed by one instruction, which is several times faster than to_f16's.
INLINE uint to_f16_pair(float2 pair) {
  uint bits;
  asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(bits) : "f"(pair.x), "f"(pair.y));
  return bits;
}
INLINE float2 from_f16_pair(uint bits) {
  float low, high;
  asm("{.reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
      : "=f"(low), "=f"(high) : "r"(bits));
  return (float2)(low, high);
}
#else
INLINE float from_f16(ushort bits) { return vload_half(0, (const half *)&bits); }
INLINE ushort to_f16(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half *)&bits);
  return bits;
}
#endif
// The model's own conversion, which overflows as it says, in a replay too.
INLINE float round_to_f16(float value) {
  return from_f16(to_f16(fabs(value) >= 65520.0f ? value * INFINITY : value));
}
INLINE float from_bf16(ushort bits) { return as_float((uint)bits << 16); }
INLINE ushort to_bf16(float value) {
  const uint bits = as_uint(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
INLINE uint to_bf16_pair(float2 pair) { return to_bf16(pair.x) | (uint)to_bf16(pair.y) << 16; }
INLINE float2 from_bf16_pair(uint bits) { return as_float2((uint2)(bits << 16, bits & 0xffff0000u)); }
#define FROM_PAIR(name, bits) CAT(CAT(from_, name##_TYPE), _pair)(bits)
#define TO_PAIR(name, pair) CAT(CAT(to_, name##_TYPE), _pair)(pair)

#define SHORT_FLOAT_TYPE(name)                                         \
  typedef ushort stored_##name;                                        \
  typedef float value_##name;                                          \
  INLINE float load_##name(global const uchar *bytes, long i) {        \
    return from_##name(load_u16(bytes, i));                            \
  }                                                                    \
  INLINE void store_##name(global uchar *bytes, long i, float value) { \
    store_u16(bytes, i, to_##name(value));                             \
  }
SHORT_FLOAT_TYPE(f16)
SHORT_FLOAT_TYPE(bf16)

// The nearest float to a / b, for quotients that may decide an integer.
#ifdef APPROXIMATE_DIVISION
// An fma gives the remainder exactly, unless it underflows.
INLINE float exact_quotient(float a, float b) {
  const float rough = 1.0f / b;
  const float inverse = fma(fma(-b, rough, 1.0f), rough, rough);
  float q = a * inverse;
  q = fma(fma(-b, q, a), inverse, q);
  q = fma(fma(-b, q, a), inverse, q);
  return isnormal(q) && isnormal(inverse) && fabs(a) > 0x1p-100f ? q : a / b;
}
#else
INLINE float exact_quotient(float a, float b) { return a / b; }
#endif

#ifndef WIDTH
#define WIDTH 1
#endif

// LOAD_REAL and STORE_REAL move WIDTH elements from element i on, which but on a CPU must be
// aligned to WIDTH. With a WIDTH over 1 they take f32, f16, bf16 and u8, and LOAD_REAL also i8.
#if WIDTH == 1
#define VECTOR(type) type
#define LOAD_REAL(name, i) ((float)LOAD(name, i))
#define STORE_REAL(name, i, value) STORE(name, i, value)
#else
#define VECTOR(type) CAT(type, WIDTH)
#define LOAD_REAL(name, i) CAT(load_real_, name##_TYPE)(POINTER(name) + (i))
#define STORE_REAL(name, i, value) CAT(store_real_, name##_TYPE)(POINTER(name) + (i), value)
#endif

typedef VECTOR(float) real;
typedef union {
  real all;
  float at[WIDTH];
} real_lanes;

#if WIDTH > 1
#ifdef CPU_DEVICE
// A CPU's vload may be split into narrow loads, which a plain unaligned access is not.
#define ALIGNED_TO(type) __attribute__((aligned(sizeof(type))))
#else
#define ALIGNED_TO(type)
#endif
typedef real ALIGNED_TO(float) floats_in_memory;
typedef VECTOR(ushort) ALIGNED_TO(ushort) ushorts_in_memory;
typedef VECTOR(char) ALIGNED_TO(char) chars_in_memory;
typedef VECTOR(uchar) ALIGNED_TO(uchar) uchars_in_memory;

INLINE real load_real_f32(global const float *at) { return *(global const floats_in_memory *)at; }
INLINE void store_real_f32(global float *at, real value) { *(global floats_in_memory *)at = value; }
INLINE real load_real_i8(global const char *at) {
  return VECTOR(convert_float)(*(global const chars_in_memory *)at);
}
INLINE real load_real_u8(global const uchar *at) {
  return VECTOR(convert_float)(*(global const uchars_in_memory *)at);
}
INLINE void store_real_u8(global uchar *at, real value) {
  *(global uchars_in_memory *)at = VECTOR(convert_uchar)(VECTOR(convert_int)(value));
}

#if defined(NVIDIA) && (WIDTH == 4 || WIDTH == 8)
#if WIDTH == 4
typedef uint2 Pairs;
#define FROM_PAIRS(from, bits) (real)(from(bits.x), from(bits.y))
#define TO_PAIRS(to, value) (Pairs)(to(value.s01), to(value.s23))
#else
typedef uint4 Pairs;
#define FROM_PAIRS(from, bits) (real)(from(bits.x), from(bits.y), from(bits.z), from(bits.w))
#define TO_PAIRS(to, value) (Pairs)(to(value.s01), to(value.s23), to(value.s45), to(value.s67))
#endif
#define REALS_BY_PAIRS(name)                                     \
  INLINE real load_real_##name(global const ushort *at) {        \
    const Pairs bits = *(global const Pairs *)at;                \
    return FROM_PAIRS(from_##name##_pair, bits);                 \
  }                                                              \
  INLINE void store_real_##name(global ushort *at, real value) { \
    *(global Pairs *)at = TO_PAIRS(to_##name##_pair, value);     \
  }
REALS_BY_PAIRS(f16)
REALS_BY_PAIRS(bf16)
#else
INLINE VECTOR(uint) load_bits(global const ushort *at) {
  return VECTOR(convert_uint)(*(global const ushorts_in_memory *)at);
}
// PoCL's vload_half and vstore_half take their address as aligned to the whole vector.
INLINE real load_real_f16(global const ushort *at) {
#ifdef CPU_DEVICE
  const VECTOR(ushort) halves = *(global const ushorts_in_memory *)at;
  const real value = VECTOR(vload_half)(0, (const half *)&halves);
#else
  const real value = VECTOR(vload_half)(0, (global const half *)at);
#endif
#ifdef REPLAY
  const VECTOR(uint) bits = load_bits(at);
  return IS_EXTENDED(bits) ? VECTOR(as_float)(EXTENDED_BITS(bits)) : value;
#else
  return value;
#endif
}
INLINE void store_real_f16(global ushort *at, real value) {
#ifdef REPLAY
  const real_lanes lanes = {value};
  NO_UNROLL for (int lane = 0; lane < WIDTH; ++lane) at[lane] = to_f16(lanes.at[lane]);
#elif defined(CPU_DEVICE)
  VECTOR(ushort) halves;
  VECTOR(vstore_half)(value, 0, (half *)&halves);
  *(global ushorts_in_memory *)at = halves;
#else
  VECTOR(vstore_half)(value, 0, (global half *)at);
#endif
}
INLINE real load_real_bf16(global const ushort *at) { return VECTOR(as_float)(load_bits(at) << 16); }
INLINE void store_real_bf16(global ushort *at, real value) {
  const VECTOR(uint) bits = VECTOR(as_uint)(value);
  const VECTOR(uint) rounded = (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
  *(global ushorts_in_memory *)at =
      VECTOR(convert_ushort)(value != value ? (VECTOR(uint))0x7fc0u : rounded);
}
#endif
#endif

// The same for up to `count` elements, `step` apart and with no alignment. Other lanes get `fill`.
#define LOAD_LANES(into, name, i, step, count, fill)                                   \
  do {                                                                                 \
    real_lanes lanes_;                                                                 \
    FOR_LANES lanes_.at[lane] = lane < (count) ? LOAD(name, (i) + lane * (step)) : (fill); \
    into = lanes_.all;                                                                 \
  } while (0)
#define STORE_LANES(name, i, step, count, value)                                  \
  do {                                                                            \
    real_lanes lanes_;                                                            \
    lanes_.all = value;                                                           \
    FOR_LANES if (lane < (count)) STORE(name, (i) + lane * (step), lanes_.at[lane]); \
  } while (0)
#ifdef CPU_DEVICE
#define FOR_LANES NO_UNROLL for (int lane = 0; lane < WIDTH; ++lane)
#else
#define FOR_LANES UNROLL for (int lane = 0; lane < WIDTH; ++lane)
#endif

// For rows that may end within a vector, `left` elements on. Only on a CPU can they.
#if defined(CPU_DEVICE) && WIDTH > 1
#if defined(__AVX512F__) && WIDTH == 16
#define MASK_OF(left) ((1u << ((left) < 0 ? 0 : (left))) - 1)
#define LOAD_MASKED(at, left, fill) __builtin_ia32_loadups512_mask((void *)(size_t)(at), fill, MASK_OF(left))
#define STORE_MASKED(at, left, value) __builtin_ia32_storeups512_mask((void *)(size_t)(at), value, MASK_OF(left))
#define HAS_MASKS(name) TYPE_IS(name, f32)
#elif defined(__AVX__) && WIDTH == 8
#define MASK_OF(left) ((int8)(0, 1, 2, 3, 4, 5, 6, 7) < (int)(left))
#define LOAD_MASKED(at, left, fill) \
  (MASK_OF(left) ? __builtin_ia32_maskloadps256((void *)(size_t)(at), MASK_OF(left)) : (fill))
#define STORE_MASKED(at, left, value) __builtin_ia32_maskstoreps256((void *)(size_t)(at), MASK_OF(left), value)
#define HAS_MASKS(name) TYPE_IS(name, f32)
#else
#define LOAD_MASKED(at, left, fill) (fill)
#define STORE_MASKED(at, left, value)
#define HAS_MASKS(name) 0
#endif
#define LOAD_UP_TO(into, name, i, left, fill)                                              \
  do {                                                                                     \
    if ((left) >= WIDTH) into = LOAD_REAL(name, i);                                        \
    else if (HAS_MASKS(name)) into = LOAD_MASKED(POINTER(name) + (i), left, (real)(fill)); \
    else LOAD_LANES(into, name, i, 1, left, fill);                                         \
  } while (0)
#define STORE_UP_TO(name, i, left, value)                                     \
  do {                                                                        \
    if ((left) >= WIDTH) STORE_REAL(name, i, value);                          \
    else if (HAS_MASKS(name)) STORE_MASKED(POINTER(name) + (i), left, value); \
    else STORE_LANES(name, i, 1, left, value);                                \
  } while (0)
INLINE real first_lanes(real x, int left, float fill) {
  real_lanes lanes;
  UNROLL for (int lane = 0; lane < WIDTH; ++lane) lanes.at[lane] = lane;
  return lanes.all < (float)left ? x : (real)fill;
}
#else
INLINE real first_lanes(real x, int left, float fill) { return x; }
#define LOAD_UP_TO(into, name, i, left, fill) into = LOAD_REAL(name, i)
#define STORE_UP_TO(name, i, left, value) STORE_REAL(name, i, value)
#endif
