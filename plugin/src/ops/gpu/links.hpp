#pragma once

#include "ops/gemm.hpp"

/// The layers that can be links of a chain. Each gives nothing where the device, the config or the
/// tensors rule that out.
namespace tonnage::plugin {

bool CanChain(const Lowering& lowering);

/// `problem` is as GpuGemm leaves it, and `extents` and `window` are those of gemm_problem.cl.
std::optional<LinkCall> ProductLink(const Lowering& lowering, const GemmProblem& problem,
                                    const Shape& extents, Shape window);

/// `in` and `out` are dense and channels-last, and `w` is [taps, channels].
std::optional<LinkCall> DepthwiseLink(const Lowering& lowering, const Tensor& in, const Tensor& w,
                                      const Tensor& out, const ConvGeometry& conv,
                                      const Epilogue& epilogue);
std::optional<LinkCall> MaxPoolLink(const Lowering& lowering, const Tensor& in, const Tensor& out,
                                    const ConvGeometry& window);

/// `in` and `out` are matrices.
std::optional<LinkCall> NormalizeLink(const Lowering& lowering, const Tensor& in, const Tensor& out,
                                      bool centre, float epsilon, const Epilogue& epilogue);

}  // namespace tonnage::plugin
