// The arguments of projected_attention.cl, beside those of its product.
#ifdef __cplusplus
#pragma once
#include "lowering/shared_struct.hpp"
namespace tonnage::plugin::shared {
#endif

typedef struct {
  Int tokens, tiles;
  Int width;                  // of all heads
  Int queries, keys, values;  // the first column of each
  Int mask_sequence, mask_head, mask_query, mask_key;
  float scale;
} Sequences;
HAS_SIZE(Sequences, 44);

#ifdef __cplusplus
}  // namespace tonnage::plugin::shared
#endif
