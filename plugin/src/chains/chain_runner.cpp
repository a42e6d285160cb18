// Launches the chains of one stream.
#include <algorithm>
#include <cstring>

#include "chains/chain.hpp"
#include "chains/cpu/cpu_chain.hpp"
#include "chains/rows/row_chain.hpp"
#include "opencl/engine.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

/// The arguments of one launch.
struct Batch {
  explicit Batch(const Chain& chain) {
    std::memcpy(table.forms, chain.forms.data(), std::span(chain.forms).size_bytes());
  }

  /// False, with nothing changed, if its tensors would take more buffers than a launch has.
  bool Add(const Link& link, const Launch& launch, const Places& places) {
    auto with_these = buffers;
    shared::LinkRecord record = {.form = link.form};
    std::size_t count = 0;
    for (const Argument& argument : launch.arguments) {
      const auto* address = std::get_if<Address>(&argument);
      if (!address || address->space == Space::kAlarm) continue;
      const Place place = places.Resolve(*address);
      const auto number = with_these.NumberOf(place.buffer);
      if (!number) return false;
      if (count == shared::kLinkTensors) throw std::logic_error("A link has too many tensors");
      const std::uint64_t tagged = *number << shared::kBufferShift | place.offset;
      record.lows[count] = static_cast<std::uint32_t>(tagged);
      record.highs[count++] = static_cast<std::uint16_t>(tagged >> 32);
    }
    buffers = with_these;
    std::memcpy(table.records + size * sizeof record / 4, &record, sizeof record);
    std::fill(table.ends + size++, std::end(table.ends), Pieces() + link.pieces);
    return true;
  }

  std::uint32_t Pieces() const { return table.ends[shared::kMostLinks - 1]; }

  std::size_t size = 0;
  ChainBuffers<shared::kChainBuffers> buffers;
  shared::ChainTable table = {};
};

class ChainRunner final : public MergedLauncher {
 public:
  ChainRunner(runtime::Engine& engine, runtime::Queue& queue) : engine_(engine), queue_(queue) {}

  void Enqueue(const Stage& stage, const MergedRun& run, runtime::Kernel& kernel,
               const runtime::Buffer& state, const Places& places, Profiler& profiler) override {
    if (zeroed_buffer_ != state.id()) {
      queue_.Zero(state);
      zeroed_buffer_ = state.id();
    }
    const ChainLaunch launch = {stage, run, kernel, state, queue_, profiler};
    if (const auto* rows = std::any_cast<RowChain>(&run.details)) {
      EnqueueRowChain(launch, *rows, places);
    } else {
      EnqueueChain(launch, std::any_cast<const Chain&>(run.details), places);
    }
  }

 private:
  void EnqueueChain(const ChainLaunch& launch, const Chain& chain, const Places& places) const {
    if (launch.stage.alarm) {
      constexpr int kAlarmParameter = ChainLaunch::kFirstBuffer + shared::kChainBuffers;
      const Place alarm = places.Resolve({Space::kAlarm});
      launch.kernel.SetBuffer(kAlarmParameter, alarm.buffer);
      launch.kernel.SetBytes(kAlarmParameter + 1, &alarm.offset, sizeof alarm.offset);
    }
    for (std::size_t first = 0; first < chain.links.size();) {
      Batch batch(chain);
      std::size_t end = first;
      while (end < chain.links.size() && batch.Add(chain.links[end], launch.Link(end), places))
        ++end;
      if (end == first)
        throw Unsupported("A layer's tensors lie too far apart: set ENABLE_CHAINS=NO");
      batch.buffers.Bind(launch.kernel, ChainLaunch::kFirstBuffer);
      const std::size_t groups =
          std::min<std::size_t>(engine_.info().compute_units, batch.Pieces());
      launch.Submit(std::as_bytes(std::span(&batch.table, 1)), first, end, groups, kChainGroupSize);
      first = end;
    }
  }

  runtime::Engine& engine_;
  runtime::Queue& queue_;
  std::uint64_t zeroed_buffer_ = 0;
};

std::unique_ptr<MergedLauncher> MakeRunner(runtime::Engine& engine, runtime::Queue& queue) {
  if (!engine.info().is_gpu) return MakeCpuChainRunner(engine, queue);
  return std::make_unique<ChainRunner>(engine, queue);
}

const MergedLauncher::Factory kRunner = MergedLauncher::factory = MakeRunner;

}  // namespace
}  // namespace tonnage::plugin
