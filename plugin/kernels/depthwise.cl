// Depthwise convolution, channels-last, with weights [ky, kx, padded channels]. A work-item makes
// TILE neighbouring outputs of one line at a time, so that they share the inputs that they load. On
// a GPU it takes one tile and one vector of channels; on a CPU, a whole line.

#define SPAN ((TILE - 1) * STRIDE_X + (KERNEL_X - 1) * DILATION_X + 1)
#define CHANNELS_LEFT (RAGGED ? channels - c : WIDTH)
#if KERNEL_Y <= 3 && TILE == 1 && !WHOLE_LINES
#define UNROLL_ROWS UNROLL
#else
#define UNROLL_ROWS NO_UNROLL
#endif

#if defined(NVIDIA) && WIDTH == 8
// A branch around the load and its conversion would let only one load be in flight at a time.
INLINE real load_if(global const ushort* at, int wanted) {
  uint a = 0, b = 0, c = 0, d = 0;
  asm("{.reg .pred p; setp.ne.s32 p, %5, 0; @p ld.global.nc.v4.b32 {%0,%1,%2,%3}, [%4];}"
      : "+r"(a), "+r"(b), "+r"(c), "+r"(d)
      : "l"(at), "r"(wanted));
  return (real)(FROM_PAIR(in, a), FROM_PAIR(in, b), FROM_PAIR(in, c), FROM_PAIR(in, d));
}
#define LOAD_INPUT(into, i, wanted) into = load_if(POINTER(in) + (i), wanted)
#else
#define LOAD_INPUT(into, i, wanted) \
  if (wanted) LOAD_UP_TO(into, in, i, CHANNELS_LEFT, 0.0f)
#endif

kernel void depthwise(BUFFER(in), BUFFER(w), BUFFER(out), int2 in_size, int2 out_size, int2 pads,
                      int stride_y, int dilation_y, int channels, int items, EPILOGUE_PARAMETERS ALARM_PARAMETER) {
  const uint item = get_global_id(0);
  if (item >= items) return;
  const uint vectors = (channels + WIDTH - 1) / WIDTH;
#if WHOLE_LINES
  const uint line = item;
#else
  const uint tiles = (out_size.s1 + TILE - 1) / TILE;
  const uint tile = item / vectors, line = tile / tiles;
  const int c = (item - tile * vectors) * WIDTH, x = (tile - line * tiles) * TILE;
#endif
  const uint image = line / out_size.s0;
  const int top = (line - image * out_size.s0) * stride_y - pads.s0;

#if WHOLE_LINES
  for (int x = 0; x < out_size.s1; x += TILE)
    for (int next = 0; next < channels; next += WIDTH)
#endif
    {
#if WHOLE_LINES
      // Unless RAGGED, a last vector that would be short overlaps the one before it.
      const int c = RAGGED ? next : min(next, channels - WIDTH);
#endif
      const int left = x * STRIDE_X - pads.s1;
      real sums[TILE];
      UNROLL for (int t = 0; t < TILE; ++t) sums[t] = 0.0f;

      UNROLL_ROWS for (int ky = 0; ky < KERNEL_Y; ++ky) {
        const int y = top + ky * dilation_y;
        // Without a branch, a GPU has the loads of all rows in flight together.
        const bool row_inside = (uint)y < in_size.s0;
        if ((WHOLE_LINES || TILE > 1) && !row_inside) continue;
        const long row = ((long)image * in_size.s0 + y) * in_size.s1 * channels + c;
        real taps[KERNEL_X];
        UNROLL for (int kx = 0; kx < KERNEL_X; ++kx) {
          taps[kx] = LOAD_REAL(w, ((ky * KERNEL_X + kx) * vectors) * WIDTH + c);
        }
        UNROLL for (int i = 0; i < SPAN; ++i) {
          real value = 0.0f;
          LOAD_INPUT(value, row + (left + i) * channels, row_inside & ((uint)(left + i) < in_size.s1));
          UNROLL for (int t = 0; t < TILE; ++t) {
            const int reach = i - t * STRIDE_X;
            if (reach >= 0 && reach % DILATION_X == 0 && reach / DILATION_X < KERNEL_X) {
              sums[t] += value * taps[reach / DILATION_X];
            }
          }
        }
      }
      UNROLL for (int t = 0; t < TILE; ++t) {
        const long i = ((long)line * out_size.s1 + x + t) * channels + c;
        if (x + t < out_size.s1) FINISH_REAL(out, i, c, CHANNELS_LEFT, sums[t]);
      }
    }
}
