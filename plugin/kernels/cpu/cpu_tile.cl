// For kernels that keep ROWS rows by VECTORS vectors of sums, across a panel of weights.

#define PANEL (VECTORS * WIDTH)
#define FOR_ROWS UNROLL for (int r = 0; r < ROWS; ++r)
#define FOR_VECTORS UNROLL for (int j = 0; j < VECTORS; ++j)

// A prefetch never faults, wherever it points.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(at) __builtin_prefetch((const void *)(size_t)(at), 0, 2)
#else
#define PREFETCH(at)
#endif
