#include "ops/attention.hpp"

#include "ops/attention_cache.hpp"
#include "passes/precision_rule.hpp"

namespace tonnage::plugin {
namespace {

using graph::ops::Attention;
using enum Attention::Operand;

/// Makes the problem's keys and values its new entries, and puts the cache in their place.
void AddCache(Lowering& lowering, const Attention& op, AttentionProblem& problem) {
  const auto like_queries = [&](const Tensor& heads) {
    return lowering.AlignedRows(heads, problem.q.type, 1);
  };
  NewEntries& entries = problem.entries.emplace();
  entries.k = like_queries(problem.k);
  entries.v = like_queries(problem.v);
  if (op.rotation.features > 0) {
    entries.turning = Turning::Of(lowering, op.PositionOf(kCos), op.rotation);
  }
  problem.starts = lowering.View(op.PositionOf(kStarts)).BroadcastTo({problem.q.shape[0]});
  if (op.has_source_rows) problem.source_rows = lowering.Input(op.PositionOf(kSourceRows));
  problem.k = lowering.Input(op.PositionOf(kKeyCache));
  problem.v = lowering.Input(op.PositionOf(kValueCache));
  problem.is_in_place = op.cache == Attention::Cache::kInPlace;
  if (problem.is_in_place) return;
  const std::array present = {lowering.Output(1), lowering.Output(2)};
  CarryOver(lowering, {problem.k, problem.v}, present);
  problem.k = present[0];
  problem.v = present[1];
}

void LowerAttention(Lowering& lowering, const Attention& op) {
  const Shape& shape = lowering.OutputType().shape;
  const auto heads = [&](Attention::Operand operand) {
    const Tensor& view = lowering.View(operand);
    if (view.RowsAlignTo(1) && !view.constant) return view;
    return lowering.AlignedRows(view, lowering.options().precision, 1);
  };
  // The heads of a token lie together, as the projection that follows wants them.
  const Axes order = lowering.IsGraphOutput() ? Axes() : Axes{0, 2, 1, 3};
  AttentionProblem problem = {.q = heads(kQueries),
                              .k = heads(kKeys),
                              .v = heads(kValues),
                              .out = lowering.Allocate(lowering.options().precision, shape, order),
                              .scale = op.scale,
                              .softcap = op.softcap,
                              .causal = op.causal,
                              .keys_before = op.keys_before,
                              .offset = op.offset};
  if (op.cache != Attention::Cache::kNone) AddCache(lowering, op, problem);
  if (op.has_mask) {
    problem.mask =
        lowering.View(kMask).BroadcastTo({shape[0], shape[1], shape[2], problem.k.shape[2]});
  }
  AttentionImplementation::LowerBest(lowering, problem);
  lowering.SetOutput(0, problem.out);
}

void LowerReference(Lowering& lowering, const AttentionProblem& given) {
  const AttentionProblem problem = Prepared(lowering, given, 1);
  const Shape& shape = problem.q.shape;
  const std::int64_t group = std::min(32, lowering.device().max_work_group_size);
  KernelCall call("attention_reference.cl", "attention_reference");
  AddAttentionArguments(call, problem);
  lowering.Launch(call.Define("LIMITED", 1)
                      .Groups({CeilDiv(shape[2], group), shape[1], shape[0]}, {group, 1, 1})
                      .Slow());
}

const Lowers<Attention> kAttention(LowerAttention);
const Rounds<Attention> kAttentionRule({Yield::kProduct, Use::kMultiplied, 3});
const AttentionImplementation kReference(
    "reference", [](const Lowering&, const AttentionProblem&) { return kReferencePriority; },
    LowerReference);

}  // namespace

std::int64_t AttentionProblem::KeysSeen() const {
  std::int64_t seen = k.shape[2];
  if (!causal) return seen;
  if (!starts) seen = std::clamp<std::int64_t>(offset + (q.shape[2] + 1) / 2, 1, seen);
  return keys_before >= 0 && keys_before < seen ? keys_before + 1 : seen;
}

AttentionProblem Prepared(Lowering& lowering, AttentionProblem problem, std::int64_t multiple) {
  if (problem.entries) problem.q = Append(lowering, problem);
  problem.entries.reset();
  for (Tensor* heads : {&problem.q, &problem.k, &problem.v}) {
    *heads = lowering.AlignedRows(*heads, problem.out.type, multiple);
  }
  return problem;
}

shared::Reach ReachOf(const AttentionProblem& problem) {
  const std::int64_t offset = problem.starts ? 0 : problem.offset;
  const std::int64_t all = problem.q.shape[2] + problem.k.shape[2] + std::abs(offset);
  return {.group = problem.q.shape[1] / problem.k.shape[1],
          .offset = offset,
          .before = problem.keys_before < 0 ? all : std::min(problem.keys_before, all),
          .after = problem.causal ? 0 : all,
          .starts_stride = problem.starts ? problem.starts->strides[0] : 0,
          .softcap = problem.softcap};
}

void AddReach(KernelCall& call, const AttentionProblem& problem) {
  if (problem.starts) call.Buffer("starts", *problem.starts);
  call.Define("CACHED", problem.starts.has_value())
      .Define("CAPPED", problem.softcap > 0)
      .Define("MASKED", problem.mask.has_value())
      .Include("attention_positions.h")
      .Include("attention_reach.cl");
}

void AddAttentionArguments(KernelCall& call, const AttentionProblem& problem) {
  AddRows(call, "q", problem.q);
  AddRows(call, "k", problem.k);
  AddRows(call, "v", problem.v);
  AddRows(call, "out", problem.out);
  AddRows(call, "mask", problem.mask.value_or(problem.out));
  call.Long(problem.mask ? problem.mask->strides[3] : 0)
      .Int(problem.q.shape[2])
      .Int(problem.k.shape[2])
      .Float(problem.scale)
      .Struct(ReachOf(problem));
  AddReach(call, problem);
  if (problem.source_rows) call.Buffer("sources", *problem.source_rows).Int(problem.k.shape[0]);
  call.Include("attention_layout.cl")
      .Define("KEY_SIZE", problem.k.shape[3])
      .Define("VALUE_SIZE", problem.v.shape[3])
      .Define("SOURCED", problem.source_rows.has_value())
      .Flops(problem.Flops());
}

}  // namespace tonnage::plugin
