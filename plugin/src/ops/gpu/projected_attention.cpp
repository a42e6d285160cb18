#include "passes/projected_attention.hpp"

#include "ops/folded_norm.hpp"
#include "ops/gpu/gpu_gemm.hpp"
#include "ops/gpu/sequence_arguments.h"
#include "ops/matrix.hpp"

namespace tonnage::plugin {
namespace {

/// Its rows are [sequence, token], and its `out` is the attention's.
GemmProblem ProjectionOf(Lowering& lowering, const ProjectedAttention& op) {
  const Shape& shape = op.result.shape;
  const ElementType precision = lowering.options().precision;
  GemmProblem problem = {.m = shape[0] * shape[2],
                         .n = lowering.View(1).shape.back(),
                         .k = lowering.View(0).shape.back()};
  Tensor rows = lowering.View(0);
  if (op.is_token_major)
    rows = lowering.Reshaped(rows, {shape[2], shape[0], problem.k}).Permuted({1, 0, 2});
  problem.a = lowering.Reshaped(rows, {1, problem.m, problem.k});
  problem.out = lowering.Allocate(precision, {1, problem.m, shape[1] * shape[3]});
  if (const auto* fused = op.product.As<Fused>()) {
    problem.epilogue = EpilogueOf(lowering, *fused, 2, problem.out);
    ApplyFoldedNorm(lowering, *fused, 2, problem);
  }
  return WithWeights(lowering, std::move(problem), 1);
}

void LowerProjectedAttention(Lowering& lowering, const ProjectedAttention& op) {
  constexpr std::int64_t kItems = 384;
  const Shape& shape = op.result.shape;
  const GemmProblem problem = ProjectionOf(lowering, op);
  Tensor mask = problem.out;
  mask.strides = Shape(4);
  if (op.attention.has_mask) {
    mask = lowering.View(lowering.InputCount() - 1)
               .BroadcastTo({shape[0], shape[1], shape[2], shape[2]});
  }

  KernelCall call("projected_attention.cl", "projected_attention");
  GpuGemm(lowering, problem, TensorCorePacking(problem)).AddTo(call);
  call.Buffer("mask", mask)
      .Struct(shared::Sequences{.tokens = shape[2],
                                .tiles = op.Tiles(),
                                .width = shape[1] * shape[3],
                                .queries = op.first_columns[0],
                                .keys = op.first_columns[1],
                                .values = op.first_columns[2],
                                .mask_sequence = mask.strides[0],
                                .mask_head = mask.strides[1],
                                .mask_query = mask.strides[2],
                                .mask_key = mask.strides[3],
                                .scale = op.attention.scale})
      .Define("TILE_M", op.kTileRows)
      .Define("TILE_N", 3 * op.kTileColumns)
      .Define("TEAMS", 2)
      .Define("STAGES", 4)
      .Define("PLACES", op.Places())
      .Define("HEAD_SIZE", shape[3])
      .Define("CAUSAL", op.attention.causal)
      .Define("MASKED", op.attention.has_mask)
      .Define("MASK_SHARED", mask.strides[2] == 0)
      .Groups({std::min<std::int64_t>(op.Tiles(), lowering.device().compute_units), 1, 1},
              {kItems, 1, 1})
      .Flops(problem.Flops() + 4 * op.result.Count() * shape[2])
      .NeedsSm90a();
  for (const std::string_view file :
       {"nvidia_ptx.cl", "gemm_stages.cl", "folded_norm_warp.cl", "gemm_tensor_core.cl",
        "hopper_ptx.cl", "gemm_ring.cl", "gemm_multiply.cl", "sequence_arguments.h"}) {
    call.Include(file);
  }
  lowering.Launch(call);
  lowering.SetOutput(0, lowering.Reshaped(problem.out, {shape[0], shape[2], shape[1], shape[3]})
                            .Permuted({0, 2, 1, 3}));
}

const Lowers<ProjectedAttention> kProjectedAttention(LowerProjectedAttention);

}  // namespace
}  // namespace tonnage::plugin
