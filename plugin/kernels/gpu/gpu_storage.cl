// Access to tensors that have the type of the buffer `out`, f32 or f16. Positions count elements,
// and those of the four-wide forms are multiples of four.

#define load_element CAT(load_, out_TYPE)
#define store_element CAT(store_, out_TYPE)

#if TYPE_IS(out, f16)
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
