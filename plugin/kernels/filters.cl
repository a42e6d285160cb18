// Interpolation filters. The host defines FILTER as one of these.
#define NEAREST 0
#define LINEAR 1
#define CUBIC 2

// The taps on either side of a coordinate, and in all.
#define RADIUS FILTER
#define TAPS (FILTER == NEAREST ? 1 : 2 * RADIUS)

// The weight of a tap at some distance. `a` is the coefficient of Keys's cubic.
INLINE float filter_weight(float distance, float a) {
  const float d = distance < 0 ? -distance : distance;
  if (FILTER == NEAREST) return 1;
  if (d >= RADIUS) return 0;
  if (FILTER == LINEAR) return 1 - d;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
}
