// out[outer, pick, inner] = data[outer, indices[outer, pick, inner], inner]. A work-item makes
// `share` consecutive elements.

kernel void gather_elements(BUFFER(data), BUFFER(indices), BUFFER(out), long extent, long picks,
                            long inner, long count, int share) {
  const long first = get_global_id(0) * share;
  if (first >= count) return;
  const long row = first / inner;
  long column = first - row * inner, outer = row / picks, pick = row - outer * picks;
  for (long i = first; i < first + share && i < count; ++i) {
    long index = LOAD(indices, i);
    if (index < 0) index += extent;
    const bool valid = index >= 0 && index < extent;
    STORE(out, i, valid ? LOAD(data, (outer * extent + index) * inner + column) : 0);
    if (++column < inner) continue;
    column = 0;
    if (++pick < picks) continue;
    pick = 0;
    ++outer;
  }
}
