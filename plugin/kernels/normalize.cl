// Layer norm along rows, or without CENTRE the RMS norm. The variance is taken about the mean in a
// pass of its own, since the one-pass formula cancels when the mean is large.
kernel void normalize_rows(BUFFER(in), long in_stride, BUFFER(out), long rows, int length,
                           float epsilon, EPILOGUE_PARAMETERS ALARM_PARAMETER) {
  BEGIN_ROW(rows);
  const long start = row * in_stride;
  real x;

#if CENTRE
  real sum = 0.0f;
  FOR_ROW(i, length) {
    LOAD_UP_TO(x, in, start + i, length - i, 0.0f);
    sum += x;
  }
  const float mean = ROW_SUM(sum) / length;
#else
  const float mean = 0.0f;
#endif

  real squares = 0.0f;
  FOR_ROW(i, length) {
    LOAD_UP_TO(x, in, start + i, length - i, mean);
    squares += (x - mean) * (x - mean);
  }
  const float scale = 1.0f / sqrt(ROW_SUM(squares) / length + epsilon);

  if (active) FOR_ROW(i, length) {
    LOAD_UP_TO(x, in, start + i, length - i, mean);
    FINISH_REAL(out, row * length + i, i, length - i, (x - mean) * scale);
  }
}
