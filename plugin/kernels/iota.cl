kernel void iota(BUFFER(out), long count) {
  const long i = get_global_id(0);
  if (i < count) STORE(out, i, i);
}
