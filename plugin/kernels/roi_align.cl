// A work-item pools one bin of one channel of one region.

enum { AVERAGE, MAX_OF_SAMPLES, MAX_OF_TERMS };

// The two pixels around a coordinate and their weights, which are zero well outside the image.
typedef struct {
  int low, high;
  float low_weight, high_weight;
} Neighbours;

INLINE Neighbours neighbours(float position, int size) {
  const bool inside = position >= -1 && position <= size;
  const float clamped = inside ? clamp(position, 0.0f, size - 1.0f) : 0;
  const int low = min((int)clamped, size - 1);
  const float fraction = clamped - low;
  const Neighbours result = {low, min(low + 1, size - 1), inside ? 1 - fraction : 0, fraction};
  return result;
}

// A region from a tensor may be of any size, but must not keep the device busy for ever.
INLINE int sample_count(int samples, float bin, int size) {
  return samples > 0 ? samples : (int)fmin(fmax(ceil(bin), 0.0f), 4.0f * size + 64);
}

kernel void roi_align(BUFFER(in), BUFFER(regions), BUFFER(images), BUFFER(out), long batch,
                      long channels, int height, int width, int out_height, int out_width,
                      int samples, int pooling, int at_least_one_pixel, long items) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const long out_plane = item / out_width / out_height;
  const long region = out_plane / channels;
  const long image = LOAD(images, region);
  if (image < 0 || image >= batch) {
    STORE(out, item, 0);
    return;
  }
  const long plane = (image * channels + out_plane % channels) * height;
  const float2 corner = (float2)(LOAD_REAL(regions, 4 * region), LOAD_REAL(regions, 4 * region + 1));
  float2 extent =
      (float2)(LOAD_REAL(regions, 4 * region + 2), LOAD_REAL(regions, 4 * region + 3)) - corner;
  if (at_least_one_pixel) extent = fmax(extent, 1.0f);
  const float2 bin = extent / (float2)(out_width, out_height);
  const float2 start = corner + bin * (float2)(item % out_width, item / out_width % out_height);
  const int columns = sample_count(samples, bin.x, width);
  const int rows = sample_count(samples, bin.y, height);

  float sum = 0;
  float largest = rows > 0 && columns > 0 ? -INFINITY : 0;
  for (int row = 0; row < rows; ++row) {
    const Neighbours y = neighbours(start.y + (row + 0.5f) * bin.y / rows, height);
    const long upper = (plane + y.low) * width;
    const long lower = (plane + y.high) * width;
    for (int column = 0; column < columns; ++column) {
      const Neighbours x = neighbours(start.x + (column + 0.5f) * bin.x / columns, width);
      const float a = y.low_weight * x.low_weight * LOAD_REAL(in, upper + x.low);
      const float b = y.low_weight * x.high_weight * LOAD_REAL(in, upper + x.high);
      const float c = y.high_weight * x.low_weight * LOAD_REAL(in, lower + x.low);
      const float d = y.high_weight * x.high_weight * LOAD_REAL(in, lower + x.high);
      const float sample = a + b + c + d;
      sum += sample;
      largest = fmax(largest, pooling == MAX_OF_TERMS ? fmax(fmax(a, b), fmax(c, d)) : sample);
    }
  }
  STORE(out, item, pooling == AVERAGE ? sum / fmax((float)rows * columns, 1.0f) : largest);
}
