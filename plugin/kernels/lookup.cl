// out[pick, k] = the weight at column indices[pick] and k. A work-item takes SHARE elements.
kernel void lookup(BUFFER(w), BUFFER(table), BUFFER(indices), BUFFER(out), MatrixShape shape,
                   long items ALARM_PARAMETER) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const int shares = (shape.k + SHARE - 1) / SHARE;
  const long pick = item / shares;
  const int first = (item - pick * shares) * SHARE;

  long index = LOAD(indices, pick);
  if (index < 0) index += shape.n;
  const bool valid = index >= 0 && index < shape.n;
  const uint column = valid ? index : 0;
  for (int k = first; k < min(first + SHARE, shape.k); ++k) {
    const float2 coding = coding_at(PASS(table), shape, column, k);
    const float weight = LOAD(w, place_of(shape, column, k)) * coding.x + coding.y;
    STORE(out, pick * shape.k + k, WATCHED(valid ? weight : 0.0f, ALARM));
  }
}
