#pragma once

#include "execution/places.hpp"
#include "execution/profiler.hpp"
#include "execution/stage_cache.hpp"

namespace tonnage::plugin {

/// Launches the chains of one stream.
class ChainRunner {
 public:
  ChainRunner(runtime::Engine& engine, runtime::Queue& queue) : engine_(engine), queue_(queue) {}

  /// Makes it on the first call for a program.
  runtime::Kernel& KernelFor(const runtime::ProgramPtr& program);
  /// Call it before each run of any stage, since one without chains may overwrite their state.
  void Begin(const LoadedStage& stage, const Places& places);
  void Enqueue(const LoadedStage& stage, const Chain& chain, const Places& places,
               Profiler& profiler);

 private:
  struct Batch;

  void Submit(const LoadedStage& stage, const Batch& batch, Profiler& profiler);

  runtime::Engine& engine_;
  runtime::Queue& queue_;
  std::map<runtime::ProgramPtr, runtime::Kernel> kernels_;
  Place state_;
  /// The stage that ran last, if its state is zero, and the buffer which holds that.
  std::weak_ptr<const StageNode> zeroed_node_;
  std::uint64_t zeroed_buffer_ = 0;
};

}  // namespace tonnage::plugin
