#include "execution/chain_runner.hpp"

#include <algorithm>
#include <cstddef>

namespace tonnage::plugin {

/// The arguments of one launch.
struct ChainRunner::Batch {
  Batch(const Place& state, std::size_t step) : first_step(step), buffers{state.buffer} {}

  /// False, with nothing changed, if its tensors would take more buffers than a launch has.
  bool Add(const Link& link, const Launch& launch, const Places& places) {
    auto with_these = buffers;
    LinkRecord record = {.values = link.values};
    std::size_t count = 0;
    for (const Argument& argument : launch.arguments) {
      const auto* address = std::get_if<Address>(&argument);
      if (!address) continue;
      const Place place = places.Resolve(*address);
      auto* slot = std::ranges::find_if(with_these, [&](const runtime::Buffer* buffer) {
        return !buffer || buffer == place.buffer;
      });
      if (slot == with_these.end()) return false;
      *slot = place.buffer;
      const std::uint64_t number = slot - with_these.begin();
      record.addresses.at(count++) = number << LinkRecord::kBufferShift | place.offset;
    }
    buffers = with_these;
    table.links.at(size) = record;
    std::fill(table.ends.begin() + size, table.ends.end(), table.ends.back() + link.pieces);
    links[size++] = &link;
    return true;
  }

  std::size_t first_step;
  std::array<const runtime::Buffer*, kChainBuffers> buffers;
  ChainTable table;
  std::array<const Link*, kMostLinks> links = {};
  std::size_t size = 0;
};

runtime::Kernel& ChainRunner::KernelFor(const runtime::ProgramPtr& program) {
  return kernels_.try_emplace(program, engine_, program, "chain").first->second;
}

void ChainRunner::Begin(const LoadedStage& stage, const Places& places) {
  static constexpr ChainState kZeros;
  if (!stage.chain_program || stage.node->stage.chains.empty()) return zeroed_node_.reset();
  state_ = places.Resolve(stage.node->stage.chain_state);
  if (zeroed_node_.lock() == stage.node && zeroed_buffer_ == state_.BufferId()) return;
  zeroed_node_.reset();
  queue_.Write(*state_.buffer, state_.offset, &kZeros.counters, sizeof kZeros.counters);
  zeroed_node_ = stage.node;
  zeroed_buffer_ = state_.BufferId();
}

void ChainRunner::Enqueue(const LoadedStage& stage, const Chain& chain, const Places& places,
                          Profiler& profiler) {
  Batch batch(state_, chain.first_step);
  for (std::size_t i = 0; i < chain.links.size(); ++i) {
    const std::size_t step = chain.first_step + i;
    const auto& launch = std::get<Launch>(stage.node->stage.steps[step].action);
    while (!batch.Add(chain.links[i], launch, places)) {
      Submit(stage, batch, profiler);
      batch = Batch(state_, step);
    }
  }
  Submit(stage, batch, profiler);
}

void ChainRunner::Submit(const LoadedStage& stage, const Batch& batch, Profiler& profiler) {
  runtime::Kernel& kernel = KernelFor(stage.chain_program);
  kernel.SetBytes(0, &batch.table, sizeof batch.table);
  kernel.SetBytes(1, &state_.offset, sizeof state_.offset);
  for (int i = 0; i < kChainBuffers; ++i) kernel.SetBuffer(2 + i, batch.buffers[i]);
  const std::size_t groups =
      std::min<std::size_t>(engine_.info().compute_units, batch.table.ends.back());
  const auto launch = [&](runtime::Event* done) {
    queue_.Launch(kernel, {groups * kChainGroupSize, 1, 1}, {kChainGroupSize, 1, 1}, done);
  };
  if (!profiler.enabled()) return launch(nullptr);

  std::vector<Profiler::Label> labels;
  for (std::size_t i = 0; i < batch.size; ++i) {
    const graph::Layer& layer = *stage.node->stage.steps[batch.first_step + i].layer;
    labels.push_back({layer.name, layer.type, batch.links[i]->kernel});
  }
  profiler.TimeParts(std::move(labels), [&](runtime::Event* done, std::uint64_t* starts) {
    launch(done);
    queue_.Read(starts, *state_.buffer, state_.offset + offsetof(ChainState, started),
                batch.size * sizeof *starts);
  });
}

}  // namespace tonnage::plugin
