#pragma once

#include "graph/ops.hpp"
#include "ops/attention.hpp"
#include "ops/gemm.hpp"

/// The layers that can be links of a chain. Each gives nothing where the device, the config or the
/// tensors rule that out.
namespace tonnage::plugin {

/// `problem` is as GpuGemm leaves it, and `extents` and `window` are those of gemm_problem.cl.
std::optional<LinkCall> ProductLink(const Lowering& lowering, const GemmProblem& problem,
                                    const Shape& extents, const Shape& window, bool wide_output);

/// `in` and `out` are dense and channels-last, and `w` is [taps, channels].
std::optional<LinkCall> DepthwiseLink(const Lowering& lowering, const Tensor& in, const Tensor& w,
                                      const Tensor& out, const ConvGeometry& conv,
                                      const Epilogue& epilogue);
std::optional<LinkCall> PoolLink(const Lowering& lowering, const Tensor& in, const Tensor& out,
                                 const graph::ops::Pool& op);

/// Along the middle axis of a dense [outer, length, inner].
std::optional<LinkCall> MeanLink(const Lowering& lowering, const Tensor& in, const Tensor& out,
                                 std::int64_t inner);

/// `problem` suits the tensor-core kernels.
std::optional<LinkCall> AttentionLink(const Lowering& lowering, const AttentionProblem& problem);

/// `in` and `out` are matrices, and `out` is dense.
std::optional<LinkCall> NormalizeLink(const Lowering& lowering, const Tensor& in, const Tensor& out,
                                      bool centre, float epsilon, const Epilogue& epilogue);

}  // namespace tonnage::plugin
