// Greedy non-maximum suppression. A work-group takes one list: it keeps the first box still alive,
// and then tests all later ones against it at once.

// As (low, low, high, high), whichever two opposite corners were given.
INLINE float4 load_box(BUFFER(boxes), long box) {
  const float2 a = (float2)(LOAD_REAL(boxes, 4 * box), LOAD_REAL(boxes, 4 * box + 1));
  const float2 b = (float2)(LOAD_REAL(boxes, 4 * box + 2), LOAD_REAL(boxes, 4 * box + 3));
  return (float4)(a < b ? a : b, a < b ? b : a);
}

INLINE float area(float4 box) { return (box.z - box.x) * (box.w - box.y); }

INLINE bool overlaps(float4 a, float4 b, float threshold) {
  const float4 common = (float4)(a.xy > b.xy ? a.xy : b.xy, a.zw < b.zw ? a.zw : b.zw);
  if (!(common.z > common.x && common.w > common.y)) return false;
  return area(common) > threshold * (area(a) + area(b) - area(common));
}

kernel void suppress(BUFFER(boxes), BUFFER(eligible), BUFFER(threshold), BUFFER(alive),
                     BUFFER(out), int count, int max_kept) {
  const long list = get_group_id(0);
  const long first = list * count;
  const int worker = get_local_id(0);
  const int workers = get_local_size(0);
  const float limit = LOAD_REAL(threshold, 0);
  for (int i = worker; i < count; i += workers) STORE(alive, first + i, LOAD(eligible, first + i));

  int best = 0;
  for (int kept = 0; kept < max_kept; ++kept) {
    // One barrier is enough: a worker that is ahead only strikes out boxes after `best`.
    barrier(CLK_GLOBAL_MEM_FENCE);
    while (best < count && !LOAD(alive, first + best)) ++best;
    if (worker == 0) STORE(out, list * max_kept + kept, best < count ? best : -1);
    const float4 box = load_box(PASS(boxes), first + min(best, count - 1));
    best = min(best + 1, count);
    for (int i = best + worker; i < count; i += workers) {
      if (LOAD(alive, first + i) && overlaps(box, load_box(PASS(boxes), first + i), limit)) {
        STORE(alive, first + i, 0);
      }
    }
  }
}
