#include "plan/network_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "lowering/storage.hpp"
#include "memory/granularity.hpp"
#include "plan/decoding/decoder.hpp"
#include "plan/tiling.hpp"

namespace tonnage::plugin {
namespace {

using graph::Binding;
using runtime::Block;
using runtime::MemoryType;
using runtime::Purpose;

Block BlockFor(const runtime::DeviceInfo& device, Purpose purpose, std::uint64_t bytes) {
  return {TypeFor(device, purpose), purpose, Aligned(bytes)};
}

RequestPort PortFor(const NetworkPlan& plan, const graph::TensorType& type) {
  const runtime::DeviceInfo& device = plan.device();
  RequestPort port{type, BlockFor(device, Purpose::kIo, type.Bytes())};
  port.device.for_request = true;
  if (device.is_gpu && port.device.type != MemoryType::kUsmHost) {
    port.staging = port.device;
    port.staging.type = MemoryType::kUsmHost;
  }
  if (!plan.settings.on_demand) return port;
  return {.type = type, .staging = device.is_discrete ? port.staging : Block(), .is_held = false};
}

/// Holds a few of the largest transfer, within limits. Sizes double, so that a growing shape seldom
/// pins memory anew.
Block StagingBlock(std::uint64_t largest_transfer, std::uint64_t max_allocation) {
  constexpr std::uint64_t kLeast = 1 << 20;
  constexpr std::uint64_t kMost = 16 << 20;
  const std::uint64_t size = std::bit_ceil(4 * std::clamp(largest_transfer, kLeast / 4, kMost / 4));
  return {MemoryType::kUsmHost, Purpose::kIo, std::min(size, max_allocation)};
}

void PlaceRequests(NetworkPlan& plan) {
  const graph::Model& model = plan.compiler.model();
  const bool whole = !plan.arrangement.tiling;
  plan.inputs.resize(model.inputs.size());
  plan.outputs.resize(model.outputs.size());
  plan.states.resize(model.variables.size());
  for (std::size_t i = 0; whole && i < model.inputs.size(); ++i) {
    const graph::Port& port = model.inputs[i];
    if (!port.shape || !IsStatic(port)) continue;
    plan.inputs[i] = PortFor(plan, {port.type, ToShape(*port.shape)});
  }
  for (const StageNodePtr& node : plan.tree.Counted()) {
    for (std::size_t i = 0; node->reserves_memory && i < node->outputs.size(); ++i) {
      const auto [kind, index] = node->outputs[i];
      const graph::TensorType& type = node->stage.outputs[i];
      if (kind == Binding::Kind::kPort && whole && plan.tree.fixed_outputs) {
        plan.outputs[index] = PortFor(plan, type);
      } else if (kind == Binding::Kind::kVariable && type.Bytes() > plan.states[index].size()) {
        plan.states[index] = StateBlock(plan.device(), type.Bytes());
      }
    }
  }
}

void PlaceWeights(NetworkPlan& plan) {
  std::vector<graph::Constant> resident;
  for (const graph::Constant& weight : plan.tree.weights) {
    if (plan.arrangement.streaming.keys.contains(weight.Key())) {
      plan.streamed_weights.Append(weight);
    } else {
      resident.push_back(weight);
    }
  }
  plan.weights = PackWeights(resident, plan.device().max_allocation, plan.settings.share_weights);
}

void PlaceScratch(NetworkPlan& plan) {
  for (const StageNodePtr& node : plan.tree.Counted()) {
    ScratchLayout layout =
        plan.ScratchFor(*node, ScheduleStreaming(node->stage, plan.arrangement.streaming));
    // Weights are the same at any shape, so a guess does tell the size of their window.
    if (!node->reserves_memory)
      std::erase_if(layout,
                    [](const auto& entry) { return entry.first.kind != Slot::Kind::kWindow; });
    Merge(plan.scratch, layout);
  }
}

/// Holds the stages that come after the load to what an exact estimate has reserved.
void Confine(NetworkPlan& plan) {
  plan.compiler.ConfineTo(std::nullopt);
  if (!plan.tree.unbounded.empty()) return;
  ArenaBlocks arena;
  for (const auto& [slot, block] : plan.scratch) {
    if (slot.kind != Slot::Kind::kArena) continue;
    arena.resize(slot.index + 1);
    arena.back() = block.size();
  }
  plan.compiler.ConfineTo(std::move(arena));
  if (!plan.MergeStateBytes()) plan.StopMerging();
}

/// The sum of `size` over the blocks that budgets count.
template <class Size>
std::uint64_t SumOverDevice(const NetworkPlan& plan, const Size& size) {
  const auto sum_of = [&](const std::vector<Block>& blocks) {
    std::uint64_t sum = 0;
    for (const Block& block : blocks) {
      if (runtime::IsResident(block.type, plan.device().is_discrete)) sum += size(block.size());
    }
    return sum;
  };
  return sum_of(plan.WeightBlocks()) + sum_of(plan.StreamBlocks()) +
         plan.settings.Requests() * sum_of(plan.RequestBlocks(1));
}

void DescribeArena(const Stage& stage, MemoryPlan& report) {
  report.arena_bytes = ArenaBytes(stage);
  report.arena_lower_bound = stage.arena_lower_bound;
  std::vector<std::uint64_t> block_starts(stage.arena_blocks.size());
  std::exclusive_scan(stage.arena_blocks.begin(), stage.arena_blocks.end(), block_starts.begin(),
                      std::uint64_t{0});
  for (const ArenaBuffer& buffer : stage.buffers) {
    if (!buffer.size) continue;
    const Purpose purpose = buffer.is_workspace ? Purpose::kWorkspace : Purpose::kActivations;
    report.tensors.push_back({buffer.name, std::string(ToString(purpose)),
                              block_starts.at(buffer.address.index) + buffer.address.offset,
                              buffer.size, buffer.first_step, buffer.last_step});
  }
  const std::vector<std::uint64_t> live = LiveBytes(stage);
  for (std::size_t i = 0; i < stage.steps.size(); ++i) {
    const Step& step = stage.steps[i];
    const graph::Layer layer = step.layer ? *step.layer : graph::Layer();
    report.layers.push_back({layer.name, layer.type, step.kernel, live[i]});
  }
}

void DescribeMerging(const Stage& stage, MemoryPlan& report) {
  for (const MergedRun& run : stage.merging.runs) {
    report.launches -= std::ssize(run.kernels) - 1;
    for (std::size_t i = 0; i < run.kernels.size(); ++i) {
      report.layers[run.first_step + i].kernel = run.kernels[i];
    }
  }
}

}  // namespace

void Merge(ScratchLayout& into, const ScratchLayout& other) {
  for (const auto& [slot, block] : other) {
    Block& held = into[slot];
    if (block.size() > held.size()) held = block;
  }
}

MemoryType TypeFor(const runtime::DeviceInfo& device, Purpose purpose) {
  if (!device.has_usm) return MemoryType::kClMem;
  if (!device.is_discrete && purpose == Purpose::kIo) return MemoryType::kUsmHost;
  if (!device.is_discrete && purpose == Purpose::kState) return MemoryType::kUsmShared;
  return MemoryType::kUsmDevice;
}

Block StateBlock(const runtime::DeviceInfo& device, std::uint64_t bytes) {
  Block block = BlockFor(device, Purpose::kState, bytes);
  block.for_request = true;
  return block;
}

std::uint64_t ArenaBytes(const Stage& stage) {
  return std::accumulate(stage.arena_blocks.begin(), stage.arena_blocks.end(), std::uint64_t{0});
}

std::map<std::string, std::string> SlowKernels(const Stage& stage) {
  std::map<std::string, std::vector<const graph::Layer*>> layers;
  for (const Step& step : stage.steps) {
    if (step.is_slow) layers[step.kernel].push_back(step.layer.get());
  }
  std::map<std::string, std::string> sentences;
  for (const auto& [kernel, slow] : layers) {
    sentences[kernel] = fmt::format(
        "The {} layer '{}'{} on the slow kernel '{}'", slow[0]->type, slow[0]->name,
        slow.size() > 1 ? fmt::format(" and {} more run", slow.size() - 1) : " runs", kernel);
  }
  return sentences;
}

NetworkPlan::NetworkPlan(StageCompiler stage_compiler, Settings load_settings, StageTree stage_tree,
                         Arrangement chosen)
    : compiler(std::move(stage_compiler)),
      settings(std::move(load_settings)),
      tree(std::move(stage_tree)),
      arrangement(std::move(chosen)) {
  settings.streams = arrangement.streams;
  PlaceWeights(*this);
  // Streamed weights arrive between launches, so each step then needs its own.
  if (streamed_weights.size) arrangement.merges_steps = false;
  PlaceRequests(*this);
  PlaceScratch(*this);
  Confine(*this);
}

StreamingSchedule NetworkPlan::ScheduleFor(const Stage& stage) const {
  StreamingSchedule schedule = ScheduleStreaming(stage, arrangement.streaming);
  const auto window = scratch.find({Slot::Kind::kWindow, 0});
  if (window == scratch.end() || schedule.window_bytes <= window->second.size()) return schedule;
  return ScheduleStreaming(stage, {arrangement.streaming.keys, window->second.size()});
}

ScratchLayout NetworkPlan::ScratchFor(const StageNode& node,
                                      const StreamingSchedule& schedule) const {
  ScratchLayout layout;
  const auto add = [&](Slot::Kind kind, int index, Purpose purpose, std::uint64_t bytes) {
    if (bytes) layout[{kind, index}] = BlockFor(device(), purpose, bytes);
  };
  std::uint64_t workspace = node.stage.workspace_bytes;
  for (std::size_t i = 0; i < node.stage.arena_blocks.size(); ++i) {
    const std::uint64_t size = node.stage.arena_blocks[i];
    if (!size) continue;
    Block& block = layout[{Slot::Kind::kArena, static_cast<int>(i)}];
    block = {TypeFor(device(), Purpose::kActivations), Purpose::kWorkspace,
             std::min(workspace, size)};
    block[Purpose::kActivations] = size - block[Purpose::kWorkspace];
    workspace -= block[Purpose::kWorkspace];
  }
  add(Slot::Kind::kCarry, static_cast<int>(node.depth % 2), Purpose::kActivations,
      node.carry_bytes);
  add(Slot::Kind::kWindow, 0, Purpose::kWeights, schedule.window_bytes);
  if (arrangement.merges_steps)
    add(Slot::Kind::kMergeState, 0, Purpose::kWorkspace, node.stage.merging.state_bytes);
  for (int i = 0; i < node.tile_buffers; ++i)
    add(Slot::Kind::kTile, i, Purpose::kIo, TileOffsets(node.stage).back());
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const auto [kind, index] = node.inputs[i];
    if (kind != Binding::Kind::kPort || (inputs[index] && inputs[index]->is_held)) continue;
    add(Slot::Kind::kInput, index, Purpose::kIo, node.stage.inputs[i].Bytes());
  }
  for (std::size_t i = 0; i < node.outputs.size() && !node.tile_buffers; ++i) {
    const auto [kind, index] = node.outputs[i];
    if (kind != Binding::Kind::kPort || (outputs[index] && outputs[index]->is_held)) continue;
    add(Slot::Kind::kOutput, index, Purpose::kIo, node.stage.outputs[i].Bytes());
  }
  const auto is_pinned = [](const auto& port) { return port && port->staging.size(); };
  // A word in an output must be read before the download starts, which would delay every token.
  if (node.stage.alarm && node.stage.alarm->address.space == Space::kAlarm &&
      (compiler.decoder() || std::ranges::none_of(outputs, is_pinned))) {
    layout[{Slot::Kind::kAlarm, 0}] = {MemoryType::kUsmHost, Purpose::kIo, kAlignment};
  }
  std::uint64_t largest_transfer = 0;
  for (const auto& [slot, block] : layout) {
    if (slot.kind == Slot::Kind::kInput || slot.kind == Slot::Kind::kOutput ||
        slot.kind == Slot::Kind::kWindow || slot.kind == Slot::Kind::kTile)
      largest_transfer = std::max(largest_transfer, block.size());
  }
  if (device().is_discrete && largest_transfer)
    layout[{Slot::Kind::kStaging, 0}] = StagingBlock(largest_transfer, settings.max_allocation);
  return layout;
}

std::vector<Block> NetworkPlan::WeightBlocks() const {
  std::vector<Block> blocks;
  blocks.reserve(weights.size());
  for (const WeightBlock& block : weights)
    blocks.push_back(BlockFor(device(), Purpose::kWeights, block.size));
  return blocks;
}

std::vector<Block> NetworkPlan::StreamBlocks() const {
  std::vector<Block> blocks;
  for (int stream = 0; stream < settings.streams; ++stream) {
    for (const auto& [slot, block] : scratch) blocks.push_back(block);
  }
  return blocks;
}

std::vector<Block> NetworkPlan::RequestBlocks(int count) const {
  std::vector<Block> blocks;
  for (int request = 0; request < count; ++request) {
    for (const auto* ports : {&inputs, &outputs}) {
      for (const auto& port : *ports) {
        if (port) blocks.insert(blocks.end(), {port->device, port->staging});
      }
    }
    const Decoder* decoder = compiler.decoder();
    for (std::size_t i = 0; i < states.size(); ++i)
      blocks.insert(blocks.end(), decoder && !decoder->changes[i] ? 1 : 2, states[i]);
    for (std::size_t i = 0; decoder && i < decoder->cache_blocks.size(); ++i)
      blocks.push_back(StateBlock(device(), decoder->cache_blocks[i]));
  }
  std::erase_if(blocks, [](const Block& block) { return block.size() == 0; });
  return blocks;
}

std::uint64_t NetworkPlan::DeviceBytes() const { return SumOverDevice(*this, std::identity()); }

std::uint64_t NetworkPlan::CommittedBytes() const {
  const auto granularity = runtime::Granularity::Of(device());
  runtime::SharedPages pages(granularity);
  const auto add = [&](const std::vector<Block>& blocks, std::int64_t count) {
    for (const Block& block : blocks) {
      if (runtime::IsResident(block.type, device().is_discrete)) pages.Add(block.size(), count);
    }
  };
  // What it only borrows has another owner.
  if (!settings.share_weights) add(WeightBlocks(), 1);
  if (!settings.on_demand) add(StreamBlocks(), 1);
  add(RequestBlocks(1), settings.Requests());
  return QueueBytes() +
         SumOverDevice(*this, [&](std::uint64_t bytes) { return granularity.Committed(bytes); }) -
         pages.Saving();
}

std::uint64_t NetworkPlan::QueueBytes(bool overlaps_tiles) const {
  const bool has_return_queue = settings.on_demand && !settings.share_weights && !weights.empty();
  const bool has_transfer_queue = overlaps_tiles || scratch.contains({Slot::Kind::kTile, 1});
  const int of_a_stream = 1 + (streamed_weights.size ? 1 : 0) + (has_transfer_queue ? 1 : 0);
  const std::uint64_t queues = of_a_stream * settings.streams + has_return_queue;
  return queues * runtime::Granularity::Of(device()).queue_bytes;
}

std::uint64_t NetworkPlan::WeightBytes() const {
  std::uint64_t bytes = 0;
  for (const WeightBlock& block : weights) bytes += block.size;
  return bytes;
}

std::uint64_t NetworkPlan::LargestBlock() const {
  std::uint64_t largest = 0;
  for (const auto& blocks : {WeightBlocks(), StreamBlocks(), RequestBlocks(1)}) {
    for (const Block& block : blocks) largest = std::max(largest, block.size());
  }
  return largest;
}

std::uint64_t NetworkPlan::MergeStateBytes() const {
  const auto state = scratch.find({Slot::Kind::kMergeState, 0});
  return state == scratch.end() ? 0 : settings.streams * state->second.size();
}

void NetworkPlan::StopMerging() {
  arrangement.merges_steps = false;
  scratch.erase({Slot::Kind::kMergeState, 0});
}

void NetworkPlan::SwapWeights(NetworkPlan& other) {
  std::swap(tree, other.tree);
  std::swap(arrangement.streaming, other.arrangement.streaming);
  std::swap(arrangement.merges_steps, other.arrangement.merges_steps);
  std::swap(adaptations, other.adaptations);
  std::swap(weights, other.weights);
  std::swap(streamed_weights, other.streamed_weights);
  std::swap(scratch, other.scratch);
}

StageNodePtr NetworkPlan::LargestStage() const {
  const std::vector<StageNodePtr> nodes = tree.Counted();
  const auto largest = std::ranges::max_element(nodes, {}, [](const StageNodePtr& node) {
    return std::pair(node->reserves_memory, ArenaBytes(node->stage));
  });
  return largest != nodes.end() && (*largest)->reserves_memory ? *largest : nullptr;
}

MemoryPlan NetworkPlan::Report(const StageNode* node, bool merged) const {
  MemoryPlan report{.precision = std::string(ToString(settings.compile.precision)),
                    .streams = settings.streams,
                    .requests = settings.Requests(),
                    .streamed_weight_bytes = streamed_weights.size,
                    .adaptations = adaptations};
  if (arrangement.tiling) arrangement.tiling->Describe(report);
  std::map<std::string, std::string> slow;
  for (const StageNodePtr& each : tree.nodes) slow.merge(SlowKernels(each->stage));
  for (auto& [kernel, sentence] : slow) report.warnings.push_back(std::move(sentence));
  if (!node) return report;
  DescribeArena(node->stage, report);
  report.launches = static_cast<std::int64_t>(report.layers.size());
  if (merged) DescribeMerging(node->stage, report);
  return report;
}

}  // namespace tonnage::plugin
