// The reference for matrix products and convolutions: one work-item sums one output.
// Axes are (group, image or weight row, z, y, x, channel).

typedef struct {
  long at[6];
} Axes;
typedef struct {
  long at[3];
} Spatial;

// The input position that output position `at` meets at a tap, or -1.
INLINE long position(long at, long tap, long stride, long dilation, long pad, long extent,
                     int transposed) {
  long found = at * stride + tap * dilation - pad;
  if (transposed) {
    const long spread = at + pad - tap * dilation;
    found = spread % stride == 0 ? spread / stride : -1;
  }
  return found >= 0 && found < extent ? found : -1;
}

kernel void direct_product(BUFFER(in), Axes in_shape, Axes in_strides, BUFFER(w), Axes w_shape,
                           Axes w_strides, BUFFER(out), Axes out_shape, Axes out_strides,
                           Spatial strides, Spatial dilations, Spatial pads, int transposed,
                           int column_group_stride, long items, EPILOGUE_PARAMETERS ALARM_PARAMETER) {
  long rest = get_global_id(0);
  if (rest >= items) return;
  long at[6];
  long out_index = 0;
  UNROLL for (int axis = 5; axis >= 0; --axis) {
    at[axis] = rest % out_shape.at[axis];
    rest /= out_shape.at[axis];
    out_index += at[axis] * out_strides.at[axis];
  }
#define POSITION(i, tap) \
  position(at[i + 2], tap, strides.at[i], dilations.at[i], pads.at[i], in_shape.at[i + 2], transposed)

  VALUE(out) sum = 0;
  for (long kz = 0; kz < w_shape.at[2]; ++kz) {
    for (long ky = 0; ky < w_shape.at[3]; ++ky) {
      for (long kx = 0; kx < w_shape.at[4]; ++kx) {
        const long z = POSITION(0, kz), y = POSITION(1, ky), x = POSITION(2, kx);
        if (z < 0 || y < 0 || x < 0) continue;
        const long pixel = at[0] * in_strides.at[0] + at[1] * in_strides.at[1] +
                           z * in_strides.at[2] + y * in_strides.at[3] + x * in_strides.at[4];
        const long tap = at[0] * w_strides.at[0] + at[5] * w_strides.at[1] + kz * w_strides.at[2] +
                         ky * w_strides.at[3] + kx * w_strides.at[4];
        for (long c = 0; c < w_shape.at[5]; ++c) {
          sum += LOAD(in, pixel + c * in_strides.at[5]) * LOAD(w, tap + c * w_strides.at[5]);
        }
      }
    }
  }
#if IS_FLOAT(out) && !TYPE_IS(out, f64)
  FINISH_REAL(out, out_index, at[0] * column_group_stride + at[5], 1, sum);
#else
  STORE(out, out_index, sum);
#endif
}
