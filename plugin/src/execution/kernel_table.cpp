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

/// The steps that have a launch to themselves.
std::vector<std::size_t> LoneLaunches(const Stage& stage, bool chained) {
  std::vector<std::size_t> lone;
  auto chain = chained ? stage.chains.begin() : stage.chains.end();
  for (std::size_t i = 0; i < stage.steps.size(); ++i) {
    if (chain != stage.chains.end() && chain->first_step == i) {
      i += chain++->links.size() - 1;
    } else if (std::holds_alternative<Launch>(stage.steps[i].action)) {
      lone.push_back(i);
    }
  }
  return lone;
}

}  // namespace

runtime::ProgramPtr KernelTable::Get(const Program& program, bool has_fallback) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = programs_.find(program.hash);
    if (found != programs_.end() && (found->second || has_fallback)) return found->second;
  }
  runtime::ProgramPtr built;
  try {
    built = engine_.programs().Get({program.Source(), program.options, program.needs_sm90a},
                                   cache_directory_);
  } catch (const DeviceError&) {
    if (!has_fallback) throw;
  }
  const std::lock_guard lock(mutex_);
  return programs_[program.hash] = built;
}

void KernelTable::Build(const std::vector<const Stage*>& stages, const ProgressCallback& callback) {
  // With no launch for a chain's program, which comes first since it takes longest.
  std::vector<std::pair<const Program*, const Launch*>> wanted;
  {
    const std::lock_guard lock(mutex_);
    std::unordered_set<std::uint64_t> seen;
    const auto want = [&](const Program& program, const Launch* launch) {
      if (!programs_.contains(program.hash) && seen.insert(program.hash).second) {
        wanted.emplace_back(&program, launch);
      }
    };
    for (const Stage* stage : stages) {
      const bool chains = allows_chains_ && stage->chain_program;
      if (chains) want(*stage->chain_program, nullptr);
      // At another shape, a link may be too large for its chain.
      for (const std::size_t step : LoneLaunches(*stage, chains && !stage->dynamic)) {
        const auto& launch = std::get<Launch>(stage->steps[step].action);
        want(*launch.program, &launch);
      }
    }
  }
  Progress progress(callback, "kernels", wanted.size());
  runtime::ParallelFor(wanted.size(), kMaxBuildThreads, [&](std::size_t i) {
    auto [program, launch] = wanted[i];
    if (!launch) Get(*program, true);
    while (launch && !ProgramOf(*launch)) launch = launch->fallback.get();
    progress.Advance(1);
  });
}

runtime::ProgramPtr KernelTable::ChainProgram(const Stage& stage) const {
  if (!stage.chain_program) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = programs_.find(stage.chain_program->hash);
  return found == programs_.end() ? nullptr : found->second;
}

std::vector<ReadyLaunch> KernelTable::Prepare(const Stage& stage) {
  std::vector<ReadyLaunch> launches(stage.steps.size());
  std::unordered_map<std::uint64_t, int> uses;
  for (const std::size_t i : LoneLaunches(stage, ChainProgram(stage) != nullptr)) {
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
