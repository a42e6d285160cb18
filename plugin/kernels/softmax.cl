// Softmax along rows, or with LOGARITHM its logarithm, of an EXPRESSION of inputs as in map.cl.
// Rows are numbered over `extents`, innermost first, of which the unused ones are zero.

typedef struct {
  long at[RANK];
} Axes;

INLINE long row_start(long row, Axes extents, Axes strides) {
  if (extents.at[1] == 0) return row * strides.at[0];
  long start = 0;
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    if (extents.at[axis] == 0) break;
    start += row % extents.at[axis] * strides.at[axis];
    row /= extents.at[axis];
  }
  return start;
}

#define PARAMETERS(name) BUFFER(name), Axes name##_strides, long name##_step,
#define LOCATE(name) const long name##_start = row_start(row, extents, name##_strides);
#if WIDTH == 1
#define FETCH(name) const VALUE(name) name##_value = LOAD(name, name##_start + i * name##_step);
#else
#define FETCH(name) \
  real name##_value; \
  LOAD_UP_TO(name##_value, name, name##_start + i, length - i, 0.0f);
#endif
// Declares `x`, in which lanes past the end of the row have no weight.
#define EVALUATE    \
  FOR_INPUTS(FETCH) \
  EXPRESSION        \
  const real x = first_lanes(result, length - i, -INFINITY);

kernel void softmax(SCALAR_PARAMETERS FOR_INPUTS(PARAMETERS) BUFFER(out), Axes extents, long rows,
                    int length ALARM_PARAMETER) {
  BEGIN_ROW(rows);
  FOR_INPUTS(LOCATE)

  real highest = -INFINITY;
  FOR_ROW(i, length) {
    EVALUATE
    highest = x > highest ? x : highest;
  }
  const float shift = ROW_MAX(highest);

  real sum = 0.0f;
  FOR_ROW(i, length) {
    EVALUATE
    sum += fast_exp(x - shift);
  }
  const float total = ROW_SUM(sum);
  const float factor = LOGARITHM ? log(total) : 1.0f / total;

  if (active) FOR_ROW(i, length) {
    EVALUATE
    const real stored = LOGARITHM ? WATCHED_UP_TO(x - shift - factor, length - i, ALARM)
                                  : fast_exp(x - shift) * factor;
    STORE_UP_TO(out, row * length + i, length - i, stored);
  }
}
