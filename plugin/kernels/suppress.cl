// Greedy non-maximum suppression, with no sort. A work-group takes one list. Each worker keeps its
// own candidates packed in `alive`, and in one pass over them drops those that overlap the last box
// kept and finds its best for the next.

// As (low, low, high, high), whichever two opposite corners were given.
INLINE float4 load_box(BUFFER(boxes), long box) {
  const float2 a = (float2)(LOAD_REAL(boxes, 4 * box), LOAD_REAL(boxes, 4 * box + 1));
  const float2 b = (float2)(LOAD_REAL(boxes, 4 * box + 2), LOAD_REAL(boxes, 4 * box + 3));
  return (float4)(a < b ? a : b, a < b ? b : a);
}

INLINE float area(float4 box) { return (box.z - box.x) * (box.w - box.y); }

INLINE bool overlaps(float4 a, float4 b, float threshold) {
  const float4 common = (float4)(a.xy > b.xy ? a.xy : b.xy, a.zw < b.zw ? a.zw : b.zw);
  return (common.z > common.x) & (common.w > common.y) &
         (area(common) > threshold * (area(a) + area(b) - area(common)));
}

typedef struct {
  float score;
  int box;
} Candidate;

INLINE Candidate better(Candidate a, Candidate b) {
  return b.score > a.score || (b.score == a.score && b.box < a.box) ? b : a;
}

kernel void suppress(BUFFER(boxes), BUFFER(scores), BUFFER(overlap), BUFFER(lowest), BUFFER(alive),
                     BUFFER(out), int count, int lists_per_boxes, int has_lowest, int max_kept) {
  local Candidate bests[WORKERS];
  const Candidate none = {-INFINITY, INT_MAX};
  const long list = get_group_id(0);
  const long first_box = list / lists_per_boxes * count;
  const int worker = get_local_id(0);
  const float limit = LOAD_REAL(overlap, 0), least = LOAD_REAL(lowest, 0);
  global int *const own = POINTER(alive) + list * count + worker;

  Candidate best = none;
  long end = 0;
  for (long box = worker; box < count; box += WORKERS) {
    const Candidate candidate = {LOAD_REAL(scores, list * count + box), box};
    if (!(has_lowest ? candidate.score > least : candidate.score == candidate.score)) continue;
    best = better(best, candidate);
    own[end] = box;
    end += WORKERS;
  }

  int kept = 0;
  for (; kept < max_kept; ++kept) {
    for (int distance = WORKERS / 2; distance > 0; distance /= 2) {
      bests[worker] = best;
      barrier(CLK_LOCAL_MEM_FENCE);
      best = better(best, bests[worker ^ distance]);
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    const int chosen = best.box;
    if (chosen == none.box) break;
    if (worker == 0) STORE(out, list * max_kept + kept, chosen);

    const float4 corners = load_box(PASS(boxes), first_box + chosen);
    const long stop = end;
    best = none;
    end = 0;
    for (long i = 0; i < stop; i += WORKERS) {
      const Candidate candidate = {LOAD_REAL(scores, list * count + own[i]), own[i]};
      const float4 other = load_box(PASS(boxes), first_box + candidate.box);
      if (candidate.box == chosen || overlaps(corners, other, limit)) continue;
      best = better(best, candidate);
      own[end] = candidate.box;
      end += WORKERS;
    }
  }
  for (long i = kept + worker; i < max_kept; i += WORKERS) STORE(out, list * max_kept + i, -1);
}
