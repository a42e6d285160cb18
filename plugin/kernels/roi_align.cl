// Channels-last. A work-item pools `run` channels of one bin of one region.

enum { AVERAGE, MAX_OF_SAMPLES, MAX_OF_TERMS };

// The two pixels around a coordinate and their weights, which are zero well outside the image.
typedef struct {
  int low, high;
  float low_weight, high_weight;
} Neighbours;

INLINE Neighbours neighbours(float position, int size) {
  const bool inside = position >= -1 && position <= size;
  const float clamped = !inside || position < 0 ? 0 : position < size - 1 ? position : size - 1;
  const int low = (int)clamped < size ? (int)clamped : size - 1;
  const float fraction = clamped - low;
  const Neighbours result = {low, low + (low + 1 < size), inside ? 1 - fraction : 0, fraction};
  return result;
}

// A region from a tensor may be of any size, but must not keep the device busy for ever.
INLINE int sample_count(int samples, float bin, int size) {
  return samples > 0 ? samples : (int)fmin(fmax(ceil(bin), 0.0f), 4.0f * size + 64);
}

INLINE real larger(real a, real b) { return a > b ? a : b; }

kernel void roi_align(BUFFER(in), BUFFER(regions), BUFFER(images), BUFFER(out), long batch,
                      int channels, int height, int width, int out_height, int out_width,
                      int samples, int pooling, int at_least_one_pixel, int run, uint items) {
  if (get_global_id(0) >= items) return;
  const uint runs = (channels + run - 1) / run;
  const uint place = (uint)get_global_id(0) / runs;
  const int first = ((uint)get_global_id(0) - place * runs) * run;
  const uint line = place / out_width;
  const long region = line / out_height;
  const long image = LOAD(images, region);

  const float2 corner = (float2)(LOAD(regions, 4 * region), LOAD(regions, 4 * region + 1));
  float2 extent = (float2)(LOAD(regions, 4 * region + 2), LOAD(regions, 4 * region + 3)) - corner;
  if (at_least_one_pixel) extent = fmax(extent, 1.0f);
  const float2 bin = (float2)(exact_quotient(extent.x, out_width), exact_quotient(extent.y, out_height));
  const float2 start = corner + bin * (float2)(place - line * out_width, line - region * out_height);
  const int columns = sample_count(samples, bin.x, width);
  const int rows = image < 0 || image >= batch ? 0 : sample_count(samples, bin.y, height);
  const bool is_empty = rows == 0 || columns == 0;
  const float2 step = bin / (float2)(columns, rows);

  for (int c = first; c < first + run && c < channels; c += WIDTH) {
    real result = pooling == AVERAGE || is_empty ? 0.0f : -INFINITY;
    for (int row = 0; row < rows; ++row) {
      const Neighbours y = neighbours(start.y + (row + 0.5f) * step.y, height);
      const long upper = (image * height + y.low) * width, lower = (image * height + y.high) * width;
      for (int column = 0; column < columns; ++column) {
        const Neighbours x = neighbours(start.x + (column + 0.5f) * step.x, width);
        const real a = y.low_weight * x.low_weight * LOAD_REAL(in, (upper + x.low) * channels + c);
        const real b = y.low_weight * x.high_weight * LOAD_REAL(in, (upper + x.high) * channels + c);
        const real d = y.high_weight * x.low_weight * LOAD_REAL(in, (lower + x.low) * channels + c);
        const real e = y.high_weight * x.high_weight * LOAD_REAL(in, (lower + x.high) * channels + c);
        if (pooling == AVERAGE) {
          result += a + b + d + e;
        } else {
          result = larger(result, pooling == MAX_OF_TERMS ? larger(larger(a, b), larger(d, e))
                                                          : a + b + d + e);
        }
      }
    }
    if (pooling == AVERAGE && !is_empty) result *= 1 / ((float)rows * columns);
    STORE_REAL(out, (long)place * channels + c, result);
  }
}
