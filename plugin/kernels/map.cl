// Elementwise EXPRESSION of strided inputs, which FOR_INPUTS lists, and of scalars.

INLINE long integer_power(long base, long exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  ulong power = 1;
  for (ulong square = base; exponent; exponent >>= 1, square *= square) {
    if (exponent & 1) power *= square;
  }
  return power;
}

#define PARAMETERS(name) BUFFER(name), Axes name##_strides,
#define LOCATE_PLANE(name) const INDEX name##_plane = outer_offset(start, name##_strides);
#define STEP(name) name##_strides.at[0]
#define HERE(name) (name##_plane + y * name##_strides.at[1] + x * STEP(name))

#if WIDTH == 1
#define FETCH(name) const VALUE(name) name##_value = LOAD(name, HERE(name));
#define PUT(value) STORE(out, HERE(out), value)
#else
#define LEFT (ONE_STEP ? WIDTH : extents.at[0] - x)
#define FETCH(name)                                                                  \
  real name##_value;                                                                 \
  if (STEP(name) == 1 && LEFT >= WIDTH) name##_value = LOAD_REAL(name, HERE(name));  \
  else if (STEP(name) == 0) name##_value = (float)LOAD(name, HERE(name));            \
  else LOAD_LANES(name##_value, name, HERE(name), STEP(name), LEFT, 0);
#define PUT(value)                                                        \
  if (STEP(out) == 1 && LEFT >= WIDTH) STORE_REAL(out, HERE(out), value); \
  else STORE_LANES(out, HERE(out), STEP(out), LEFT, value)
#endif

kernel void map(SCALAR_PARAMETERS FOR_INPUTS(PARAMETERS) PARAMETERS(out) WALK_PARAMETERS
                ALARM_PARAMETER) {
  if (get_global_id(0) >= items) return;
  const Axes start = walk_start(parts, run, row_run);
  FOR_INPUTS(LOCATE_PLANE)
  LOCATE_PLANE(out)
  FOR_ROWS(y, start) {
    FOR_COLUMNS(x, start) {
      FOR_INPUTS(FETCH)
      EXPRESSION
#if SATURATE
      const real stored = SATURATED(out, result, ALARM);
      PUT(stored);
#elif defined(REPLAY) && TYPE_IS(out, f16) && !COPIES
      // This f16 is the model's own, so it overflows as the model says.
      const real exact = result;
      const real stored = magnitude(exact) >= BEYOND_F16 ? exact * INFINITY : exact;
      PUT(stored);
#else
      PUT(result);
#endif
    }
  }
}
