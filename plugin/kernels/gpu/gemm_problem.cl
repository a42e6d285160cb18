// A matrix product on a GPU, and where a row of `a` lies.
//   out[b, m, n] = epilogue(sum over k of a[b, m, k] * w[b, n, k])
// With CONVOLUTION, `a` is an NHWC image, m counts output pixels and k counts (kh, kw, channel).
// A VOLUME has layers too, which come before the lines in both.
// Strides are in elements, and the host has checked that every index fits an int.

typedef struct {
  global const uchar *a, *w, *residual;
  global uchar* out;
  global const float* columns;
  int columns_stride;
  Extents size;
  Window window;
  Divisor channels, out_h, out_w, kernel_w;
  Alarm alarm;
  Extras extras;
  Divisor out_d, kernel_h, line_rows, run;
  global const float* moments;  // of the rows of `a` or of the residual: see folded_norm.cl
  global float* out_moments;
} Problem;

typedef struct {
  int batch, row, column;
} Tile;

// With LINE_TAPS, the rows count Window::out_w places for each line, of which the last are no pixels.
INLINE bool has_row(const Problem* p, int row) {
#if LINE_TAPS > 1
  return (row < p->size.m) & (divide(row, p->out_w).s1 < p->extras.line_rows);
#else
  return row < p->size.m;
#endif
}

INLINE int output_at(const Problem* p, int batch, int row, int column) {
#if LINE_TAPS > 1
  const int2 line_x = divide(row, p->out_w);
  row = line_x.s0 * p->extras.line_rows + min(line_x.s1, p->extras.line_rows - 1);
#endif
#if PIXEL_SHUFFLE
  const int2 line_x = divide(row, p->line_rows), part_channel = divide(column, p->run);
  return (row - line_x.s1) * p->size.n +
         (part_channel.s0 * p->extras.line_rows + line_x.s1) * p->extras.run + part_channel.s1;
#else
  return batch * p->size.out_batch + row * p->size.out_row + column;
#endif
}

// Element (m, k) of `a` is at the sum of a row's Place and a column's.
typedef struct {
  int offset;
  int y, x;  // in the image; without CONVOLUTION, y is zero where in range
#if VOLUME
  int z;
#endif
} Place;

#define FAR_OUTSIDE (-(1 << 29))

// Rows past the end are padding. Reading the last row in their place would queue on its cache line.
INLINE Place row_place(const Problem* p, int batch, int row) {
  const bool exists = row < p->size.m;
  row = min(row, p->size.m - 1);
#if CONVOLUTION
  const int2 line_x = divide(row, p->out_w);
  const int2 image_y = divide(line_x.s0, p->out_h);
  const int y = image_y.s1 * p->window.stride_h - p->window.pad_top;
  const int x = line_x.s1 * p->window.stride_w - p->window.pad_left;
  const int in_layer = batch * p->size.a_batch + y * p->window.line_stride + x * p->size.a_row;
#if VOLUME
  const Volume v = p->extras.volume;
  const int2 image_z = divide(image_y.s0, p->out_d);
  const int z = image_z.s1 * v.stride_d - v.pad_front;
  const Place place = {image_z.s0 * p->window.image_stride + z * v.layer_stride + in_layer,
                       exists ? y : FAR_OUTSIDE, x, z};
#else
  const Place place = {image_y.s0 * p->window.image_stride + in_layer, exists ? y : FAR_OUTSIDE, x};
#endif
#else
  const Place place = {batch * p->size.a_batch + row * p->size.a_row, !exists, 0};
#endif
  return place;
}

INLINE Place tap_place(const Problem* p, int index, int channel, bool exists) {
  const int2 tap = divide(index, p->kernel_w);
  const int x = tap.s1 * p->window.dilation_w, in_line = x * p->size.a_row + channel;
#if VOLUME
  const int2 layer_line = divide(tap.s0, p->kernel_h);
  const int y = layer_line.s1 * p->window.dilation_h, z = layer_line.s0 * p->extras.volume.dilation_d;
  const Place place = {z * p->extras.volume.layer_stride + y * p->window.line_stride + in_line,
                       exists ? y : FAR_OUTSIDE, x, z};
#else
  const int y = tap.s0 * p->window.dilation_h;
  const Place place = {y * p->window.line_stride + in_line, exists ? y : FAR_OUTSIDE, x};
#endif
  return place;
}

INLINE Place column_place(const Problem* p, int k) {
#if CONVOLUTION
  const int2 tap_channel = divide(k, p->channels);
  return tap_place(p, tap_channel.s0, tap_channel.s1, k < p->size.k);
#else
  const Place place = {k, k < p->size.k ? 0 : FAR_OUTSIDE, 0};
  return place;
#endif
}

// False where the element is padding, which counts as zero and must not be read.
INLINE bool is_inside(const Problem* p, Place row, Place column) {
#if CONVOLUTION
  bool inside = (uint)(row.y + column.y) < (uint)p->window.in_h;
#if VOLUME
  inside &= (uint)(row.z + column.z) < (uint)p->extras.volume.in_d;
#endif
  return inside & ((uint)(row.x + column.x) < (uint)p->window.in_w);
#else
  return (row.y == 0) & (column.y == 0);
#endif
}
