// What the launches of all chains on a GPU have in common.
#ifdef __cplusplus
#pragma once
#include "lowering/shared_struct.hpp"
namespace tonnage::plugin::shared {
#endif

enum {
  kMostLinks = 32,  // a lane for each
  // An address is a byte offset, below the number of one of the launch's buffers.
  kBufferShift = 45,
};

// In device memory. The counters must be zero before a launch, which leaves them so. Each has a
// cache line to itself.
typedef struct {
  uint drawn[32], finished[32];
  ulong started[kMostLinks];  // nanoseconds, for PERF_COUNT
} ChainState;
HAS_SIZE(ChainState, 512);

#ifdef __cplusplus
}  // namespace tonnage::plugin::shared
#endif
