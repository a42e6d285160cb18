// out[outer, pick, inner] = data[outer, indices[pick], inner]. A work-item copies RUN elements.
// With WIDE, an element is 16 bytes of any type.
kernel void gather(BUFFER(data), BUFFER(indices), BUFFER(out), long extent, long picks, long inner,
                   long items) {
  const long item = get_global_id(0);
  if (item >= items) return;
  const long runs = (inner + RUN - 1) / RUN;
  const long row = item / runs;
  const long first = (item - row * runs) * RUN;
  const long last = first + RUN < inner ? first + RUN : inner;

  long index = LOAD(indices, row % picks);
  if (index < 0) index += extent;
  const bool valid = index >= 0 && index < extent;
  const long from = valid ? (row / picks * extent + index) * inner : 0;
  for (long i = first; i < last; ++i) {
#if WIDE
    ((global uint4*)BYTES(out))[row * inner + i] =
        valid ? ((global const uint4*)BYTES(data))[from + i] : (uint4)0;
#else
    STORE(out, row * inner + i, valid ? LOAD(data, from + i) : 0);
#endif
  }
}
