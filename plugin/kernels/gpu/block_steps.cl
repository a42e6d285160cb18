// A depthwise convolution with the pointwise ones around it, on tensor cores.
//
// A tile is a few lines of a strip of 16 places. A warp takes a slab of 16 channels down a tile. It
// expands each line into a fragment, which stays in registers: the taps along x are that fragment
// moved by a place, and their weights are diagonal matrices. With a stride of 2, a line is two
// fragments, of its even and its odd pixels. The results are the projection's operands as they are.
//
// In a fragment, lane 4g + t has the places 2g and 2g + 1, and the channels from 4t on: the first
// two for each place, and then the other two.
//
// The host defines BLOCK_EPILOGUES as the cases of a switch, each a BLOCK_FORM, and the LINES of a
// tile. MOST_TAPS along an axis and MOST_STRIDE are of all forms.

#define FOR_TAPS(i, count) UNROLL for (int i = 0; i < MOST_TAPS; ++i) if (i < (count))
#define MOST_INPUT_LINES ((LINES - 1) * MOST_STRIDE + MOST_TAPS)
#define FOR_FRAGMENTS(i, count) UNROLL for (int i = 0; i < LINES_AT_ONCE * MOST_STRIDE; ++i) if (i < (count))
#define LINES_AT_ONCE (MOST_STRIDE == 1 ? 3 : 2)  // that share a load of the expansion's weights
#define CHUNK_BYTES 272  // eight channels of 16 places, with padding against bank conflicts

// The epilogue of the expansion or of the depthwise convolution. Its code comes between the bias,
// which is its first column vector, and the clamp.
typedef struct {
  int columns;
  bool is_biased;
  float low, high;
} Inner;

// All but `steps` must be constants.
typedef struct {
  int kernel_h, kernel_w, stride;
  bool expands, projects;
  Inner before, after;
  int number, steps, warps;
} Form;

typedef struct {
  global const uchar *in, *w, *columns, *residual, *inner;
  global uchar* out;
  int column_bytes;
  bool has_residual;
  BlockSizes size;
  Alarm alarm;
} Block;

typedef struct {
  int image, y, x;  // of its first output
} BlockTile;

enum { BEFORE, AFTER, PROJECTED };

INLINE real block_epilogue(int form, int part, real x, real residual, real c0, real c1, real c2) {
#define BLOCK_FORM(unused, before, after, projected) \
  if (part == BEFORE) { before } else if (part == AFTER) { after } else { projected }
  switch (form) { BLOCK_EPILOGUES }
#undef BLOCK_FORM
  return x;
}

// Tiles past the last have images that do not exist.
INLINE BlockTile block_tile(const Block* b, Form f, int index) {
  const int2 line_strip = divide(index, (Divisor){b->size.strips, b->size.by_strips});
  const int2 image_band = divide(line_strip.s0, (Divisor){b->size.bands, b->size.by_bands});
  const BlockTile tile = {image_band.s0 << (b->size.span == 8), image_band.s1 * LINES,
                          line_strip.s1 * b->size.strip_width};
  return tile;
}

// The image and the output's column at a place.
INLINE int2 place_in(const Block* b, BlockTile tile, int place) {
  return (int2)(tile.image + (place >= b->size.span), tile.x + (place & (b->size.span - 1)));
}

// The first line's pixel at a place, counted over all outputs, or a negative number if it has none.
INLINE int output_pixel(const Block* b, BlockTile tile, int place) {
  const int2 image_x = place_in(b, tile, place);
  const bool exists = (image_x.s0 < b->size.images) & (image_x.s1 < b->size.out_w) &
                      (image_x.s1 - tile.x < b->size.strip_width);
  return exists ? (image_x.s0 * b->size.out_h + tile.y) * b->size.out_w + image_x.s1 : -1;
}

INLINE int input_lines(Form f) { return (LINES - 1) * f.stride + f.kernel_h; }
INLINE int fragment_bytes(Form f) { return 2 * f.steps * CHUNK_BYTES; }
INLINE int input_bytes(Form f) { return input_lines(f) * f.stride * fragment_bytes(f); }
INLINE int all_slabs(const Block* b) { return (b->size.expanded + 15u) / 16; }
INLINE int all_panels(const Block* b) { return (b->size.n + 31u) / 32; }
// Local memory starts with room for three column vectors of each part.
INLINE int inner_at(const Block* b) { return 384 * all_panels(b); }
INLINE int weights_at(const Block* b) { return inner_at(b) + 384 * b->size.slabs; }

INLINE void stage_bytes(Form f, uint to, global const uchar* from, int bytes) {
  NO_UNROLL for (int at = get_local_id(0) * 16; at < bytes; at += f.warps * 512) {
    copy_async(to + at, from + at, true);
  }
}

INLINE void stage_weights(const Block* b, Form f, int first_slab, local uchar* memory) {
  const uint start = LOCAL_ADDRESS(memory);
  const int slabs = min(b->size.slabs, all_slabs(b) - first_slab);
  const int inner_bytes = 64 * (f.before.columns + f.after.columns);
  stage_bytes(f, start + weights_at(b), b->w + first_slab * b->size.slab_bytes,
              slabs * b->size.slab_bytes);
  stage_bytes(f, start + inner_at(b), b->inner + first_slab * inner_bytes, slabs * inner_bytes);
  stage_bytes(f, start, b->columns, b->column_bytes);
}

// As [tile][line][phase][chunk][the even places, then the odd ones], with zeros outside the image.
INLINE void stage_inputs(const Block* b, Form f, int first_tile, local uchar* memory) {
  const int chunks = 2 * f.steps, width = 16 * f.stride;
  const Divisor by_chunks = {chunks, b->size.by_chunks};
  NO_UNROLL for (int i = get_local_id(0); i < b->size.together * width * chunks; i += 32 * f.warps) {
    const int2 pixel_chunk = divide(i, by_chunks);
    const uint which = (uint)pixel_chunk.s0 / width, pixel = (uint)pixel_chunk.s0 % width;
    const int place = pixel / f.stride, phase = pixel % f.stride, channel = 8 * pixel_chunk.s1;
    const BlockTile tile = block_tile(b, f, first_tile + which);
    const int2 image_x = place_in(b, tile, place);
    const int x = image_x.s1 * f.stride + phase - b->size.pad_left;
    const int y = tile.y * f.stride - b->size.pad_top;
    const bool exists =
        (image_x.s0 < b->size.images) & ((uint)x < b->size.in_w) & (channel < b->size.channels);
    global const ushort* from = (global const ushort*)b->in + channel +
                                ((image_x.s0 * b->size.in_h + y) * b->size.in_w + x) * b->size.channels;
    const uint to = LOCAL_ADDRESS(memory) + b->size.inputs_at + which * input_bytes(f) +
                    phase * fragment_bytes(f) + pixel_chunk.s1 * CHUNK_BYTES +
                    (place % 2 * 8 + place / 2) * 16;
    UNROLL for (int line = 0; line < MOST_INPUT_LINES; ++line) {
      if (line >= input_lines(f)) break;
      copy_async(to + line * f.stride * fragment_bytes(f), from + line * b->size.in_w * b->size.channels,
                 exists & ((uint)(y + line) < b->size.in_h));
    }
  }
}

// These keep NaN.
INLINE uint larger_halves(uint a, uint b) {
  asm("max.NaN." HALF "x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

INLINE uint smaller_halves(uint a, uint b) {
  asm("min.NaN." HALF "x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// Rounding keeps the order of numbers, so it may come first.
INLINE uint clamped_halves(float2 pair, Inner inner) {
  uint halves;
  if (inner.low == 0.0f) {
    asm("cvt.rn.relu." HALF "x2.f32 %0, %1, %2;" : "=r"(halves) : "f"(pair.y), "f"(pair.x));
  } else {
    halves = pack_halves(pair.x, pair.y);
    if (inner.low > -INFINITY) halves = larger_halves(halves, pack_halves(inner.low, inner.low));
  }
  return inner.high < INFINITY ? smaller_halves(halves, pack_halves(inner.high, inner.high)) : halves;
}

INLINE void start_fragment(float* sums, Inner inner, const float4* columns) {
  const real_lanes bias = {inner.is_biased ? columns[0].xyxyzwzw : (real)0.0f};
  UNROLL for (int i = 0; i < 8; ++i) sums[i] = bias.at[i];
}

// Only the bits of `keep` stay, for the even place and the odd one.
INLINE uint4 finish_fragment(const Block* b, Form f, int part, const float* s, const float4* columns,
                             uint2 keep, uint* seen) {
  const Inner inner = part == BEFORE ? f.before : f.after;
  real x = block_epilogue(f.number, part, (real)(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]), 0.0f,
                          columns[0].xyxyzwzw, columns[1].xyxyzwzw, columns[2].xyxyzwzw);
#ifdef REPLAY
  x = x < inner.low ? (real)inner.low : x > inner.high ? (real)inner.high : x;
  return narrow(WATCHED(x, b->alarm)) & keep.xyxy;
#else
  const uint4 halves = (uint4)(clamped_halves(x.s01, inner), clamped_halves(x.s23, inner),
                               clamped_halves(x.s45, inner), clamped_halves(x.s67, inner)) & keep.xyxy;
  const bool is_stored = part == AFTER && !f.projects;
  if (is_stored || inner.low == -INFINITY || inner.high == INFINITY) watch_halves(seen, halves, true);
  return halves;
#endif
}

// The fragment, one place further on. The last place gets the first.
INLINE uint4 moved_on(uint4 fragment) {
  const int next = (get_local_id(0) + 4) % 32;
  return (uint4)(fragment.y, from_lane(fragment.x, next), fragment.w, from_lane(fragment.z, next));
}

// Adds one line of taps. `taps` has each one's diagonal for the first channels and for the others.
INLINE void add_taps(Form f, float* sums, const uint4* moved, const uint2* taps) {
  FOR_TAPS(x, f.kernel_w) {
    if (x % 2) continue;
    if (x + 1 < f.kernel_w) {
      mma(sums, (uint4)(moved[x].lo, moved[x + 1].lo), (uint2)(taps[x].x, taps[x + 1].x));
      mma(sums + 4, (uint4)(moved[x].hi, moved[x + 1].hi), (uint2)(taps[x].y, taps[x + 1].y));
    } else {
      short_mma(sums, moved[x].lo, taps[x].x);
      short_mma(sums + 4, moved[x].hi, taps[x].y);
    }
  }
}

INLINE void expand_lines(Form f, float (*sums)[8], int count, uint inputs, uint weights,
                         const float4* columns) {
  const int lane = get_local_id(0) % 32;
  FOR_FRAGMENTS(i, count) start_fragment(sums[i], f.before, columns);
  inputs += lane / 16 * CHUNK_BYTES + lane % 16 * 16;
  _Pragma("unroll 2") for (int step = 0; step < f.steps; ++step) {
    const uint4 w = load_matrices(weights + step * 512 + lane * 16);
    FOR_FRAGMENTS(i, count) {
      const uint4 a = load_matrices(inputs + i * fragment_bytes(f) + step * 2 * CHUNK_BYTES);
      mma(sums[i], a, w.lo);
      mma(sums[i] + 4, a, w.hi);
    }
  }
}

// A slab of an input that needs no expanding.
INLINE uint4 load_fragment(local const uchar* fragment, int slab) {
  const int g = get_local_id(0) % 32 / 4, t = get_local_id(0) % 4;
  local const uint2* even = (local const uint2*)(fragment + (2 * slab + t / 2) * CHUNK_BYTES) + 2 * g + t % 2;
  const uint2 first = even[0], second = even[16];
  return (uint4)(first.x, second.x, first.y, second.y);
}

// What a lane keeps on its way down a tile.
typedef struct {
  local uchar *inputs, *weights;
  local uint4* results;
  int slab, y;
  uint2 taps[MOST_TAPS][MOST_TAPS];
  float4 before[3], after[3];
  // The padding is zero after the expansion's epilogue, and so are a last slab's spare channels.
  uint has_channel;
  uint2 inside[MOST_STRIDE];
  int pixels[2];
  float expanded[LINES_AT_ONCE * MOST_STRIDE][8], sums[LINES][8];
} Descent;

INLINE void finish_line(const Block* b, Form f, Descent* d, int line, uint* seen) {
  const bool is_bounded = f.after.low > -INFINITY && f.after.high < INFINITY;
  const uint4 halves =
      finish_fragment(b, f, AFTER, d->sums[line], d->after, is_bounded ? ~0u : d->has_channel, seen);
  if (f.projects) {
    d->results[32 * line] = halves;
    return;
  }
  UNROLL for (int i = 0; i < 2; ++i) {
    const int at = (d->pixels[i] + line * b->size.out_w) * b->size.expanded + 16 * d->slab;
    if ((d->pixels[i] >= 0) & (d->y + line < b->size.out_h) & (d->has_channel != 0)) {
      ((global uint2*)((global ushort*)b->out + at))[get_local_id(0) % 4] = i ? halves.odd : halves.even;
    }
  }
}

// `line` is one of the input's, and a constant.
INLINE void filter_line(const Block* b, Form f, Descent* d, int line, uint* seen) {
  local uchar* fragments = d->inputs + line * f.stride * fragment_bytes(f);
  if (f.expands && line % LINES_AT_ONCE == 0) {
    const int left = input_lines(f) - line;
    expand_lines(f, d->expanded, (left < LINES_AT_ONCE ? left : LINES_AT_ONCE) * f.stride,
                 LOCAL_ADDRESS(fragments), LOCAL_ADDRESS(d->weights), d->before);
  }
  const uint has_line = (uint)(d->y * f.stride - b->size.pad_top + line) < b->size.in_h ? ~0u : 0;
  uint4 moved[MOST_TAPS];
  FOR_TAPS(x, f.kernel_w) {
    if (x >= f.stride) {
      moved[x] = moved_on(moved[x - f.stride]);
    } else if (f.expands) {
      moved[x] = finish_fragment(b, f, BEFORE, d->expanded[line % LINES_AT_ONCE * f.stride + x],
                                 d->before, d->inside[x] & has_line, seen);
    } else {
      moved[x] = load_fragment(fragments + x * fragment_bytes(f), d->slab);
    }
  }
  FOR_TAPS(y, f.kernel_h) {
    const int made = (line - y) / f.stride;
    if (line < y || (line - y) % f.stride || made >= LINES) continue;
    if (y == 0) start_fragment(d->sums[made], f.after, d->after);
    add_taps(f, d->sums[made], moved, d->taps[y]);
    if (y + 1 == f.kernel_h) finish_line(b, f, d, made, seen);
  }
}

// `which` counts among the piece's tiles, and `own` among its slabs.
INLINE void filter_slab(const Block* b, Form f, BlockTile tile, int which, int slab, int own,
                        local uchar* memory, uint* seen) {
  const int lane = get_local_id(0) % 32, g = lane / 4, t = lane % 4;
  Descent d;
  d.inputs = memory + b->size.inputs_at + which * input_bytes(f);
  d.weights = memory + weights_at(b) + own * b->size.slab_bytes;
  d.results = (local uint4*)(memory + b->size.results_at) + (which * b->size.slabs + own) * LINES * 32 + lane;
  d.slab = slab;
  d.y = tile.y;
  local const uint2* filters = (local const uint2*)(d.weights + (f.expands ? f.steps * 512 : 0)) + t;
  const uint diagonal = t == g / 2 ? 0xffffu << g % 2 * 16 : 0;
  FOR_TAPS(y, f.kernel_h) FOR_TAPS(x, f.kernel_w) d.taps[y][x] = filters[4 * (y * f.kernel_w + x)] & diagonal;
  local const float4* vectors = (local const float4*)(memory + inner_at(b)) +
                                4 * own * (f.before.columns + f.after.columns) + t;
  UNROLL for (int i = 0; i < 3; ++i) {
    d.before[i] = i < f.before.columns ? vectors[4 * i] : 0.0f;
    d.after[i] = i < f.after.columns ? vectors[4 * (f.before.columns + i)] : 0.0f;
  }
  d.has_channel = 16 * slab + 4 * t < b->size.expanded ? ~0u : 0;
  const int2 xs = (int2)(place_in(b, tile, 2 * g).s1, place_in(b, tile, 2 * g + 1).s1) * f.stride;
  UNROLL for (int phase = 0; phase < MOST_STRIDE; ++phase) {
    d.inside[phase] = as_uint2(as_uint2(xs + phase - b->size.pad_left) < (uint)b->size.in_w) & d.has_channel;
  }
  UNROLL for (int i = 0; i < 2; ++i) d.pixels[i] = output_pixel(b, tile, 2 * g + i);

  // A compiler may refuse to unroll a loop of this size.
#define LINE(i) if ((i) < MOST_INPUT_LINES && (i) < input_lines(f)) filter_line(b, f, &d, i, seen);
#define FIVE_LINES(i) LINE(i) LINE(i + 1) LINE(i + 2) LINE(i + 3) LINE(i + 4)
  FIVE_LINES(0) FIVE_LINES(5) FIVE_LINES(10) FIVE_LINES(15)
}

INLINE void filter_tiles(const Block* b, Form f, int first_tile, int first_slab, local uchar* memory,
                         uint* seen) {
  const Divisor slabs = {b->size.slabs, b->size.by_slabs};
  NO_UNROLL for (int unit = same_in_warp(get_local_id(0) / 32);
                 unit < b->size.together * b->size.slabs; unit += f.warps) {
    const int2 which_own = divide(unit, slabs);
    if (first_slab + which_own.s1 >= all_slabs(b)) continue;
    filter_slab(b, f, block_tile(b, f, first_tile + which_own.s0), which_own.s0,
                first_slab + which_own.s1, which_own.s1, memory, seen);
  }
}

// A warp makes 32 columns of one line at a time. Their weights end each slab's.
INLINE void project_tiles(const Block* b, Form f, int first_tile, local uchar* memory, uint* seen) {
  const int lane = get_local_id(0) % 32, panels = all_panels(b);
  const Divisor by_panels = {panels, b->size.by_panels};
  NO_UNROLL for (int unit = same_in_warp(get_local_id(0) / 32);
                 unit < b->size.together * LINES * panels; unit += f.warps) {
    const int2 line_panel = divide(unit, by_panels);
    const int which = (uint)line_panel.s0 / LINES, line = (uint)line_panel.s0 % LINES;
    const int column = 32 * line_panel.s1 + lane % 4 * 8;
    const BlockTile tile = block_tile(b, f, first_tile + which);
    int starts[2];
    bool exists[2];
    uint4 residuals[2];
    UNROLL for (int i = 0; i < 2; ++i) {
      const int pixel = output_pixel(b, tile, lane / 4 * 2 + i);
      starts[i] = (pixel + line * b->size.out_w) * b->size.n + column;
      exists[i] = (pixel >= 0) & (tile.y + line < b->size.out_h) & (column < b->size.n);
      residuals[i] = load_halves(b->residual, starts[i], exists[i] & b->has_residual);
    }
    local const uint4* a =
        (local const uint4*)(memory + b->size.results_at) + (which * b->size.slabs * LINES + line) * 32 + lane;
    local const uchar* w =
        memory + weights_at(b) + b->size.slab_bytes - 1024 * (panels - line_panel.s1) + 8 * lane;
    float sums[16];
    UNROLL for (int i = 0; i < 16; ++i) sums[i] = 0.0f;
    _Pragma("unroll 3") for (int slab = 0; slab < b->size.slabs; ++slab) {
      const uint4 fragment = a[slab * LINES * 32];
      UNROLL for (int i = 0; i < 4; ++i) {
        mma(sums + 4 * i, fragment, *(local const uint2*)(w + slab * b->size.slab_bytes + 256 * i));
      }
    }
    local const real* vectors = (local const real*)memory + column / 8;
    UNROLL for (int i = 0; i < 2; ++i) {
      const float* s = sums + 2 * i;
      real x = block_epilogue(f.number, PROJECTED, (real)(s[0], s[1], s[4], s[5], s[8], s[9], s[12], s[13]),
                              widen(residuals[i]), vectors[0], vectors[4 * panels], vectors[8 * panels]);
#ifdef REPLAY
      x = WATCHED(x, b->alarm);
#endif
      store_halves(b->out, starts[i], x, exists[i]);
      watch_halves(seen, narrow(x), exists[i]);
    }
  }
}
