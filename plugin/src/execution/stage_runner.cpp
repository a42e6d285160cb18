#include "execution/stage_runner.hpp"

#include <fmt/core.h>

#include <deque>
#include <utility>

#include "execution/alarm_watch.hpp"
#include "tonnage/error.hpp"
#include "tonnage/interruption.hpp"

namespace tonnage::plugin {
namespace {

const graph::Layer& LayerOf(const Step& step) {
  static const graph::Layer unnamed;
  return step.layer ? *step.layer : unnamed;
}

/// Sends a stage's streamed weights on their own queue, each a few steps before it is used.
class WeightSender {
 public:
  WeightSender(const LoadedStage& stage, Stream& stream, runtime::Staging& staging,
               Profiler& profiler)
      : stage_(stage),
        stream_(stream),
        staging_(staging),
        profiler_(profiler),
        next_(stage.schedule.transfers.begin()) {}

  void BeforeStep(int step) {
    if (IsDue(step) && stream_.weight_queue) {
      // Earlier steps may still be reading the same part of the window.
      stream_.weight_queue->WaitFor(stream_.queue.Mark());
      while (IsDue(step)) SendBatch(*stream_.weight_queue);
    }
    for (; !sent_.empty() && sent_.front().use_step <= step; sent_.pop_front()) {
      stream_.queue.WaitFor(sent_.front().arrived);
    }
  }

 private:
  struct Batch {
    int use_step;
    runtime::Event arrived;
  };

  bool IsDue(int step) const {
    return next_ != stage_.schedule.transfers.end() && next_->send_step <= step;
  }

  void SendBatch(runtime::Queue& queue) {
    const runtime::Buffer& window = *stream_.scratch.At({Slot::Kind::kWindow, 0});
    const int use_step = next_->use_step;
    do {
      const StreamingSchedule::Transfer& first = *next_;
      const WeightLocation& weight = stage_.weights[first.weight];
      const std::uint64_t bytes = TakeNeighbours();
      runtime::Staging& staging = weight.streamed->pinned() ? no_staging_ : staging_;
      profiler_.Time(LayerOf(stage_.node->stage.steps[first.use_step]).name, "Upload", "transfer",
                     [&](runtime::Event* done) {
                       staging.Upload(queue, window, first.offset,
                                      weight.streamed->data() + weight.offset, bytes, done);
                     });
    } while (IsInBatch());
    sent_.push_back({use_step, queue.Mark()});
  }

  bool IsInBatch() const {
    return next_ != stage_.schedule.transfers.end() && !next_->starts_batch;
  }

  /// Moves past the batch's weights that lie in a row both on the host and in the window, and gives
  /// their bytes. A profile has an entry for each weight.
  std::uint64_t TakeNeighbours() {
    const std::uint64_t start = next_->offset;
    const WeightLocation& first = stage_.weights[next_->weight];
    const auto follows = [&](std::uint64_t distance) {
      const WeightLocation& weight = stage_.weights[next_->weight];
      return next_->offset == start + distance && weight.streamed == first.streamed &&
             weight.offset == first.offset + distance;
    };
    std::uint64_t bytes = 0;
    do {
      bytes = Aligned(bytes) + stage_.node->stage.weights[next_++->weight].type().Bytes();
    } while (IsInBatch() && !profiler_.enabled() && follows(Aligned(bytes)));
    return bytes;
  }

  const LoadedStage& stage_;
  Stream& stream_;
  runtime::Staging& staging_;
  runtime::Staging no_staging_;
  Profiler& profiler_;
  std::vector<StreamingSchedule::Transfer>::const_iterator next_;
  std::deque<Batch> sent_;
};

/// Keeps the host at most two batches of work ahead of the device. OpenCL cannot withdraw a queued
/// command, so this is what lets Cancel cut a long inference short.
class Pacer {
 public:
  explicit Pacer(Stream& stream)
      : stream_(stream), batch_(stream.engine.info().is_gpu ? kGpuBatch : kCpuBatch) {}

  /// A CPU's driver compiles a kernel again at its first launch, which takes longer than a batch.
  void BeforeLaunch(const ReadyLaunch& ready) {
    if (ready.launch && batch_ == kCpuBatch && stream_.KernelFor(ready).is_new()) work_ = batch_;
  }

  void AfterStep(const Step& step) {
    work_ += step.flops + kOperationsPerByte * step.bytes_moved;
    if (work_ < batch_) return;
    work_ = 0;
    if (const runtime::Event previous = std::exchange(last_, stream_.queue.Mark()))
      runtime::Await(previous);
  }

 private:
  // In operations: tens of milliseconds on a fast device of each kind.
  static constexpr std::uint64_t kCpuBatch = 10'000'000'000;
  static constexpr std::uint64_t kGpuBatch = 5'000'000'000'000;
  static constexpr std::uint64_t kOperationsPerByte = 8;

  Stream& stream_;
  const std::uint64_t batch_;
  std::uint64_t work_ = 0;
  runtime::Event last_;
};

/// Carries out a stage's Parking. Few shapes have any, so it is plain and blocks.
class Valet {
 public:
  Valet(const Parking& parking, Stream& stream)
      : parking_(parking),
        stream_(stream),
        next_(parking.moves.begin()),
        host_(parking.host_bytes) {}

  void BeforeStep(std::size_t step) {
    for (; next_ != parking_.moves.end() && next_->step == step; ++next_) {
      const Place place = stream_.places.Resolve(next_->in_arena);
      std::byte* const host = host_.data() + next_->host_offset;
      if (next_->to_host) {
        stream_.queue.ReadNow(host, *place.buffer, place.offset, next_->size);
      } else {
        stream_.queue.WriteNow(*place.buffer, place.offset, host, next_->size);
      }
    }
  }

 private:
  const Parking& parking_;
  Stream& stream_;
  std::vector<Parking::Move>::const_iterator next_;
  Bytes host_;
};

void PlaceWeightsAndArena(const LoadedStage& stage, Stream& stream) {
  std::vector<Place>& weights = stream.places[Space::kWeight];
  weights.clear();
  for (const WeightLocation& weight : stage.weights)
    weights.push_back({weight.buffer(), weight.offset});
  for (const auto& transfer : stage.schedule.transfers) {
    weights[transfer.weight] = {stream.scratch.At({Slot::Kind::kWindow, 0}), transfer.offset};
  }
  std::vector<Place>& arena = stream.places[Space::kArena];
  // Empty tensors have addresses in block 0, even in a stage with no arena.
  arena.resize(std::max<std::size_t>(1, stage.node->stage.arena_blocks.size()));
  for (std::size_t i = 0; i < arena.size(); ++i) {
    arena[i] = {stream.scratch.At({Slot::Kind::kArena, static_cast<int>(i)})};
  }
}

void EnqueueStep(const LoadedStage& stage, std::size_t index, Stream& stream,
                 runtime::Staging& staging, Profiler& profiler) {
  const Step& step = stage.node->stage.steps[index];
  const graph::Layer& layer = LayerOf(step);
  if (const auto* upload = std::get_if<Upload>(&step.action)) {
    const Place to = stream.places.Resolve(upload->to);
    const Bytes& bytes = stage.uploads[index];
    if (bytes.empty()) return;
    profiler.Time(layer.name, "Upload", "transfer", [&](runtime::Event* done) {
      staging.Upload(stream.queue, *to.buffer, to.offset, bytes.data(), bytes.size(), done);
    });
    return;
  }
  const ReadyLaunch& ready = stage.launches[index];
  if (!ready.launch) return;  // It shared an earlier launch.
  const Launch& launch = *ready.launch;
  if (!launch.global[0] || !launch.global[1] || !launch.global[2]) return;
  profiler.Time(layer.name, layer.type, ready.name, [&](runtime::Event* done) {
    stream.queue.Launch(stream.KernelFor(ready).Bind(launch, stream.places), launch.global,
                        launch.local, done);
  });
}

}  // namespace

void ThrowIfCancelled(const std::atomic<bool>& cancelled) {
  InterruptionScope::Poll();
  if (cancelled.load(std::memory_order_relaxed))
    throw InferCancelled("The inference was cancelled");
}

void EnqueueStage(const LoadedStage& stage, Stream& stream, runtime::Staging& staging,
                  WeightReturn* returning, AlarmWatch& alarm, Profiler& profiler,
                  const std::atomic<bool>& cancelled) {
  PlaceWeightsAndArena(stage, stream);
  alarm.BeforeSteps(stage.node->stage);
  stream.places.NoteChanges(stage.node);
  WeightSender sender(stage, stream, staging, profiler);
  Valet valet(stage.node->parking, stream);
  Pacer pacer(stream);
  const std::vector<Step>& steps = stage.node->stage.steps;
  const std::vector<MergedRun>& runs = stage.node->stage.merging.runs;
  auto run = stage.merged_program ? runs.begin() : runs.end();
  std::uint64_t arrived = returning ? 0 : WeightReturn::kAll;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    ThrowIfCancelled(cancelled);
    try {
      sender.BeforeStep(static_cast<int>(i));
      valet.BeforeStep(i);
      pacer.BeforeLaunch(stage.launches[i]);
      const bool starts_run = run != runs.end() && run->first_step == i;
      const std::size_t last = starts_run ? i + run->kernels.size() - 1 : i;
      if (arrived != WeightReturn::kAll && arrived < stage.weights_needed[last])
        arrived = returning->Await(stage.weights_needed[last], stream.queue, staging);
      if (starts_run) {
        runtime::Kernel& kernel = stream.MergedKernelFor(stage);
        stream.merged_launcher->Enqueue(stage.node->stage, *run++, kernel,
                                        *stream.scratch.At({Slot::Kind::kMergeState, 0}),
                                        stream.places, profiler);
      }
      EnqueueStep(stage, i, stream, staging, profiler);
      alarm.AfterStep(stage.node->stage, i);
      pacer.AfterStep(steps[i]);
    } catch (DeviceError& error) {
      error.layer = LayerOf(steps[i]).name;
      error.layer_type = LayerOf(steps[i]).type;
      error.Reword(
          fmt::format("{}, in {} for the layer '{}'", error.what(), steps[i].kernel, error.layer));
      throw;
    }
  }
  alarm.AfterSteps();
}

}  // namespace tonnage::plugin
