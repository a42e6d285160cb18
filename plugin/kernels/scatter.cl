// Updates out[outer, indices[outer, pick, inner or 0], inner] in place.

#define SCATTER_PARAMETERS                                                          \
  BUFFER(indices), BUFFER(updates), BUFFER(out), long extent, long picks, long inner, \
      long index_inner, long run, long runs, long items
#define FOR_COLUMNS(column, which) \
  for (long column = (which) * run; column < ((which) + 1) * run && column < inner; ++column)

INLINE long target(BUFFER(indices), long row, long column, long index_inner, long extent) {
  const long index = LOAD(indices, index_inner == 1 ? row : row * index_inner + column);
  return index < 0 ? index + extent : index;
}

// A work-item makes `run` updates of one row.
kernel void scatter(SCATTER_PARAMETERS) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const long row = item / runs;
  const long first_target = row / picks * extent;
  FOR_COLUMNS(column, item - row * runs) {
    const long index = target(PASS(indices), row, column, index_inner, extent);
    if (index < 0 || index >= extent) continue;
    STORE(out, (first_target + index) * inner + column, LOAD(updates, row * inner + column));
  }
}

enum { ADD = 1, MULTIPLY, SMALLEST, LARGEST };

INLINE VALUE(out) combine(int mode, VALUE(out) old, VALUE(out) update) {
#if TYPE_IS(out, boolean)
  if (mode == ADD) return old | update;
#endif
  if (mode == ADD) return old + update;
  if (mode == MULTIPLY) return old * update;
  return (mode == SMALLEST ? update < old : update > old) || update != update ? update : old;
}

// A work-item owns `span` targets of `run` columns, and looks through all the updates for those.
// So there is no atomic, and floats add up in the same order on every run.
kernel void scatter_reduce(SCATTER_PARAMETERS, long span, int mode) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const long spans = (extent + span - 1) / span;
  const long own_run = item % runs;
  const long first = item / runs % spans * span;
  const long stop = min(first + span, extent);
  const long outer = item / runs / spans;
  for (long row = outer * picks; row < (outer + 1) * picks; ++row) {
    FOR_COLUMNS(column, own_run) {
      const long index = target(PASS(indices), row, column, index_inner, extent);
      if (index < first || index >= stop) {
        if (index_inner == 1) break;
        continue;
      }
      const long at = (outer * extent + index) * inner + column;
      STORE(out, at, combine(mode, LOAD(out, at), LOAD(updates, row * inner + column)));
    }
  }
}
