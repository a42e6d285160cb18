// A depthwise convolution, or a pool, as a link. Extents::n counts channels and k
// taps. In a piece, each worker makes eight channels of Windowed::extent pixels.

#define TAPS_IN_FLIGHT 9

enum { WEIGH, TAKE_MAXIMUM, TAKE_AVERAGE };

#ifndef DEPTHWISE_EPILOGUES
#define DEPTHWISE_EPILOGUES
#endif
DEFINE_EPILOGUES(depthwise_epilogue, DEPTHWISE_EPILOGUES)

// `work` must be a constant. A pool's tensors are (a, out), and Windowed::option says whether an
// average counts the padding.
INLINE void run_window(local const Link* link, int piece, int work, local uchar* memory, uint* seen) {
  const bool is_pool = work != WEIGH;
  const Problem p = problem_of(link);
  const int channels = p.size.n, repeats = windowed(link)->extent, epilogue = link->given.epilogue;
  const bool has_residual = link->given.has_residual;
  global uchar* out = link->tensors[is_pool ? 1 : 2];
  const Divisor vectors = divisor(channels / 8);
  stage_columns(link, link->tensors[3], 0, channels, memory);

  NO_UNROLL for (int repeat = 0; repeat < repeats; ++repeat) {
    const int index = (piece * repeats + repeat) * WORKERS + get_local_id(0);
    const int2 pixel_vector = divide(index, vectors);
    const int channel = pixel_vector.s1 * 8, at = pixel_vector.s0 * channels + channel;
    const bool exists = pixel_vector.s0 < p.size.m;
    const Place pixel = row_place(&p, 0, pixel_vector.s0);
    real result = 0.0f;
    int inside = 0;
    NO_UNROLL for (int first = 0; first < p.size.k; first += TAPS_IN_FLIGHT) {
      uint4 weights[TAPS_IN_FLIGHT], inputs[TAPS_IN_FLIGHT];
      int offsets[TAPS_IN_FLIGHT];  // negative in the padding
      UNROLL for (int i = 0; i < TAPS_IN_FLIGHT; ++i) {
        const Place tap = tap_place(&p, first + i, channel, first + i < p.size.k);
        offsets[i] = settle(is_inside(&p, pixel, tap) ? pixel.offset + tap.offset : -1);
        if (!is_pool) {
          weights[i] = load_halves(p.w, (first + i) * channels + channel, first + i < p.size.k);
        }
      }
      if (repeat == 0 && first == 0) await_inputs();
      UNROLL for (int i = 0; i < TAPS_IN_FLIGHT; ++i) {
        inputs[i] = load_halves(p.a, offsets[i], offsets[i] >= 0);
      }
      UNROLL for (int i = 0; i < TAPS_IN_FLIGHT; ++i) {
        const real x = widen(inputs[i]);
        if (!is_pool) {
          result += x * widen(weights[i]);
        } else if (offsets[i] >= 0) {
          result = work == TAKE_AVERAGE ? result + x : inside == 0 ? x : x > result ? x : result;
          ++inside;
        }
      }
    }
    if (work == TAKE_AVERAGE) result *= 1.0f / (windowed(link)->option ? p.size.k : max(inside, 1));
    if (!is_pool) {
      const uint4 residual = load_halves(p.residual, at, exists & has_residual);
      result = depthwise_epilogue(epilogue, result, residual, memory, channel, channels);
    }
    store_halves(out, at, result, exists);
    if (!is_pool) watch_halves(seen, narrow(result), exists);
  }
}
