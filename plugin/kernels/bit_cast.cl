// Copies elements of BITS bits, whatever their types.
kernel void bit_cast(BUFFER(in), BUFFER(out), long items) {
  const long item = get_global_id(0);
  if (item < items) CAT(store_u, BITS)(BYTES(out), item, CAT(load_u, BITS)(BYTES(in), item));
}
