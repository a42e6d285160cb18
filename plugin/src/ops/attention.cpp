#include "ops/attention.hpp"

#include "graph/ops/attention.hpp"
#include "passes/precision_rule.hpp"

namespace tonnage::plugin {
namespace {

using graph::ops::Attention;

void LowerAttention(Lowering& lowering, const Attention& op) {
  const ElementType type = lowering.options().precision;
  const Shape& shape = lowering.OutputType().shape;
  const auto operand = [&](int index) {
    const Tensor tensor = lowering.AlignedRows(lowering.View(index), type, 1);
    return tensor.BroadcastTo({shape[0], shape[1], tensor.shape[2], tensor.shape[3]});
  };
  // The heads of a token lie together, as the projection that follows wants them.
  const Axes order = lowering.IsGraphOutput() ? Axes() : Axes{0, 2, 1, 3};
  AttentionProblem problem = {.q = operand(0),
                              .k = operand(1),
                              .v = operand(2),
                              .out = lowering.Allocate(type, shape, order),
                              .scale = op.scale};
  if (lowering.InputCount() > 3) {
    problem.mask = lowering.View(3).BroadcastTo({shape[0], shape[1], shape[2], problem.k.shape[2]});
  }
  AttentionImplementation::LowerBest(lowering, problem);
  lowering.SetOutput(0, problem.out);
}

void LowerReference(Lowering& lowering, const AttentionProblem& problem) {
  const Shape& shape = problem.q.shape;
  const std::int64_t group = std::min(32, lowering.device().max_work_group_size);
  KernelCall call("attention_reference.cl", "attention_reference");
  AddAttentionArguments(call, problem);
  lowering.Launch(
      call.Groups({CeilDiv(shape[2], group), shape[1], shape[0]}, {group, 1, 1}).Slow());
}

const Lowers<Attention> kAttention(LowerAttention);
const Rounds<Attention> kAttentionRule({Yield::kProduct, Use::kMultiplied, 3});
const AttentionImplementation kReference(
    "reference", [](const Lowering&, const AttentionProblem&) { return kReferencePriority; },
    LowerReference);

}  // namespace

void AddAttentionArguments(KernelCall& call, const AttentionProblem& problem) {
  const auto add = [&](std::string_view name, const Tensor& tensor) {
    call.Buffer(name, tensor).Longs(tensor.strides, 4);
  };
  add("q", problem.q);
  add("k", problem.k);
  add("v", problem.v);
  add("out", problem.out);
  add("mask", problem.mask.value_or(problem.out));
  call.Include("attention_layout.cl")
      .Define("KEY_SIZE", problem.k.shape[3])
      .Define("VALUE_SIZE", problem.v.shape[3])
      .Define("HAS_MASK", problem.mask.has_value())
      .Int(problem.q.shape[2])
      .Int(problem.k.shape[2])
      .Float(problem.scale)
      .Flops(problem.Flops());
}

}  // namespace tonnage::plugin
