// The block of block_steps.cl as a link, whose tensors are (in, w, out, columns, residual, inner).

INLINE Form link_form(Form f, int number, const Block* b) {
  f.number = number;
  f.steps = (b->size.channels + 15) / 16;
  f.warps = WORKERS / 32;
  return f;
}

INLINE void filter_piece(const Block* b, Form f, int first_tile, int first_slab, local uchar* memory,
                         uint* seen) {
  stage_weights(b, f, first_slab, memory);
  SYNC_ON(INPUTS_READY, CHAIN_ITEMS);
  stage_inputs(b, f, first_tile, memory);
  asm volatile("cp.async.wait_all;" ::: "memory");
  SYNC_ON(0, WORKERS);
  filter_tiles(b, f, first_tile, first_slab, memory, seen);
}

INLINE void run_block(local const Link* link, int piece, local uchar* memory, uint* seen) {
  const Block b = {link->tensors[0], link->tensors[1], link->tensors[3], link->tensors[4],
                   link->tensors[5], link->tensors[2],
                   4 * link->given.columns * link->given.columns_stride, link->given.has_residual,
                   *(local const BlockSizes*)link->given.values};
  const int2 tile_slab = divide(piece, divisor(b.size.groups)) * (int2)(b.size.together, b.size.slabs);
  const int number = same_in_warp(link->given.epilogue);
#define BLOCK_FORM(form, before, after, projected)                                     \
  filter_piece(&b, link_form(form, number, &b), tile_slab.s0, tile_slab.s1, memory, seen); \
  break;
  switch (number) { BLOCK_EPILOGUES }
#undef BLOCK_FORM
  if (b.size.n == 0) return;
  SYNC_ON(0, WORKERS);
  project_tiles(&b, link_form((Form){0}, number, &b), tile_slab.s0, memory, seen);
}
