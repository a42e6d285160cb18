// normalize_held.cl as a link, whose tensors are (in, out, columns, residual). A piece has a row
// for each warp.

#define HELD 4
#define FOR_HELD(j, i) UNROLL for (int j = 0, i = get_local_id(0) % 32 * 8; j < HELD; ++j, i += 256)

DEFINE_EPILOGUES(normalize_epilogue, NORMALIZE_EPILOGUES)

typedef struct {
  int rows, length, in_stride, centres;
  float epsilon;
} Rows;

INLINE float warp_sum(real vector) {
  const float4 four = vector.lo + vector.hi;
  float sum = (four.s0 + four.s2) + (four.s1 + four.s3);
  UNROLL for (int distance = 16; distance > 0; distance /= 2) sum += exchange(sum, distance);
  return sum;
}

INLINE void run_normalize(local const Link* link, int piece, local uchar* memory) {
  const Rows given = *(local const Rows*)link->values;
  global uchar *in = link->tensors[0], *out = link->tensors[1], *residual = link->tensors[3];
  const int row = piece * (WORKERS / 32) + get_local_id(0) / 32, epilogue = link->epilogue;
  const int length = row < given.rows ? given.length : 0;
  const int residual_length = link->has_residual ? length : 0;
  const float share = 1.0f / given.length;
  stage_columns(link, link->tensors[2], 0, given.length, memory);
  await_inputs();

  uint4 inputs[HELD], residuals[HELD];
  FOR_HELD(j, i) inputs[j] = load_halves(in, row * given.in_stride + i, i < length);
  FOR_HELD(j, i) residuals[j] = load_halves(residual, row * length + i, i < residual_length);
  real x[HELD], sum = 0.0f, squares = 0.0f;
  FOR_HELD(j, i) sum += x[j] = widen(inputs[j]);
  const float mean = given.centres ? warp_sum(sum) * share : 0.0f;
  FOR_HELD(j, i) {
    x[j] = i < length ? x[j] - mean : (real)0.0f;
    squares += x[j] * x[j];
  }
  const float scale = rsqrt(warp_sum(squares) * share + given.epsilon);
  FOR_HELD(j, i) {
    if (i < length) {
      x[j] = normalize_epilogue(epilogue, x[j] * scale, residuals[j], memory, i, length);
      store_halves(out, row * length + i, x[j], true);
    }
  }
}
