// Elementwise work, copies and zero padding as links, on up to four axes of any strides. Axes are
// numbered from the innermost. In a piece, each worker takes `repeats` runs of eight elements.

// Gives the coordinates of a run, and which of its lanes exist.
INLINE uint locate(const Walk* walk, int piece, int repeat, int at[4]) {
  int rest = (piece * walk->repeats + repeat) * WORKERS + get_local_id(0);
  UNROLL for (int axis = 0; axis < 4; ++axis) {
    const int parts = axis ? walk->extents[axis] : (walk->extents[0] + 7) / 8;
    const int2 split = divide(rest, divisor(parts));
    at[axis] = axis ? split.s1 : 8 * split.s1;
    rest = split.s0;
  }
  return rest ? 0 : lanes_between(0, walk->extents[0] - at[0]);
}

INLINE int offset_of(const int at[4], const int strides[4]) {
  return settle(at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3]);
}

INLINE int access_of(const Walk* walk, int tensor) { return walk->accesses >> 2 * tensor & 3; }

#ifdef MAP_LINK
INLINE real evaluate(int which, const real* in, const Walk* walk, Alarm alarm) {
  switch (which) { MAP_EPILOGUES }
  return in[0];
}

// Its tensors are the inputs and then the output, whose strides and access come last in the Walk.
INLINE void run_map(local const Link* link, int piece, Alarm alarm) {
  const Walk walk = *(local const Walk*)link->given.values;
  global uchar* out = link->tensors[walk.inputs];
  NO_UNROLL for (int repeat = 0; repeat < walk.repeats; ++repeat) {
    int at[4], offsets[kWalkInputs + 1];
    const uint lanes = settle(locate(&walk, piece, repeat, at));
    UNROLL for (int i = 0; i <= kWalkInputs; ++i) offsets[i] = offset_of(at, walk.strides[i]);
    if (repeat == 0) await_inputs();
    uint8 bits[kWalkInputs];
    real in[kWalkInputs];
    UNROLL for (int i = 0; i < kWalkInputs; ++i) {
      bits[i] = 0;
      if (i < walk.inputs) {
        bits[i] = load_lanes(link->tensors[i], offsets[i], walk.strides[i][0], lanes,
                             access_of(&walk, i));
      }
    }
    UNROLL for (int i = 0; i < kWalkInputs; ++i) in[i] = decode(bits[i], access_of(&walk, i));
    store_lanes(out, offsets[kWalkInputs], walk.strides[kWalkInputs][0],
                evaluate(link->given.epilogue, in, &walk, alarm), lanes,
                access_of(&walk, kWalkInputs));
  }
}
#endif

// Its tensors are (unused, in, out). The strides of inputs 1 and 2 hold the extents of `in`, and
// the padding before it.
INLINE void run_pad(local const Link* link, int piece, uint* seen) {
  const Walk walk = *(local const Walk*)link->given.values;
  const int *extents = walk.strides[1], *before = walk.strides[2];
  NO_UNROLL for (int repeat = 0; repeat < walk.repeats; ++repeat) {
    int at[4];
    const uint lanes = locate(&walk, piece, repeat, at);
    const int to = offset_of(at, walk.strides[kWalkInputs]);
    UNROLL for (int axis = 0; axis < 4; ++axis) at[axis] -= before[axis];
    uint inside = lanes & lanes_between(-at[0], extents[0] - at[0]);
    UNROLL for (int axis = 1; axis < 4; ++axis) {
      inside = (uint)at[axis] < extents[axis] ? inside : 0;
    }
    const int from = offset_of(at, walk.strides[0]), access = access_of(&walk, 0);
    if (repeat == 0) await_inputs();
    const uint8 bits = load_lanes(link->tensors[1], from, walk.strides[0][0], inside, access);
    const int out_access = access_of(&walk, kWalkInputs);
    const real x = decode(bits, access);
    store_lanes(link->tensors[2], to, walk.strides[kWalkInputs][0], x, lanes, out_access);
    watch_halves(seen, narrow(x), access & ~out_access & kIsF32);
  }
}
