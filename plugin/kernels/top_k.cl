// A stable merge sort in which every element finds its own place, and which keeps only the first k
// of each sorted run. A run covers `span` elements of a row, and is stored in min(span, k) places.

INLINE bool is_less(VALUE(values) a, VALUE(values) b) { return (a < b) | ((b != b) & (a == a)); }

INLINE bool precedes(VALUE(values) a, VALUE(values) b) {
  return LARGEST ? is_less(b, a) : is_less(a, b);
}

// The first runs, by counting. A work-item places `share` elements of one run.
kernel void top_k_count(BUFFER(values), BUFFER(indices), BUFFER(out), BUFFER(out_indices),
                        long length, long k, int span, int share, long items) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const int shares = (span + share - 1) / share;
  const long run = item / shares;
  const long runs_per_row = (length + span - 1) / span;
  const long row = run / runs_per_row;
  const long start = (run - row * runs_per_row) * span;
  const long source = row * length + start;
  const int count = min((long)span, length - start);
  const int kept = min((long)span, k);

  const int first = (item - run * shares) * share;
  for (int i = first; i < min(first + share, count); ++i) {
    const VALUE(values) value = LOAD(values, source + i);
    int rank = 0;
    for (int j = 0; j < i; ++j) rank += !precedes(value, LOAD(values, source + j));
    for (int j = i + 1; j < count; ++j) rank += precedes(LOAD(values, source + j), value);
    if (rank >= kept) continue;
    STORE(out, run * kept + rank, value);
    if (INDICES) STORE(out_indices, run * kept + rank, start + i);
  }
}

// Merges runs in pairs. A work-item searches the other run for the place of one element.
kernel void top_k_merge(BUFFER(values), BUFFER(indices), BUFFER(out), BUFFER(out_indices),
                        long length, long k, long span, long items) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const long kept = min(span, k);
  const long runs_per_row = (length + span - 1) / span;
  const long row = item / kept / runs_per_row;
  const long run = item / kept % runs_per_row;
  const long place = item % kept;
  if (place >= length - run * span) return;

  const VALUE(values) value = LOAD(values, item);
  const long other = (row * runs_per_row + (run ^ 1)) * kept;
  long low = 0;
  long high = clamp(length - (run ^ 1) * span, 0L, kept);
  while (low < high) {
    const long middle = (low + high) / 2;
    const VALUE(values) rival = LOAD(values, other + middle);
    if (run & 1 ? !precedes(value, rival) : precedes(rival, value)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const long merged_kept = min(2 * span, k);
  if (place + low >= merged_kept) return;
  const long to = (row * ((runs_per_row + 1) / 2) + run / 2) * merged_kept + place + low;
  STORE(out, to, value);
  if (INDICES) STORE(out_indices, to, LOAD(indices, item));
}

typedef struct {
  VALUE(values) value;
  long index;
} Entry;

#define ENTRY(place) {LOAD(out, heap + (place)), INDICES ? LOAD(out_indices, heap + (place)) : 0}
#define SET_ENTRY(place, entry)                                    \
  do {                                                             \
    STORE(out, heap + (place), entry.value);                       \
    if (INDICES) STORE(out_indices, heap + (place), entry.index);  \
  } while (0)

INLINE bool is_behind(Entry a, Entry b) {
  return precedes(b.value, a.value) | (!precedes(a.value, b.value) & (a.index > b.index));
}

// Puts an entry at or below `place` in a heap of `size`, whose root is the one furthest behind.
static void sink(BUFFER(out), BUFFER(out_indices), long heap, long size, long place, Entry entry) {
  for (long child = 2 * place + 1; child < size; child = 2 * place + 1) {
    const Entry left = ENTRY(child), right = ENTRY(child + (child + 1 < size));
    child += is_behind(right, left);
    const Entry last = ENTRY(child);
    if (!is_behind(last, entry)) break;
    SET_ENTRY(place, last);
    place = child;
  }
  SET_ENTRY(place, entry);
}

// For CPUs: a work-item keeps the best k of its row as a heap in the output, and then sorts them.
kernel void top_k_heap(BUFFER(values), BUFFER(indices), BUFFER(out), BUFFER(out_indices),
                       long length, long k) {
  const long row = get_global_id(0) * length;
  const long heap = get_global_id(0) * k;
  for (long i = k - 1; i >= 0; --i) {
    const Entry entry = {LOAD(values, row + i), i};
    sink(PASS(out), PASS(out_indices), heap, k, i, entry);
  }
  VALUE(values) worst = LOAD(out, heap);
  for (long i = k; i < length; ++i) {
    const Entry entry = {LOAD(values, row + i), i};
    if (LARGEST ? entry.value <= worst : entry.value >= worst) continue;
    if (!precedes(entry.value, worst)) continue;
    sink(PASS(out), PASS(out_indices), heap, k, 0, entry);
    worst = LOAD(out, heap);
  }
  for (long size = k - 1; size > 0; --size) {
    const Entry root = ENTRY(0), last = ENTRY(size);
    SET_ENTRY(size, root);
    sink(PASS(out), PASS(out_indices), heap, size, 0, last);
  }
}
