#include "execution/kernel_table.hpp"

#include <unordered_set>

#include "execution/progress.hpp"
#include "runtime/parallel.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::size_t kMaxBuildThreads = 16;
// An unrolled loop would otherwise make a kernel object for every iteration.
constexpr int kMaxObjectsOfOneKernel = 256;

}  // namespace

runtime::ProgramPtr KernelTable::ProgramOf(const Launch& launch) {
  const Program& program = *launch.program;
  {
    const std::lock_guard lock(mutex_);
    const auto found = programs_.find(program.hash);
    if (found != programs_.end() && (found->second || launch.fallback)) return found->second;
  }
  runtime::ProgramPtr built;
  try {
    built = engine_.programs().Get({program.Source(), program.options, program.needs_sm90a},
                                   cache_directory_);
  } catch (const DeviceError&) {
    if (!launch.fallback) throw;
  }
  const std::lock_guard lock(mutex_);
  return programs_[program.hash] = built;
}

void KernelTable::Build(const std::vector<const Stage*>& stages, const ProgressCallback& callback) {
  std::vector<const Launch*> launches;
  {
    const std::lock_guard lock(mutex_);
    std::unordered_set<std::uint64_t> seen;
    for (const Stage* stage : stages) {
      for (const Step& step : stage->steps) {
        const auto* launch = std::get_if<Launch>(&step.action);
        if (!launch || programs_.contains(launch->program->hash)) continue;
        if (seen.insert(launch->program->hash).second) launches.push_back(launch);
      }
    }
  }
  Progress progress(callback, "kernels", launches.size());
  runtime::ParallelFor(launches.size(), kMaxBuildThreads, [&](std::size_t i) {
    const Launch* launch = launches[i];
    while (!ProgramOf(*launch)) launch = launch->fallback.get();
    progress.Advance(1);
  });
}

std::vector<ReadyLaunch> KernelTable::Prepare(const Stage& stage) {
  std::vector<ReadyLaunch> launches(stage.steps.size());
  std::unordered_map<std::uint64_t, int> uses;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    ReadyLaunch& ready = launches[i];
    for (ready.launch = std::get_if<Launch>(&stage.steps[i].action); ready.launch;
         ready.launch = ready.launch->fallback.get()) {
      ready.program = ProgramOf(*ready.launch);
      if (ready.program) break;
    }
    if (!ready.launch) continue;
    const std::uint64_t hash = ready.launch->program->hash;
    const std::tuple key(hash, ready.launch->entry, uses[hash]++ % kMaxObjectsOfOneKernel);
    const std::lock_guard lock(mutex_);
    ready.kernel = kernels_.try_emplace(key, kernels_.size()).first->second;
  }
  return launches;
}

}  // namespace tonnage::plugin
