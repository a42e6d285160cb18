// The arguments of cpu_gemm.cl and cpu_separable.cl.
#ifdef __cplusplus
#pragma once
#include "lowering/shared_struct.hpp"
namespace tonnage::plugin::shared {
#endif

typedef struct {
  Int height, width, out_height, out_width, taps_y, taps_x;
  Int stride_y, stride_x, dilation_y, dilation_x, pad_y, pad_x;
} Geometry;

// Strides are in elements. In a convolution, a row of `a` is a pixel.
typedef struct {
  Long a_batch, a_row, w_batch, out_batch, out_row;
  Int m, n, run, item_panels, column_batch;
  Geometry geometry;
} Product;
HAS_SIZE(Product, 112);

typedef struct {
  Int height, width, out_height, out_width, taps_y, stride_y, pad_y, pad_x, channels, n;
} SeparableGeometry;
HAS_SIZE(SeparableGeometry, 40);

#ifdef __cplusplus
}  // namespace tonnage::plugin::shared
#endif
