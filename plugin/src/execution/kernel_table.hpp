#pragma once

#include <map>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "plan/stage.hpp"
#include "runtime/engine.hpp"
#include "tonnage/core.hpp"

namespace tonnage::plugin {

/// A step's launch, or its fallback, with the program built. `launch` is null for other steps.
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
  KernelTable(runtime::Engine& engine, std::string cache_directory)
      : engine_(engine), cache_directory_(std::move(cache_directory)) {}

  /// Builds the stages' programs in parallel.
  void Build(const std::vector<const Stage*>& stages, const ProgressCallback& callback);
  /// One entry a step.
  std::vector<ReadyLaunch> Prepare(const Stage& stage);

 private:
  /// Null if the program does not build and the launch has a fallback.
  runtime::ProgramPtr ProgramOf(const Launch& launch);

  runtime::Engine& engine_;
  const std::string cache_directory_;
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, runtime::ProgramPtr> programs_;
  std::map<std::tuple<std::uint64_t, std::string, int>, std::size_t> kernels_;
};

}  // namespace tonnage::plugin
