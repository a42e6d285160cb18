// The block of block_steps.cl as a launch. A work-group keeps the weights of one group of slabs, and
// takes pieces of that group in turn.

INLINE Form own_form(void) {
  Form f;
#define BLOCK_FORM(form, before, after, projected) f = form;
  switch (0) { BLOCK_EPILOGUES }
  f.steps = STEPS;
  f.warps = WARPS;
  return f;
}

kernel __attribute__((reqd_work_group_size(32 * WARPS, 1, 1))) void depthwise_block(
    BUFFER(in), BUFFER(w), BUFFER(out), EPILOGUE_PARAMETERS, BUFFER(inner), BlockSizes size ALARM_PARAMETER) {
  local uchar memory[LOCAL_BYTES] __attribute__((aligned(128)));
#ifdef LIMITED_TO
  KEEP_RESIDENT(LIMITED_TO);
#endif
  const Form f = own_form();
  const Block b = {BYTES(in), BYTES(w), BYTES(columns), BYTES(residual), BYTES(inner), BYTES(out),
                   4 * EPILOGUE_COLUMNS * columns_stride, EPILOGUE_RESIDUAL, size, ALARM};
  const uint groups = f.projects ? 1 : size.groups;
  const int first_slab = (uint)get_group_id(0) % groups * size.slabs;
  const int stride = (uint)get_num_groups(0) / groups * size.together;
  int tile = (uint)get_group_id(0) / groups * size.together;
  stage_weights(&b, f, first_slab, memory);
  stage_inputs(&b, f, tile, memory);
  uint seen = 0;
  NO_UNROLL for (; tile < size.tiles; tile += stride) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    filter_tiles(&b, f, tile, first_slab, memory, &seen);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (tile + stride < size.tiles) stage_inputs(&b, f, tile + stride, memory);
    if (f.projects) project_tiles(&b, f, tile, memory, &seen);
  }
  raise_if(seen, b.alarm);
}
