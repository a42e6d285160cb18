// Softmax along rows, or with LOGARITHM its logarithm.
kernel void softmax(BUFFER(in), BUFFER(out), long rows, int length) {
  BEGIN_ROW(rows);
  const long start = row * length;
  real x;

  real highest = -INFINITY;
  FOR_ROW(i, length) {
    LOAD_UP_TO(x, in, start + i, length - i, -INFINITY);
    highest = x > highest ? x : highest;
  }
  const float shift = ROW_MAX(highest);

  real sum = 0.0f;
  FOR_ROW(i, length) {
    LOAD_UP_TO(x, in, start + i, length - i, -INFINITY);
    sum += fast_exp(x - shift);
  }
  const float total = ROW_SUM(sum);
  const float factor = LOGARITHM ? log(total) : 1.0f / total;

  if (active) FOR_ROW(i, length) {
    LOAD_UP_TO(x, in, start + i, length - i, 0.0f);
    const real result = LOGARITHM ? x - shift - factor : fast_exp(x - shift) * factor;
    STORE_UP_TO(out, start + i, length - i, result);
  }
}
