#pragma once

#include "lowering/lowering.hpp"

namespace tonnage::plugin {

struct Fused;

/// Elementwise work that a heavy kernel does on its result before storing it.
struct Epilogue {
  /// A `column_multiple` that suits a `real` of any width.
  static constexpr int kWidestReal = 16;

  /// Includes epilogue.cl and adds the arguments of its EPILOGUE_PARAMETERS. Each column vector is
  /// padded with zeros to a multiple of `column_multiple`. `out` stands in for absent buffers.
  void AddTo(KernelCall& call, const Tensor& out, std::int64_t column_multiple) const;
  /// For a kernel with several. It defines name_CODE and name_COLUMNS, and adds the arguments
  /// BUFFER(name) and int name_stride for the column vectors. There is no residual.
  void AddAs(std::string_view name, KernelCall& call, const Tensor& out,
             std::int64_t column_multiple) const;

  std::string code = "return x;";
  std::vector<graph::Constant> columns;  ///< f32 vectors, with an entry for each output column
  std::optional<Tensor> residual;        ///< with the type, shape and strides of the output
  bool has_exponential = false;          ///< as GELU and SiLU have, which takes registers
  std::int64_t first_column = 0;  ///< of `columns`, where the output is a part of a wider one
};

/// The epilogue fused to the node being lowered, which is empty if there is none. `out` is the
/// dense result: the node's output, with its axes in `order` if that is given, and then reshaped.
Epilogue EpilogueOf(Lowering& lowering, const Tensor& out, const Axes& order = {});
/// The same for an op whose operands are the node's inputs from `first_input` on.
Epilogue EpilogueOf(Lowering& lowering, const Fused& fused, int first_input, const Tensor& out,
                    const Axes& order = {});

}  // namespace tonnage::plugin
