#include "execution/tile_runner.hpp"

#include <utility>

#include "execution/overflow_inquiry.hpp"
#include "execution/stage_runner.hpp"

namespace tonnage::plugin {
namespace {

/// A tile's place along one axis.
struct Spot {
  graph::Interval BoxOf(std::size_t transfer) const {
    const graph::Interval first = strip->boxes[transfer];
    return {first.begin + within * first.size(), first.end + within * first.size()};
  }

  const Pass::Strip* strip;
  std::int64_t within;
};

Spot SpotAt(const Pass::Axis& axis, std::int64_t index) {
  const Pass::Strip* strip = axis.strips.data();
  for (; index >= strip->count; ++strip) index -= strip->count;
  return {strip, index};
}

}  // namespace

TileRunner::TileRunner(const Context& context, TilingPtr tiling, Stages stages)
    : in_(context),
      tiling_(std::move(tiling)),
      stages_(std::move(stages)),
      tensors_(*tiling_, context.ports, context.network.plan().settings.cache_directory) {
  for (const Pass& pass : tiling_->passes) total_ += pass.Tiles() * tiling_->repeats;
}

void TileRunner::Run() {
  in_.staging.Use(in_.stream.scratch.StagingRing());
  const bool runs_ahead = in_.stream.engine.info().is_discrete && !in_.profiler.enabled();
  Report(0);
  for (std::int64_t row = 0; row < tiling_->repeats; ++row) {
    for (std::size_t i = 0; i < tiling_->passes.size(); ++i) {
      const Pass& pass = tiling_->passes[i];
      tensors_.Enter(static_cast<int>(i));
      if (runs_ahead) RunAhead(pass, row);
      // Only a tile that ran alone is still there to be inquired into.
      if (!runs_ahead || in_.alarm.TakeRaised()) RunOneByOne(pass, row);
      done_ += pass.Tiles();
    }
  }
}

TileRunner::Tile TileRunner::TileAt(const Pass& pass, std::int64_t index, std::int64_t row) const {
  Tile tile = {.buffer = in_.stream.scratch.At(
                   {Slot::Kind::kTile, static_cast<int>(index % tiling_->buffers)})};
  std::vector<Spot> spots(pass.axes.size());
  for (std::size_t axis = spots.size(); axis-- > 0;) {
    const std::int64_t count = pass.axes[axis].Count();
    spots[axis] = SpotAt(pass.axes[axis], index % count);
    index /= count;
  }
  std::size_t variant = 0;
  for (std::size_t axis = 0; axis < spots.size(); ++axis) {
    const Pass::Strip& strip = *spots[axis].strip;
    variant = variant * pass.axes[axis].variants + strip.variant;
    tile.offsets.insert(tile.offsets.end(), strip.offsets.begin(), strip.offsets.end());
  }
  tile.stage = stages_.at(pass.stages[variant].get()).get();
  tile.places = TileOffsets(tile.stage->node->stage);

  for (const auto* transfers : {&pass.inputs, &pass.outputs}) {
    for (const Pass::Transfer& transfer : *transfers) {
      std::vector<graph::Interval> box;
      box.reserve(transfer.view.size());
      for (const std::int64_t extent : transfer.view) box.push_back({0, extent});
      bool is_repeated = false;
      for (std::size_t axis = 0; axis < spots.size(); ++axis) {
        const Spot& spot = spots[axis];
        if (transfer.view_axes[axis] >= 0) {
          box[transfer.view_axes[axis]] = spot.BoxOf(tile.boxes.size());
        } else if (spot.within || spot.strip != pass.axes[axis].strips.data()) {
          is_repeated = transfers == &pass.outputs;
        }
      }
      tile.boxes.push_back(is_repeated ? std::nullopt
                                       : std::optional(tensors_.Locate(transfer, box, row)));
    }
  }
  return tile;
}

/// With two buffers, the transfers have a queue of their own, in the order: this tile's upload, the
/// last one's download, the next one's upload. That order alone keeps a buffer until it is free.
void TileRunner::RunAhead(const Pass& pass, std::int64_t row) {
  runtime::Queue& kernels = in_.stream.queue;
  const bool overlaps = tiling_->buffers > 1;
  runtime::Queue& transfers = overlaps ? in_.stream.TransferQueue() : kernels;
  const auto download_beside = [&](const Tile& tile) {
    transfers.WaitFor(tile.computed);
    Download(pass, tile, transfers);
  };
  Tile last;
  for (std::int64_t index = 0; index < pass.Tiles(); ++index) {
    Tile tile = TileAt(pass, index, row);
    Upload(pass, tile, transfers);
    if (overlaps) kernels.WaitFor(transfers.Mark());
    Compute(*tile.stage, tile);
    if (!overlaps) Download(pass, tile, kernels);
    tile.computed = kernels.Mark();
    if (last.computed) {
      if (overlaps) download_beside(last);
      transfers.Flush();
      runtime::Await(last.computed);
      Report(index);
    }
    last = std::move(tile);
  }
  if (overlaps) download_beside(last);
  Finish();
  Report(pass.Tiles());
}

void TileRunner::RunOneByOne(const Pass& pass, std::int64_t row) {
  const bool is_second_run = in_.stream.engine.info().is_discrete && !in_.profiler.enabled();
  for (std::int64_t index = 0; index < pass.Tiles(); ++index) {
    tile_ = TileAt(pass, index, row);
    Upload(pass, tile_, in_.stream.queue);
    Compute(*tile_.stage, tile_);
    Download(pass, tile_, in_.stream.queue);
    Finish();
    if (in_.alarm.TakeRaised()) Inquire(pass, tile_);
    if (!is_second_run) Report(index + 1);
  }
}

void TileRunner::Upload(const Pass& pass, const Tile& tile, runtime::Queue& queue) {
  ThrowIfCancelled(in_.cancelled);
  for (std::size_t i = 0; i < pass.inputs.size(); ++i) {
    const int tensor = pass.inputs[i].tensor;
    in_.profiler.Time(tensors_.NameOf(tensor), "Upload", "transfer", [&](runtime::Event* done) {
      tensors_.Upload(tensor, *tile.boxes[i], {tile.buffer, tile.places[i]}, queue, in_.staging,
                      done);
    });
  }
  if (tile.offsets.empty()) return;
  const auto offsets = std::as_bytes(std::span(tile.offsets));
  in_.staging.Upload(queue, *tile.buffer, tile.places[pass.inputs.size()], offsets.data(),
                     offsets.size());
}

void TileRunner::Compute(const LoadedStage& stage, const Tile& tile) {
  std::vector<Place>& inputs = in_.stream.places[Space::kInput];
  std::vector<Place>& outputs = in_.stream.places[Space::kOutput];
  inputs.resize(stage.node->stage.inputs.size());
  outputs.resize(stage.node->stage.outputs.size());
  auto offset = tile.places.begin();
  for (std::vector<Place>* places : {&inputs, &outputs}) {
    for (Place& place : *places) place = {tile.buffer, *offset++};
  }
  in_.network.plan().settings.log.Trace("'{}' runs a stage of {} steps",
                                        in_.network.SourceModel().name,
                                        stage.node->stage.steps.size());
  EnqueueStage(stage, in_.stream, in_.staging, in_.returning, in_.alarm, in_.profiler,
               in_.cancelled);
}

void TileRunner::Download(const Pass& pass, const Tile& tile, runtime::Queue& queue) {
  // Or the time of a staged download would include the kernels before it.
  if (in_.profiler.enabled()) queue.Finish();
  const std::size_t first_place = tile.stage->node->stage.inputs.size();
  for (std::size_t i = 0; i < pass.outputs.size(); ++i) {
    const int tensor = pass.outputs[i].tensor;
    const std::optional<Strided>& box = tile.boxes[pass.inputs.size() + i];
    if (!box) continue;
    in_.profiler.Time(tensors_.NameOf(tensor), "Download", "transfer", [&](runtime::Event* done) {
      tensors_.Download(tensor, *box, {tile.buffer, tile.places[first_place + i]}, queue,
                        in_.staging, done);
    });
  }
}

/// Throws, or delivers the tile's outputs again, as they should be.
void TileRunner::Inquire(const Pass& pass, const Tile& tile) {
  InquireIntoOverflow(in_.network, *tile.stage, in_.stream, [&](LoadedStagePtr replay) {
    replay_ = std::move(replay);
    Profiler untimed(false);
    EnqueueStage(*replay_, in_.stream, in_.staging, nullptr, in_.alarm, untimed, in_.cancelled);
    in_.stream.queue.Finish();
  });
  Download(pass, tile, in_.stream.queue);
  Finish();
}

void TileRunner::Finish() {
  if (in_.returning) in_.returning->Finish(in_.staging);
  in_.staging.Deliver();
  in_.stream.queue.Finish();
  if (in_.stream.transfer_queue) in_.stream.transfer_queue->Finish();
  if (in_.stream.weight_queue) in_.stream.weight_queue->Finish();
  in_.profiler.Collect();
  ThrowIfCancelled(in_.cancelled);
}

void TileRunner::Report(std::int64_t tiles) const {
  if (in_.progress && total_ > 1) in_.progress(done_ + tiles, total_);
}

}  // namespace tonnage::plugin
