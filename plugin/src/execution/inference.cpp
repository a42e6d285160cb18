#include "execution/inference.hpp"

#include <cstring>
#include <utility>

#include "execution/alarm_watch.hpp"
#include "execution/overflow_inquiry.hpp"
#include "execution/port_transfers.hpp"
#include "execution/shortage.hpp"
#include "execution/stage_runner.hpp"
#include "execution/tile_runner.hpp"

namespace tonnage::plugin {
namespace {

using graph::Binding;

// A long loop with a growing output has a new stage for every few iterations.
constexpr std::size_t kMostStagesToKeep = 64;

Slot CarrySlot(const StageNode& writer) {
  return {Slot::Kind::kCarry, static_cast<int>(writer.depth % 2)};
}

/// Walks the tree of stages. Whatever commands may still use is a member, so that it outlasts the
/// wait after a failure.
class Inference {
 public:
  Inference(Network& network, RequestTensors& tensors, StreamPool::Lease& lease, Shortage& shortage,
            const std::atomic<bool>& cancelled, const InferenceProgress& progress)
      : network_(network),
        tensors_(tensors),
        lease_(lease),
        stream_(lease.stream()),
        shortage_(shortage),
        returning_(network.weights().returning()),
        cancelled_(cancelled),
        progress_(progress),
        alarm_(tensors, stream_),
        profiler_(network.plan().settings.count_performance) {}

  std::vector<ProfileInfo> Run() {
    try {
      PortTransfers& ports = ports_.emplace(network_, tensors_, stream_, staging_, profiler_);
      if (const TilingPtr tiling = shortage_.TilingFor(ports.InputShapes())) {
        RunTiles(ports, tiling);
      } else {
        RunStages(ports);
      }
      Commit(ports);
    } catch (...) {
      RollBack();
      throw;
    }
    return profiler_.Take();
  }

 private:
  struct NewValue {
    int variable;
    runtime::BufferPtr buffer;
    Shape shape;
  };

  void RunTiles(PortTransfers& ports, const TilingPtr& tiling) {
    const NetworkPlan& plan = network_.plan();
    const std::vector<StageNodePtr> nodes = tiling->Stages();
    TileRunner::Stages stages;
    ScratchLayout needed;
    for (const StageNodePtr& node : nodes) {
      const LoadedStagePtr& stage = stages[node.get()] = network_.stages().Find(node->key);
      Merge(needed, stage ? stage->scratch : plan.ScratchFor(*node, plan.ScheduleFor(node->stage)));
    }
    const auto arena_of = [](const StageNodePtr& node) { return ArenaBytes(node->stage); };
    MakeRoom(std::ranges::max(nodes, {}, arena_of), needed);
    for (const StageNodePtr& node : nodes) {
      if (!stages[node.get()]) to_keep_.push_back(stages[node.get()] = network_.LoadStage(node));
    }
    const TileRunner::Context context = {network_,  stream_,    ports,      staging_, alarm_,
                                         profiler_, returning_, cancelled_, progress_};
    tiles_.emplace(context, tiling, std::move(stages)).Run();
    if (tiling != plan.arrangement.tiling) network_.KeepTiling(tiling);
  }

  void RunStages(PortTransfers& ports) {
    graph::TraceInputs inputs{ports.InputShapes()};
    for (const auto& variable : tensors_.variables) inputs.variables.push_back(variable.shape);
    Enter(
        StageCompiler::RootKey(inputs),
        [&](const StageCompiler& compiler) { return compiler.Root(inputs); }, &inputs);
    RunStage(ports);
    while (stage_->node->next) {
      previous_ = stage_->node;
      const std::vector<graph::Constant> readbacks = ReadBack(*previous_);
      Enter(StageCompiler::ChildKey(previous_->key, readbacks),
            [&](const StageCompiler& compiler) { return compiler.Child(*previous_, readbacks); });
      RunStage(ports);
    }
  }

  template <class Compile>
  void Enter(const std::string& key, const Compile& compile,
             const graph::TraceInputs* shapes = nullptr) {
    stage_ = network_.stages().Find(key);
    if (stage_) return MakeRoom(stage_->node, stage_->scratch);
    // The budget has its say before kernels are built, or tables computed on the host.
    const auto make_room = [&](const StageNodePtr& node) {
      const NetworkPlan& plan = network_.plan();
      MakeRoom(node, plan.ScratchFor(*node, plan.ScheduleFor(node->stage)));
    };
    stage_ = network_.LoadLateStage(stream_.scratch, compile, make_room, shapes);
    // The cache would keep new weights, and report a larger arena, even if this inference failed.
    if (!stage_->has_late_weights && !scratch_before_) return network_.stages().Keep(stage_);
    if (to_keep_.size() == kMostStagesToKeep) to_keep_.pop_back();
    to_keep_.push_back(stage_);
  }

  void RunStage(PortTransfers& ports) {
    StartStage(ports);
    FinishStage(ports);
    if (alarm_.TakeRaised()) Inquire(ports);
  }

  /// Throws, or delivers the stage's outputs again, as they should be.
  void Inquire(PortTransfers& ports) {
    InquireIntoOverflow(network_, *stage_, stream_, [&](LoadedStagePtr replay) {
      replay_ = std::move(replay);
      Profiler untimed(false);
      EnqueueStage(*replay_, stream_, staging_, nullptr, alarm_, untimed, cancelled_);
      stream_.queue.Finish();
    });
    const StageNode& node = *stage_->node;
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].kind == Binding::Kind::kPort)
        ports.PlaceOutput(node.outputs[i].index, node.stage.outputs[i]);
    }
    ports.StartDownloads();
    FinishStage(ports);
  }

  void StartStage(PortTransfers& ports) {
    ThrowIfCancelled(cancelled_);
    staging_.Use(stream_.scratch.StagingRing());
    const StageNode& node = *stage_->node;
    ports.CheckUpdates(node);
    std::vector<Place>& inputs = stream_.places[Space::kInput];
    std::vector<Place>& outputs = stream_.places[Space::kOutput];
    inputs.resize(node.inputs.size());
    outputs.resize(node.outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = PlaceOutput(ports, node.outputs[i], node.stage.outputs[i]);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = PlaceInput(ports, node.inputs[i], node.stage.inputs[i]);

    network_.plan().settings.log.Trace("'{}' runs a stage of {} steps", network_.SourceModel().name,
                                       node.stage.steps.size());
    EnqueueStage(*stage_, stream_, staging_, returning_, alarm_, profiler_, cancelled_);
    ports.StartDownloads();
  }

  void FinishStage(PortTransfers& ports) {
    if (returning_) returning_->Finish(staging_);
    ports.Finish();
    if (stream_.weight_queue) stream_.weight_queue->Finish();
    profiler_.Collect();
    ThrowIfCancelled(cancelled_);
  }

  void MakeRoom(const StageNodePtr& node, const ScratchLayout& needed) {
    Scratch& scratch = stream_.scratch;
    const bool is_lean = shortage_.keeps_scratch_lean();
    shortage_.Enter(node, needed);
    if (!is_lean && scratch.Covers(needed)) return;
    const ScratchLayout before = scratch.layout();
    try {
      is_lean ? scratch.Resize(WithWhatIsInUse(needed)) : scratch.Grow(needed);
    } catch (...) {
      lost_scratch_ = scratch.layout() != before;
      throw;
    }
    if (!scratch_before_) scratch_before_ = before;
  }

  /// Adds the slots that hold this inference's inputs and what the last stage carried.
  ScratchLayout WithWhatIsInUse(ScratchLayout needed) const {
    for (const auto& [slot, block] : stream_.scratch.layout()) {
      const bool is_in_use =
          previous_ && (slot.kind == Slot::Kind::kInput || slot == CarrySlot(*previous_));
      // Budgets do not count pinned memory, and it is slow to get.
      if (is_in_use || !runtime::IsResident(block.type, network_.plan().device().is_discrete))
        Merge(needed, {{slot, block}});
    }
    return needed;
  }

  Place PlaceInput(PortTransfers& ports, Binding binding, const graph::TensorType& type) {
    if (binding.kind == Binding::Kind::kPort) return ports.PlaceInput(binding.index, type);
    if (binding.kind == Binding::Kind::kVariable)
      return {tensors_.variables[binding.index].current.get()};
    if (binding.kind == Binding::Kind::kCache) return tensors_.CacheAt(binding.index);
    return {stream_.scratch.At(CarrySlot(*previous_)), previous_->carried_offsets[binding.index]};
  }

  Place PlaceOutput(PortTransfers& ports, Binding binding, const graph::TensorType& type) {
    if (binding.kind == Binding::Kind::kPort) return ports.PlaceOutput(binding.index, type);
    if (binding.kind == Binding::Kind::kVariable) {
      new_values_.push_back({binding.index,
                             tensors_.RoomFor(tensors_.variables[binding.index], type.Bytes()),
                             type.shape});
      return {new_values_.back().buffer.get()};
    }
    const StageNode& node = *stage_->node;
    return {stream_.scratch.At(CarrySlot(node)), node.carried_offsets[binding.index]};
  }

  std::vector<graph::Constant> ReadBack(const StageNode& node) {
    std::vector<graph::Constant> values;
    const runtime::Buffer* carry = stream_.scratch.At(CarrySlot(node));
    for (const graph::Readback& readback : node.readbacks) {
      const graph::TensorType& type = node.carried_types[readback.carried];
      const std::uint64_t offset = node.carried_offsets[readback.carried];
      Bytes bytes(type.Bytes());
      if (!bytes.empty() && carry->host()) {
        std::memcpy(bytes.data(), carry->host() + offset, bytes.size());
      } else if (!bytes.empty()) {
        stream_.queue.ReadNow(bytes.data(), *carry, offset, bytes.size());
      }
      values.push_back(graph::Constant::FromBytes(type, std::move(bytes)));
    }
    return values;
  }

  void Commit(PortTransfers& ports) {
    for (const LoadedStagePtr& stage : to_keep_) network_.stages().Keep(stage);
    for (NewValue& value : new_values_) {
      RequestTensors::Assign(tensors_.variables[value.variable], std::move(value.buffer),
                             std::move(value.shape));
    }
    ports.Publish();
  }

  void RollBack() noexcept {
    stream_.Drain();
    if (returning_) returning_->Rewind();
    new_values_.clear();
    if (lost_scratch_ || lease_.retook_memory()) return lease_.ReleaseMemoryAfterwards();
    try {
      if (scratch_before_) stream_.scratch.Resize(*scratch_before_);
    } catch (...) {
      lease_.ReleaseMemoryAfterwards();
    }
  }

  Network& network_;
  RequestTensors& tensors_;
  StreamPool::Lease& lease_;
  Stream& stream_;
  Shortage& shortage_;
  WeightReturn* const returning_;
  const std::atomic<bool>& cancelled_;
  const InferenceProgress& progress_;
  AlarmWatch alarm_;
  Profiler profiler_;
  runtime::Staging staging_;
  std::optional<PortTransfers> ports_;
  std::optional<TileRunner> tiles_;

  LoadedStagePtr stage_, replay_;
  StageNodePtr previous_;
  std::vector<LoadedStagePtr> to_keep_;
  std::vector<NewValue> new_values_;
  std::optional<ScratchLayout> scratch_before_;
  bool lost_scratch_ = false;
};

}  // namespace

std::vector<ProfileInfo> RunInference(Network& network, RequestTensors& tensors,
                                      const std::atomic<bool>& cancelled,
                                      const InferenceProgress& progress) {
  ThrowIfCancelled(cancelled);
  std::vector<ProfileInfo> profile;
  for (Shortage shortage(network);;) {
    try {
      const auto infer = [&](StreamPool::Lease& lease) {
        profile = Inference(network, tensors, lease, shortage, cancelled, progress).Run();
      };
      network.WithStream(infer, &cancelled);
      return profile;
    } catch (OutOfMemory& error) {
      if (!shortage.Relieve(error)) throw;
    } catch (const GroupTooLarge& error) {
      if (!shortage.Relieve(error)) throw;
    } catch (const Unsupported& error) {
      if (!shortage.Relieve(error)) throw;
    }
  }
}

}  // namespace tonnage::plugin
