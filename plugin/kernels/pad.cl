// Pads on every axis. MODE is a graph::ops::PadMode.

// Where coordinate i, counted from the start of the input, reads from; negative for the fill.
INLINE INDEX source_of(INDEX i, INDEX extent) {
#if MODE == 0
  return i < extent ? i : -1;
#elif MODE == 1
  return clamp(i, (INDEX)0, extent - 1);
#else
  const INDEX period = MODE == 2 ? max(2 * extent - 2, (INDEX)1) : MODE == 3 ? 2 * extent : extent;
  const INDEX phase = (i % period + period) % period;
  return phase < extent ? phase : period - phase - (MODE == 3);
#endif
}

kernel void pad(BUFFER(fill), BUFFER(in), Axes in_extents, Axes in_strides, Axes before,
                BUFFER(out), Axes out_strides, WALK_PARAMETERS ALARM_PARAMETER) {
  if (get_global_id(0) >= items) return;
  const Axes start = walk_start(parts, run, row_run);
  const VALUE(out) filler = HAS_FILL ? LOAD(fill, 0) : 0;
#define SOURCE(axis, i) source_of((i) - before.at[axis], in_extents.at[axis])

  Axes source;
  bool plane_inside = true;
  UNROLL for (int axis = 2; axis < RANK; ++axis) {
    source.at[axis] = SOURCE(axis, start.at[axis]);
    plane_inside &= source.at[axis] >= 0;
  }
  const INDEX in_plane = outer_offset(source, in_strides);
  const INDEX out_plane = outer_offset(start, out_strides);

  FOR_ROWS(y, start) {
    const INDEX row = SOURCE(1, y);
    const bool row_inside = plane_inside && row >= 0;
    const INDEX in_row = in_plane + row * in_strides.at[1];
    const INDEX out_row = out_plane + y * out_strides.at[1];
#define VALUE_AT(x) \
  (row_inside && SOURCE(0, x) >= 0 ? LOAD(in, in_row + SOURCE(0, x) * in_strides.at[0]) : filler)
    FOR_COLUMNS(x, start) {
#if WIDTH == 1
      STORE(out, out_row + x * out_strides.at[0], WATCHED(VALUE_AT(x), ALARM));
#else
      real_lanes values;
      FOR_LANES values.at[lane] = VALUE_AT(x + lane);
      STORE_REAL(out, out_row + x, WATCHED(values.all, ALARM));
#endif
    }
  }
}
