#pragma once

#include "ops/gemm.hpp"
#include "ops/matrix_arguments.h"
#include "passes/matrices.hpp"
#include "passes/product_ops.hpp"

/// Products with a matrix: constant weights that are packed once, in the type that the model stores
/// them in, for any number of rows and for lookups.
namespace tonnage::plugin {

/// Weights [1, n, k] as they lie on the device.
struct Matrix {
  /// `table` is Compressed's, if `rows` are levels.
  Matrix(Lowering& lowering, const Tensor& rows, const std::optional<Tensor>& table, float zero,
         const WeightPacking& packing, bool keeps_entries_whole);
  /// In the layout of the device's products. Only `w`, `n` and `precision` of the problem count.
  static Matrix ForProducts(Lowering& lowering, const GemmProblem& problem,
                            const std::optional<Tensor>& table, float zero);

  /// Includes matrix.cl, and defines what that needs. It adds no argument.
  void Describe(KernelCall& call) const;
  shared::MatrixShape shape() const;

  std::int64_t n, k;
  WeightPacking packing;
  Tensor w;  ///< [1, n / panel_n, k / panel_k, panel_n, panel_k]

  /// [n / panel_n][runs][parts of an entry][panel_n], or with the last two swapped if entries are
  /// kept whole.
  std::optional<Tensor> table;
  bool has_whole_entries;
  std::int64_t runs = 1, entry_size = 0;
  float zero;
};

struct MatrixProduct {
  /// With a partner's, if the epilogue's residual is one: see JoinedProduct.
  struct Factor {
    Matrix matrix;
    Epilogue epilogue;
  };
  struct Norm {
    graph::ops::Normalize op;
    Epilogue epilogue;
  };

  /// Starts a call of a kernel that takes matrix_product.cl's MATRIX_PARAMETERS. `a` stands for the
  /// problem's, and `column_multiple` is that of the layout's other kernels.
  KernelCall Call(std::string_view file, std::string entry, const Tensor& a,
                  std::int64_t column_multiple, std::int64_t share = 0) const;

  GemmProblem problem;
  Matrix matrix;
  std::optional<Factor> partner;
  std::optional<Norm> norm;
};

/// Whether the MatMul being lowered has a matrix.
bool ReadsMatrix(const Lowering& lowering);

/// Lowers such a MatMul. `problem` has all but the weights and the precision.
void LowerMatrixProduct(Lowering& lowering, const GemmProblem& problem);

/// One for each layout. They give false, having launched nothing, where the rows are too many.
bool LaunchOnCpu(Lowering& lowering, const MatrixProduct& product);
bool LaunchPortably(Lowering& lowering, const MatrixProduct& product);
bool LaunchOnTensorCores(Lowering& lowering, const MatrixProduct& product);

/// The precision, or under f32 the 16 bits that constant weights have.
ElementType PackedType(const GemmProblem& problem);

/// The packings of gemm_tiled, and of gemm_mma and gemm_wgmma.
WeightPacking TiledPacking(const GemmProblem& problem);
WeightPacking TensorCorePacking(const GemmProblem& problem);

/// With the matrix that is the node's `input`, and its precision chosen. Its epilogue must be set.
GemmProblem WithWeights(Lowering& lowering, GemmProblem problem, int input);

}  // namespace tonnage::plugin
