#pragma once

#include "chains/link_call.hpp"
#include "ops/gpu/depthwise_block.hpp"
#include "ops/gpu/gpu_attention.hpp"
#include "ops/gpu/gpu_gemm.hpp"
#include "ops/work.hpp"

/// The layers that can be links of a chain. Each gives nothing where the tensors rule that out.
namespace tonnage::plugin {

/// These two are for operands that suit the tensor cores.
std::optional<LinkCall> LinkFor(const Lowering& lowering, const GpuGemm& gemm);
std::optional<LinkCall> LinkFor(const Lowering& lowering, const AttentionProblem& problem);

std::optional<LinkCall> LinkFor(const Lowering& lowering, const DepthwiseWork& work);
std::optional<LinkCall> LinkFor(const Lowering& lowering, const BlockWork& work);
std::optional<LinkCall> LinkFor(const Lowering& lowering, const PoolWork& work);
std::optional<LinkCall> LinkFor(const Lowering& lowering, const ReduceWork& work);
std::optional<LinkCall> LinkFor(const Lowering& lowering, const NormalizeWork& work);

}  // namespace tonnage::plugin
