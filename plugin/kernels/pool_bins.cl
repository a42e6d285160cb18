// A work-item pools one bin of one channel of one region.

kernel void pool_bins(BUFFER(in), BUFFER(images), BUFFER(rows), BUFFER(columns), BUFFER(out),
                      long batch, long channels, long height, long width, long out_channels,
                      long out_height, long out_width, int average, long items) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const long bins = out_height * out_width;
  const long region = item / bins / out_channels;
  const long image = LOAD(images, region);
  // With fewer channels out than in, each bin has its own.
  const long channel = (out_channels == channels ? item / bins : item) % channels;
  const long row = 2 * (region * out_height + item / out_width % out_height);
  const long column = 2 * (region * out_width + item % out_width);
  const long top = clamp((long)LOAD(rows, row), 0L, height);
  const long bottom = clamp((long)LOAD(rows, row + 1), 0L, height);
  const long left = clamp((long)LOAD(columns, column), 0L, width);
  const long right = clamp((long)LOAD(columns, column + 1), 0L, width);
  if (image < 0 || image >= batch || top >= bottom || left >= right) {
    STORE(out, item, 0);
    return;
  }
  const long plane = (image * channels + channel) * height;
  float sum = 0;
  float largest = -INFINITY;
  for (long y = top; y < bottom; ++y) {
    for (long x = left; x < right; ++x) {
      const float value = LOAD_REAL(in, (plane + y) * width + x);
      sum += value;
      largest = fmax(largest, value);
    }
  }
  STORE(out, item, average ? sum / ((bottom - top) * (right - left)) : largest);
}
