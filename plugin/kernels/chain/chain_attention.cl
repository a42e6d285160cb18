// attention_tensor_core.cl as a link, whose tensors are (q, k, v, out, mask). A piece is a tile of
// queries of one head, for the first warpgroup.

typedef struct {
  struct {
    int batch, head, token;
  } strides[5];
  int mask_key, queries, keys;
  float scale;
  int heads;
} Heads;

INLINE void run_attention(local const Link* link, int piece, int warpgroup, local uchar* memory) {
  const Heads given = *(local const Heads*)link->values;
  const int2 head_tile = divide(piece, divisor((given.queries + TILE_QUERIES - 1) / TILE_QUERIES));
  const int2 batch_head = divide(head_tile.s0, divisor(given.heads));
  global uchar* starts[5];
  UNROLL for (int i = 0; i < 5; ++i) {
    const long at = batch_head.s0 * given.strides[i].batch + batch_head.s1 * given.strides[i].head;
    starts[i] = link->tensors[i] + at * (i == 4 ? sizeof(STORED(mask)) : 2);
  }
  const Head head = {starts[0], starts[1], starts[2], starts[3],
                     given.strides[0].token, given.strides[1].token,
                     given.strides[2].token, given.strides[3].token,
                     {starts[4], given.strides[4].token, given.mask_key},
                     given.queries, given.keys, given.scale};
  await_inputs();
  if (warpgroup == 0) attend(&head, head_tile.s1 * TILE_QUERIES, memory);
}
