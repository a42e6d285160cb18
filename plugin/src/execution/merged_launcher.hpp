#pragma once

#include "execution/places.hpp"
#include "execution/profiler.hpp"
#include "opencl/program.hpp"

namespace tonnage::plugin {

/// Runs, for one stream, what a StepMerger planned: see lowering/step_merger.hpp.
class MergedLauncher {
 public:
  using Factory = std::unique_ptr<MergedLauncher> (*)(runtime::Engine&, runtime::Queue&);
  /// Set by the implementation that sets StepMerger::factory.
  static inline Factory factory = nullptr;

  virtual ~MergedLauncher() = default;

  /// `kernel` is the entry of the stage's Merging. `state` has its `state_bytes`, which nothing
  /// else writes, and which start with any contents.
  virtual void Enqueue(const Stage& stage, const MergedRun& run, runtime::Kernel& kernel,
                       const runtime::Buffer& state, const Places& places, Profiler& profiler) = 0;
};

}  // namespace tonnage::plugin
