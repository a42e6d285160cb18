// The arguments of a depthwise block: see block_steps.cl.
#ifdef __cplusplus
#pragma once
#include "lowering/shared_struct.hpp"
namespace tonnage::plugin::shared {
#endif

typedef struct {
  Int images, in_h, in_w, channels, out_h, out_w, pad_top, pad_left, expanded, n;
  Int span;           // the places of a strip that one image has: 16, or 8 if two share it
  Int strip_width;    // the places that give outputs
  Int strips, bands;  // of an image
  Int tiles;
  Int together;                                              // the tiles of a piece
  Int groups;                                                // of slabs
  Int slabs;                                                 // in each but the last
  Int slab_bytes;                                            // of its weights
  Int inputs_at, results_at;                                 // in local memory
  uint by_strips, by_bands, by_slabs, by_panels, by_chunks;  // the reciprocals of Divisors
} BlockSizes;
HAS_SIZE(BlockSizes, 104);

#ifdef __cplusplus
}  // namespace tonnage::plugin::shared
#endif
