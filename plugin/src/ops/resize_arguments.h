// The arguments of resize.cl.
#ifdef __cplusplus
#pragma once
#include "lowering/shared_struct.hpp"
namespace tonnage::plugin::shared {
#endif

// Coordinates are fixed-point numbers, so that the nearest element is the same on every device.
typedef struct {
  Long origin, step;
  Int in_size, out_size;
  Int radius;    // in taps, if ANTIALIAS is set
  float shrink;  // one over the filter's stretch
} Axis;
HAS_SIZE(Axis, 32);

#ifdef __cplusplus
}  // namespace tonnage::plugin::shared
#endif
