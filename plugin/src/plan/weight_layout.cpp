#include "plan/weight_layout.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/parallel.hpp"
#include "memory/offset_planner.hpp"
#include "plan/stage_tree.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::uint64_t kSmallestSharedAlone = 16 << 10;
/// Weights are sent in batches, since ordering one between two queues takes as long as the bus
/// needs for half a MiB. A window holds several, so that some travel while another is in use.
constexpr std::uint64_t kLargestBatch = 4 << 20;
constexpr std::uint64_t kFewestBatches = 12, kBatchesInAWindow = 4;

using Transfer = StreamingSchedule::Transfer;

/// Hands out the room of a window in turn, as a ring, to weights that each keep it up to a step.
class Ring {
 public:
  explicit Ring(std::uint64_t size) : size_(size) {}

  /// Side by side, from the earliest step that has room for all. False if their first use has none.
  bool Place(std::span<Transfer> batch, const std::vector<runtime::Lifetime>& uses) {
    std::uint64_t bytes = 0;
    for (const Transfer& transfer : batch) bytes += uses[transfer.weight].size;
    while (!FindRoom(bytes)) {
      if (held_.empty()) return false;
      const auto end_of = [](const auto& entry) { return entry.second.upper; };
      step_ = end_of(*std::ranges::min_element(held_, {}, end_of));
      std::erase_if(held_, [&](const auto& entry) { return end_of(entry) <= step_; });
    }
    for (Transfer& transfer : batch) {
      transfer.send_step = static_cast<int>(step_);
      transfer.offset = head_;
      transfer.starts_batch = &transfer == batch.data();
      head_ += held_.emplace(head_, uses[transfer.weight]).first->second.size;
    }
    return step_ <= batch.front().use_step;
  }

 private:
  /// Moves the head there.
  bool FindRoom(std::uint64_t bytes) {
    for (std::uint64_t start : {head_, std::uint64_t{0}}) {
      for (const auto& [offset, use] : held_) {
        if (offset < start + bytes) start = std::max(start, offset + use.size);
      }
      if (start + bytes > size_) continue;
      head_ = start;
      return true;
    }
    return false;
  }

  const std::uint64_t size_;
  std::uint64_t head_ = 0;
  std::int64_t step_ = 0;
  std::map<std::uint64_t, runtime::Lifetime> held_;  // by offset
};

bool SendEarly(std::span<Transfer> transfers, const std::vector<runtime::Lifetime>& uses,
               std::uint64_t window) {
  std::uint64_t streamed = 0;
  for (const Transfer& transfer : transfers) streamed += uses[transfer.weight].size;
  const std::uint64_t limit =
      std::min({kLargestBatch, streamed / kFewestBatches, window / kBatchesInAWindow});
  Ring ring(window);
  while (!transfers.empty()) {
    std::size_t count = 0;
    for (std::uint64_t bytes = 0; count < transfers.size(); ++count) {
      bytes += uses[transfers[count].weight].size;
      if (count && bytes > limit && transfers[count].use_step > transfers[count - 1].use_step)
        break;
    }
    if (!ring.Place(transfers.first(count), uses)) return false;
    transfers = transfers.subspan(count);
  }
  return true;
}

void SendWhenNeeded(std::span<Transfer> transfers, const std::vector<runtime::Lifetime>& uses) {
  std::vector<runtime::Lifetime> lifetimes;
  lifetimes.reserve(transfers.size());
  for (const Transfer& transfer : transfers) lifetimes.push_back(uses[transfer.weight]);
  const runtime::Packing packing = runtime::PackBuffers(lifetimes, {.effort = 0});
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    transfers[i].send_step = transfers[i].use_step;
    transfers[i].offset = packing.offsets[i];
    transfers[i].starts_batch = i == 0 || transfers[i].use_step > transfers[i - 1].use_step;
  }
}

std::string HashContents(const WeightBlock& block) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_128bits_reset(state.get());
  std::vector<std::byte> bytes;
  for (const PlacedWeight& weight : block.weights) {
    XXH3_128bits_update(state.get(), &weight.offset, sizeof weight.offset);
    for (const graph::ByteRange& piece : weight.contents.Pieces(kPieceBytes)) {
      bytes.resize(piece.size);
      weight.contents.Read(piece, bytes.data());
      XXH3_128bits_update(state.get(), bytes.data(), bytes.size());
    }
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return fmt::format("{:x}-{:x}", hash.high64, hash.low64);
}

}  // namespace

std::vector<runtime::Lifetime> WeightUses(const Stage& stage) {
  std::vector<runtime::Lifetime> uses(stage.weights.size());
  for (std::size_t step = 0; step < stage.steps.size(); ++step) {
    const auto* launch = std::get_if<Launch>(&stage.steps[step].action);
    for (; launch; launch = launch->fallback.get()) {
      for (const Argument& argument : launch->arguments) {
        const auto* address = std::get_if<Address>(&argument);
        if (!address || address->space != Space::kWeight) continue;
        runtime::Lifetime& use = uses[address->index];
        if (!use.upper) use.lower = static_cast<std::int64_t>(step);
        use.upper = static_cast<std::int64_t>(step) + 1;
      }
    }
  }
  return uses;
}

void WeightBlock::Append(const graph::Constant& weight) {
  weights.push_back({weight, size});
  size += Aligned(weight.type().Bytes());
}

std::vector<WeightBlock> PackWeights(const std::vector<graph::Constant>& weights,
                                     std::uint64_t max_allocation, bool for_sharing) {
  std::vector<WeightBlock> blocks;
  WeightBlock open;
  for (const graph::Constant& weight : weights) {
    const std::uint64_t size = Aligned(weight.type().Bytes());
    if (!size) continue;
    if (for_sharing && size >= kSmallestSharedAlone) {
      blocks.emplace_back().Append(weight);
      continue;
    }
    if (open.size && open.size + size > max_allocation) blocks.push_back(std::exchange(open, {}));
    open.Append(weight);
  }
  if (open.size) blocks.push_back(std::move(open));
  return blocks;
}

std::vector<std::string> NameByContents(const std::vector<WeightBlock>& blocks) {
  std::vector<std::string> names(blocks.size());
  ParallelFor(blocks.size(), kMaxLoadingThreads,
              [&](std::size_t i) { names[i] = HashContents(blocks[i]); });
  std::map<std::string, int> seen;
  for (std::string& name : names) name += fmt::format("-{}", seen[name]++);
  return names;
}

StreamingSchedule ScheduleStreaming(const Stage& stage, const Streaming& streaming) {
  StreamingSchedule schedule;
  if (streaming.keys.empty()) return schedule;
  std::vector<runtime::Lifetime> uses = WeightUses(stage);
  std::vector<Transfer>& transfers = schedule.transfers;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    uses[i].size = Aligned(stage.weights[i].type().Bytes());
    if (!uses[i].upper || !streaming.keys.contains(stage.weights[i].Key())) continue;
    transfers.push_back(
        {.weight = static_cast<int>(i), .use_step = static_cast<int>(uses[i].lower)});
  }
  std::ranges::stable_sort(transfers, {}, &Transfer::use_step);
  if (!SendEarly(transfers, uses, streaming.window)) SendWhenNeeded(transfers, uses);
  for (const Transfer& transfer : transfers) {
    schedule.window_bytes =
        std::max(schedule.window_bytes, transfer.offset + uses[transfer.weight].size);
  }
  return schedule;
}

}  // namespace tonnage::plugin
