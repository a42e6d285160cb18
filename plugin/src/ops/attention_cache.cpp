#include "ops/attention_cache.hpp"

namespace tonnage::plugin {

void CarryOver(Lowering& lowering, const std::array<Tensor, 2>& from,
               const std::array<Tensor, 2>& to) {
  constexpr std::int64_t kPiece = 4096;  // in elements
  const runtime::DeviceInfo& device = lowering.device();
  KernelCall call("attention_carry.cl", "attention_carry");
  const auto add = [&](std::string_view name, const Tensor& tensor) {
    call.Buffer(name, tensor).Long(tensor.shape[2] * tensor.shape[3]);
  };
  add("past_k", from[0]);
  add("k", to[0]);
  add("past_v", from[1]);
  add("v", to[1]);
  // Few work-groups, so that a launch with nothing to do is soon over.
  const std::int64_t groups =
      std::min<std::int64_t>(CeilDiv(to[0].Count(), kPiece), 8 * device.compute_units);
  lowering.Launch(
      call.Long(to[0].shape[0] * to[0].shape[1])
          .Define("PIECE", kPiece)
          .Groups({groups, 1, 1},
                  {device.is_gpu ? std::min(256, device.max_work_group_size) : 1, 1, 1}));
}

int PairWidth(const Lowering& lowering, const AttentionProblem& problem) {
  if (!problem.entries) return PairWidth(lowering, {problem.q, problem.v}, std::nullopt);
  const auto& [k, v, turning] = *problem.entries;
  return PairWidth(lowering, {problem.q, problem.k, problem.v, problem.out, k, v}, turning);
}

void AddEntryArguments(KernelCall& call, const AttentionProblem& problem, int pair_width) {
  call.Define("APPENDS", problem.entries.has_value());
  if (problem.entries) {
    AddRows(call, "new_k", problem.entries->k);
    AddRows(call, "new_v", problem.entries->v);
  }
  AddAngleArguments(call, problem.entries ? problem.entries->turning : std::nullopt, pair_width);
  const bool narrows_cache = problem.entries && problem.k.type == ElementType::f16;
  call.Include("attention_entries.cl").MayOverflow(narrows_cache ? problem.k : problem.out);
}

Tensor Append(Lowering& lowering, const AttentionProblem& problem) {
  const Shape& shape = problem.q.shape;
  const bool rotates = problem.entries.value().turning.has_value();
  // The kernel's `out` takes the rotated queries.
  AttentionProblem writing = {
      .q = problem.q,
      .k = problem.k,
      .v = problem.v,
      .out = rotates ? lowering.Workspace(problem.out.type, shape) : problem.q,
      .starts = problem.starts,
      .entries = problem.entries};
  KernelCall call("attention_append.cl", "attention_append");
  AddAttentionArguments(call, writing);
  const std::int64_t key_heads = problem.k.shape[1], heads = key_heads + (rotates ? shape[1] : 0);
  call.Int(shape[0]).Int(heads).Int(key_heads).Flops(0);
  const int width = PairWidth(lowering, writing);
  AddEntryArguments(call, writing, width);
  lowering.Launch(ForEachRow(call, lowering, shape[0] * heads * shape[2], width));
  return writing.out;
}

}  // namespace tonnage::plugin
