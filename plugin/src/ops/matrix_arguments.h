// The arguments of the kernels that read a Matrix.
#ifdef __cplusplus
#pragma once
#include "lowering/shared_struct.hpp"
namespace tonnage::plugin::shared {
#endif

// `packed_n` and `packed_k` include the padding. `zero` is Compressed's.
typedef struct {
  Int n, k, packed_n, packed_k, runs;
  float zero;
} MatrixShape;
HAS_SIZE(MatrixShape, 24);

// Strides are in elements. `share` is the panels or the rows that a CPU's work-item takes.
typedef struct {
  Long a_row, out_row;
  MatrixShape matrix;
  Int m, share;
  float epsilon;
} MatrixRows;
HAS_SIZE(MatrixRows, 56);

#ifdef __cplusplus
}  // namespace tonnage::plugin::shared
#endif
