// out[outer, pick, inner] = data[outer, indices[outer, pick, inner], inner].
kernel void gather_elements(BUFFER(data), BUFFER(indices), BUFFER(out), long extent, long picks,
                            long inner, long items) {
  const long item = get_global_id(0);
  if (item >= items) return;
  long index = LOAD(indices, item);
  if (index < 0) index += extent;
  const long outer = item / (picks * inner);
  const bool valid = index >= 0 && index < extent;
  STORE(out, item, valid ? LOAD(data, (outer * extent + index) * inner + item % inner) : 0);
}
