#pragma once

#include <map>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "plan/stage.hpp"
#include "runtime/engine.hpp"
#include "tonnage/core.hpp"

namespace tonnage::plugin {

/// A step's launch, or its fallback, with the program built. `launch` is null for other
/// steps, and for those in chains.
struct ReadyLaunch {
  const Launch* launch = nullptr;
  runtime::ProgramPtr program;
  /// Which of a stream's kernel objects runs it. Launches of one stage have their own, so their
  /// arguments stay set; stages for other shapes use the same ones again.
  std::size_t kernel = 0;
};

/// One network's programs. Thread-safe.
class KernelTable {
 public:
  KernelTable(runtime::Engine& engine, std::string cache_directory, bool allows_chains)
      : engine_(engine),
        cache_directory_(std::move(cache_directory)),
        allows_chains_(allows_chains) {}

  /// Builds the stages' programs in parallel.
  void Build(const std::vector<const Stage*>& stages, const ProgressCallback& callback);
  /// One entry a step.
  std::vector<ReadyLaunch> Prepare(const Stage& stage);
  /// Null if the stage runs step by step, as it does where the program does not build.
  runtime::ProgramPtr ChainProgram(const Stage& stage) const;

 private:
  /// Null if it does not build and there is a fallback.
  runtime::ProgramPtr Get(const Program& program, bool has_fallback);
  runtime::ProgramPtr ProgramOf(const Launch& launch) {
    return Get(*launch.program, launch.fallback != nullptr);
  }

  runtime::Engine& engine_;
  const std::string cache_directory_;
  const bool allows_chains_;
  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, runtime::ProgramPtr> programs_;
  std::map<std::tuple<std::uint64_t, std::string, int>, std::size_t> kernels_;
};

}  // namespace tonnage::plugin
