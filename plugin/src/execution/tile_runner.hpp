#pragma once

#include "execution/alarm_watch.hpp"
#include "execution/tiled_tensors.hpp"

namespace tonnage::plugin {

/// Runs the passes of a Tiling on a stream whose scratch covers them. On a discrete GPU the host
/// stages one tile while the device is at another. It must outlast the commands that it enqueues.
class TileRunner {
 public:
  /// What one inference shares with it.
  struct Context {
    Network& network;
    Stream& stream;
    PortTransfers& ports;
    runtime::Staging& staging;
    AlarmWatch& alarm;
    Profiler& profiler;
    WeightReturn* returning;
    const std::atomic<bool>& cancelled;
    const InferenceProgress& progress;
  };
  using Stages = std::unordered_map<const StageNode*, LoadedStagePtr>;

  TileRunner(const Context& context, TilingPtr tiling, Stages stages);

  /// Leaves the outputs in their Blobs, and the stream idle.
  void Run();

 private:
  /// A place in the grid of a pass, with its turn among the stream's buffers.
  struct Tile {
    const LoadedStage* stage = nullptr;
    const runtime::Buffer* buffer = nullptr;
    std::vector<std::uint64_t> places;          ///< as TileOffsets
    std::vector<std::optional<Strided>> boxes;  ///< by input, then output; none if another has it
    Shape offsets;
    runtime::Event computed;
  };

  Tile TileAt(const Pass& pass, std::int64_t index, std::int64_t row) const;
  void RunAhead(const Pass& pass, std::int64_t row);
  void RunOneByOne(const Pass& pass, std::int64_t row);
  void Upload(const Pass& pass, const Tile& tile, runtime::Queue& queue);
  void Compute(const LoadedStage& stage, const Tile& tile);
  void Download(const Pass& pass, const Tile& tile, runtime::Queue& queue);
  void Inquire(const Pass& pass, const Tile& tile);
  void Finish();
  void Report(std::int64_t tiles) const;

  const Context in_;
  const TilingPtr tiling_;
  const Stages stages_;
  TiledTensors tensors_;
  Tile tile_;
  LoadedStagePtr replay_;
  std::uint64_t done_ = 0, total_ = 0;  // tiles of the passes so far, and of all
};

}  // namespace tonnage::plugin
