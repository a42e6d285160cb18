// Where the queries of attention stand among its keys, and how heads are rotated for that.
#ifdef __cplusplus
#pragma once
#include "lowering/shared_struct.hpp"
namespace tonnage::plugin::shared {
#endif

typedef struct {
  Int group;          // of query heads, which share a key head
  Int offset;         // the key at which query 0 stands, without a cache
  Int before, after;  // how many keys a query sees on each side of its own
  Int starts_stride;
  float softcap;
} Reach;
HAS_SIZE(Reach, 24);

// In elements.
typedef struct {
  Long batch, head, token;
} RowStrides;

typedef struct {
  RowStrides strides;  // of the cosines and the sines
  Int features, interleaved;
  Int by_feature;  // whether each feature has an angle, rather than each pair
  Int positions;   // the rows of a table, or -1 for a row for each token
} Angles;
HAS_SIZE(Angles, 40);

#ifdef __cplusplus
}  // namespace tonnage::plugin::shared
#endif
