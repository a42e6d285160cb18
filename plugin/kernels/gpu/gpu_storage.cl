// Access to single elements of the type of the buffer `out`, and to four of operand_TYPE. Positions
// count elements, and those of the four-wide forms are multiples of four.

#define load_element CAT(load_, out_TYPE)
#define store_element CAT(store_, out_TYPE)

#if TYPE_IS(operand, bf16) || (TYPE_IS(operand, f16) && defined(REPLAY))
INLINE float4 load_four(global const uchar* from, int at) {
  const uint2 bits = *(global const uint2*)((global const ushort*)from + at);
  return (float4)(FROM_PAIR(operand, bits.x), FROM_PAIR(operand, bits.y));
}
INLINE void store_four(global uchar* to, int at, float4 values) {
  *(global uint2*)((global ushort*)to + at) =
      (uint2)(TO_PAIR(operand, values.lo), TO_PAIR(operand, values.hi));
}
#elif TYPE_IS(operand, f16)
INLINE float4 load_four(global const uchar* from, int at) {
  return vloada_half4(0, (global const half*)from + at);
}
INLINE void store_four(global uchar* to, int at, float4 values) {
  vstorea_half4(values, 0, (global half*)to + at);
}
#else
INLINE float4 load_four(global const uchar* from, int at) {
  return *(global const float4*)((global const float*)from + at);
}
INLINE void store_four(global uchar* to, int at, float4 values) {
  *(global float4*)((global float*)to + at) = values;
}
#endif
