// Attention for a few queries, whose keys are split over the device. One launch also rotates the
// new heads and appends them to the cache.
#include <fmt/core.h>

#include <bit>
#include <numeric>

#include "lowering/tile_choice.hpp"
#include "ops/attention_cache.hpp"

namespace tonnage::plugin {
namespace {

constexpr int kDecodePriority = 100;
constexpr std::int64_t kMostQueries = 8;
constexpr std::int64_t kMostSplits = 64;
constexpr std::int64_t kMostGroupsAcross = 65535;
constexpr std::int64_t kGpuWidth = 8;

/// How a launch shares out the work. A work-group takes one query in `heads` heads.
struct Sharing {
  std::int64_t heads = 1;
  std::int64_t items = 1;
  int pair_width = 1;
  std::int64_t split_keys = 1;  ///< the fewest keys that are worth a work-group
  /// How many work-groups fill the device. A launch with fewer splits into under twice as many.
  std::int64_t filling_groups = 1;
  std::int64_t splits = 1;  ///< if there are keys enough
};

/// The most heads that share one key head, up to a limit.
std::int64_t HeadsTogether(const AttentionProblem& problem, std::int64_t most) {
  const std::int64_t group = problem.q.shape[1] / problem.k.shape[1];
  while (group % most != 0) --most;
  return most;
}

std::int64_t UnsplitGroups(const AttentionProblem& problem, std::int64_t heads) {
  return problem.q.shape[0] * problem.q.shape[1] / heads * problem.q.shape[2];
}

/// Zeros in the arena, which each run of the stage puts there and each launch restores.
Tensor Counters(std::int64_t count) {
  const auto zeros = [](std::int64_t, std::span<double> values) { std::ranges::fill(values, 0); };
  return Tensor::Of(graph::Constant::Generated({ElementType::u32, {count}}, "counters", zeros),
                    true);
}

struct Splitting {
  std::int64_t splits;
  Tensor parts, counters;
};

/// Its memory never falls as the batch or the keys grow, so that the largest shape bounds it.
Splitting SplittingOf(Lowering& lowering, const AttentionProblem& problem, const Sharing& sharing,
                      bool counts) {
  const std::int64_t by_keys =
      std::min(CeilDiv(problem.KeysSeen(), sharing.split_keys), kMostSplits);
  // An estimate for bounded shapes plans one query and the most, but not the numbers between.
  const bool is_planned =
      problem.q.shape[2] == 1 || problem.is_in_place || !lowering.options().dynamic;
  Splitting splitting = {1, problem.out, problem.out};  // stand-ins
  splitting.parts.type = ElementType::f32;
  splitting.counters.type = ElementType::u32;
  if (by_keys == 1 || !is_planned) return splitting;

  splitting.splits = std::min(sharing.splits, by_keys);
  const std::int64_t most_groups =
      std::min(UnsplitGroups(problem, sharing.heads) * by_keys, 2 * sharing.filling_groups);
  splitting.parts = lowering.Workspace(ElementType::f32,
                                       {most_groups * sharing.heads * (problem.v.shape[3] + 2)});
  if (counts) splitting.counters = Counters(sharing.filling_groups);
  return splitting;
}

/// For DECODE_PARAMETERS, in attention_splits.cl.
void AddDecodeArguments(KernelCall& call, const AttentionProblem& problem, const Sharing& sharing,
                        const Splitting& splitting) {
  const Shape& shape = problem.q.shape;
  AddAttentionArguments(call, problem);
  call.Buffer("parts", splitting.parts)
      .Buffer("counters", splitting.counters)
      .Int(sharing.split_keys);
  AddEntryArguments(call, problem, sharing.pair_width);
  call.Include("math.cl")
      .Include("attention_splits.cl")
      .Define("LIMITED", 1)
      .Define("HEADS", sharing.heads)
      .Groups({splitting.splits, shape[1] / sharing.heads, shape[0] * shape[2]},
              {sharing.items, 1, 1});
}

/// Self-attention with no cache stays on the kernel of its longer shapes.
bool HasFewQueries(const AttentionProblem& problem) {
  const std::int64_t queries = problem.q.shape[2];
  return queries <= kMostQueries && (problem.starts || problem.k.shape[2] > queries);
}

int CpuWidth(const Lowering& lowering, const AttentionProblem& problem) {
  return std::gcd(lowering.VectorWidth({}), std::gcd(problem.k.shape[3], problem.v.shape[3]));
}

void LowerOnCpu(Lowering& lowering, const AttentionProblem& problem) {
  const std::int64_t cores = lowering.device().compute_units;
  Sharing sharing = {
      .heads = HeadsTogether(problem, 8),
      .pair_width = PairWidth(lowering, problem),
      .split_keys = lowering.Tuned("cpu_attention_decode.split_keys", 128, 1, 1 << 20),
      .filling_groups = 4 * cores};
  // So many that each core has the same work, or nearly.
  const std::int64_t groups = UnsplitGroups(problem, sharing.heads);
  sharing.splits =
      std::min(cores / std::gcd(groups, cores), CeilDiv(sharing.filling_groups, groups));
  KernelCall call("cpu_attention_decode.cl", "cpu_attention_decode");
  AddDecodeArguments(call, problem, sharing, SplittingOf(lowering, problem, sharing, true));
  lowering.Launch(call.Define("WIDTH", CpuWidth(lowering, problem)));
}

std::int64_t LanesOfAKey(const AttentionProblem& problem) {
  return std::bit_ceil<std::uint64_t>(problem.k.shape[3] / kGpuWidth);
}

void LowerOnGpu(Lowering& lowering, const AttentionProblem& given) {
  const runtime::DeviceInfo& device = lowering.device();
  AttentionProblem problem = given;
  for (Tensor* heads : {&problem.k, &problem.v}) {
    *heads = lowering.AlignedRows(*heads, heads->type, kGpuWidth);
  }
  const auto tuned = [&](std::string_view size, std::int64_t fallback, std::int64_t low,
                         std::int64_t high) {
    return lowering.Tuned(fmt::format("attention_decode.{}", size), fallback, low, high);
  };
  const std::int64_t lanes = LanesOfAKey(problem);
  const bool is_intel = device.is_gpu && device.vendor == runtime::Vendor::kIntel;
  const std::int64_t usual_items = device.compute_capability >= 90 ? 256 : 128;
  Sharing sharing = {.heads = HeadsTogether(problem, tuned("heads", is_intel ? 2 : 4, 1, 8)),
                     .split_keys = tuned("split_keys", usual_items / 2, 1, 1 << 20),
                     .filling_groups = tuned("groups_per_unit", 2, 1, 16) * device.compute_units};
  // Each work-item hands on its sums, and a peak and a total at the most, through local memory.
  const auto bytes_of = [&](std::int64_t items) {
    return 4 * sharing.heads * (items * (kGpuWidth + 2) + problem.k.shape[3]) + 4;
  };
  std::int64_t most_items = std::bit_floor<std::uint64_t>(device.max_work_group_size);
  while (most_items > lanes && !HoldsLocally(device, bytes_of(most_items))) most_items /= 2;
  sharing.items = std::bit_floor<std::uint64_t>(
      tuned("group", std::min(usual_items, most_items), lanes, most_items));
  sharing.splits = CeilDiv(sharing.filling_groups, UnsplitGroups(problem, sharing.heads));

  // OpenCL 1.2 does not order the stores of one work-group for another. These devices do.
  const bool can_merge = device.compute_capability || !device.is_gpu;
  const bool merges = tuned("launches", 1, 1, 2) == 1 && can_merge;
  const Splitting splitting = SplittingOf(lowering, problem, sharing, merges);
  const auto launch = [&](bool is_merging) {
    KernelCall call("attention_decode.cl", "attention_decode");
    if (device.compute_capability >= 80) call.Include("nvidia_ptx.cl");
    AddDecodeArguments(call.Int(is_merging), problem, sharing, splitting);
    if (is_merging) call.Flops(0);
    lowering.Launch(
        call.Define("WIDTH", kGpuWidth)
            .Define("ITEMS", sharing.items)
            .Define("LANES", lanes)
            .Define("TEAM_KEYS", tuned("team_keys", is_intel ? 2 : 4, 1, 8))
            .Define("MERGES", merges)
            .Define("SHUFFLES", device.compute_capability >= 80 && sharing.items >= 32));
  };
  launch(false);
  if (splitting.splits > 1 && !merges) launch(true);
}

int CpuPriority(const Lowering& lowering, const AttentionProblem& problem) {
  const bool able =
      !lowering.GpuShaped() && HasFewQueries(problem) && CpuWidth(lowering, problem) >= 4;
  return able ? kDecodePriority : kCannotRun;
}

int GpuPriority(const Lowering& lowering, const AttentionProblem& problem) {
  const Shape& shape = problem.q.shape;
  const bool able = lowering.GpuShaped() && HasFewQueries(problem) && shape[3] % kGpuWidth == 0 &&
                    problem.v.shape[3] == shape[3] &&
                    LanesOfAKey(problem) <= lowering.device().max_work_group_size &&
                    std::max(shape[0] * shape[2], shape[1]) <= kMostGroupsAcross;
  return able ? kDecodePriority : kCannotRun;
}

const AttentionImplementation kOnCpu("decode", CpuPriority, LowerOnCpu);
const AttentionImplementation kOnGpu("decode", GpuPriority, LowerOnGpu);

}  // namespace
}  // namespace tonnage::plugin
