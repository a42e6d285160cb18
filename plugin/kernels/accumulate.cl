// Running sums or products along the middle axis of [outer, length, inner]. The axis is cut into
// chunks. With several, a first launch writes the total of each, and the second starts from those.
kernel void accumulate(BUFFER(in), BUFFER(totals), BUFFER(out), long length, long inner, long chunk,
                       int product, int exclusive, int reverse, int totals_only, long items) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const long chunks = (length + chunk - 1) / chunk;
  const long own_chunk = item / inner % chunks;
  const long column = item / inner / chunks * length * inner + item % inner;

  VALUE(totals) running = product;
  for (long back = totals_only ? 0 : own_chunk; back > 0; --back) {
    const VALUE(totals) total = LOAD(totals, item - back * inner);
    running = product ? running * total : running + total;
  }
  const long stop = min((own_chunk + 1) * chunk, length);
  for (long step = own_chunk * chunk; step < stop; ++step) {
    const long at = column + (reverse ? length - 1 - step : step) * inner;
    const VALUE(totals) before = running;
    running = product ? running * LOAD(in, at) : running + LOAD(in, at);
    if (!totals_only) STORE(out, at, exclusive ? before : running);
  }
  if (totals_only) STORE(totals, item, running);
}
