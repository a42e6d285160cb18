#include "execution/kernel_table.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <sstream>
#include <unordered_set>

#include "base/parallel.hpp"
#include "execution/group_limit.hpp"
#include "execution/progress.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

constexpr std::size_t kMaxBuildThreads = 16;
// An unrolled loop would otherwise make a kernel object for every iteration.
constexpr int kMaxObjectsOfOneKernel = 256;

/// The steps that have a launch to themselves.
std::vector<std::size_t> LoneLaunches(const Stage& stage, bool merged) {
  std::vector<std::size_t> lone;
  const std::vector<MergedRun>& runs = stage.merging.runs;
  auto run = merged ? runs.begin() : runs.end();
  for (std::size_t i = 0; i < stage.steps.size(); ++i) {
    if (run != runs.end() && run->first_step == i) {
      i += run++->kernels.size() - 1;
    } else if (std::holds_alternative<Launch>(stage.steps[i].action)) {
      lone.push_back(i);
    }
  }
  return lone;
}

}  // namespace

runtime::ProgramPtr KernelTable::Get(const Program& program, const std::string& entry,
                                     std::string_view instead, const runtime::Range& group) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = programs_.find(program.hash);
    if (found != programs_.end() && (found->second || !instead.empty())) return found->second;
  }
  runtime::ProgramPtr built;
  const Log& log = plan_.settings.log;
  try {
    const auto start = std::chrono::steady_clock::now();
    built = engine_.programs().Get({program.Source(), program.options, program.needs_sm90a, group},
                                   plan_.settings.cache_directory);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    log.Debug("The kernel {}-{:016x} is ready after {:.3f} s", entry, program.hash, took.count());
  } catch (const DeviceError& error) {
    if (instead.empty()) throw;
    warnings_.Add(
        "build " + entry,
        fmt::format("The kernel {} did not build on {}, so {} runs in its place, which may be "
                    "slower. LOG_LEVEL=LOG_INFO shows the driver's reason",
                    entry, engine_.info().id, instead));
    // Line by line, since the log escapes a line break.
    std::istringstream reason(error.what());
    for (std::string line; std::getline(reason, line);) {
      log.Info("{}-{:016x}: {}", entry, program.hash, line);
    }
  }
  const std::lock_guard lock(mutex_);
  return programs_[program.hash] = built;
}

void KernelTable::Build(const std::vector<const Stage*>& stages, const ProgressCallback& callback) {
  // With no launch for a stage's merged program, which comes first since it takes longest.
  std::vector<std::pair<const Stage*, const Launch*>> wanted;
  {
    const std::lock_guard lock(mutex_);
    std::unordered_set<std::uint64_t> seen;
    const auto is_new = [&](const Program& program) {
      return !programs_.contains(program.hash) && seen.insert(program.hash).second;
    };
    for (const Stage* stage : stages) {
      const bool merges = plan_.arrangement.merges_steps && stage->merging.program;
      if (merges && is_new(*stage->merging.program)) wanted.emplace_back(stage, nullptr);
      // At another shape, a step may be too large to share its launch.
      for (const std::size_t step : LoneLaunches(*stage, merges && !stage->dynamic)) {
        const auto& launch = std::get<Launch>(stage->steps[step].action);
        if (is_new(*launch.program)) wanted.emplace_back(stage, &launch);
      }
    }
  }
  Progress progress(callback, "kernels", wanted.size());
  ParallelFor(wanted.size(), kMaxBuildThreads, [&](std::size_t i) {
    auto [stage, launch] = wanted[i];
    if (!launch) Get(*stage->merging.program, stage->merging.entry, "each layer's own kernel");
    while (launch && !ProgramOf(*launch)) launch = launch->fallback.get();
    progress.Advance(1);
  });
}

bool KernelTable::Knows(const Stage& stage) const {
  const bool merges = plan_.arrangement.merges_steps && stage.merging.program;
  const std::vector<std::size_t> lone = LoneLaunches(stage, MergedProgram(stage) != nullptr);
  const std::lock_guard lock(mutex_);
  if (merges && !programs_.contains(stage.merging.program->hash)) return false;
  return std::ranges::all_of(lone, [&](std::size_t step) {
    const auto* launch = &std::get<Launch>(stage.steps[step].action);
    auto built = programs_.find(launch->program->hash);
    while (built != programs_.end() && !built->second && launch->fallback) {
      launch = launch->fallback.get();
      built = programs_.find(launch->program->hash);
    }
    return built != programs_.end() && built->second &&
           (!HasGroupLimit(*launch) || largest_groups_.contains({built->first, launch->entry}));
  });
}

runtime::ProgramPtr KernelTable::MergedProgram(const Stage& stage) const {
  if (!stage.merging.program) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = programs_.find(stage.merging.program->hash);
  return found == programs_.end() ? nullptr : found->second;
}

const std::string& KernelTable::KernelOf(const Step& step) const {
  const std::lock_guard lock(mutex_);
  const std::string* kernel = &step.kernel;
  for (const auto* launch = std::get_if<Launch>(&step.action); launch;
       launch = launch->fallback.get()) {
    const auto found = programs_.find(launch->program->hash);
    if (found == programs_.end() || found->second || !launch->fallback) break;
    kernel = &launch->fallback_kernel;
  }
  return *kernel;
}

std::vector<ReadyLaunch> KernelTable::Prepare(const Stage& stage) {
  std::vector<ReadyLaunch> launches(stage.steps.size());
  std::unordered_map<std::uint64_t, int> uses;
  for (const std::size_t i : LoneLaunches(stage, MergedProgram(stage) != nullptr)) {
    ReadyLaunch& ready = launches[i];
    for (ready.launch = std::get_if<Launch>(&stage.steps[i].action); ready.launch;
         ready.launch = ready.launch->fallback.get()) {
      ready.program = ProgramOf(*ready.launch);
      if (ready.program) break;
    }
    if (!ready.launch) continue;
    ready.name = KernelOf(stage.steps[i]);
    const std::uint64_t hash = ready.launch->program->hash;
    const std::tuple key(hash, ready.launch->entry, uses[hash]++ % kMaxObjectsOfOneKernel);
    const std::lock_guard lock(mutex_);
    ready.kernel = kernels_.try_emplace(key, kernels_.size()).first->second;
  }
  CheckGroups(launches);
  return launches;
}

std::size_t KernelTable::LargestGroup(const ReadyLaunch& ready) {
  const std::pair key(ready.launch->program->hash, ready.launch->entry);
  const std::lock_guard lock(mutex_);
  if (const auto known = largest_groups_.find(key); known != largest_groups_.end())
    return known->second;
  const std::size_t largest = runtime::Kernel(engine_, ready.program, key.second).LargestGroup();
  return largest_groups_[key] = std::max<std::size_t>(largest, 1);
}

bool KernelTable::HasGroupLimit(const Launch& launch) const {
  // NVIDIA's driver answers 256 for kernels that it runs with more.
  return !engine_.info().compute_capability &&
         launch.local[0] * launch.local[1] * launch.local[2] > 1;
}

void KernelTable::CheckGroups(const std::vector<ReadyLaunch>& launches) {
  std::optional<GroupTooLarge> worst;
  for (const ReadyLaunch& ready : launches) {
    if (!ready.launch || !HasGroupLimit(*ready.launch)) continue;
    const auto [x, y, z] = ready.launch->local;
    const std::size_t largest = LargestGroup(ready);
    const auto power_of_two = static_cast<int>(std::bit_floor(largest));
    if (x * y * z <= largest || (worst && worst->largest_group <= power_of_two)) continue;
    worst.emplace(fmt::format("{} runs the kernel {} in work-groups of at most {}, not {}",
                              engine_.info().id, ready.launch->entry, largest, x * y * z));
    worst->largest_group = power_of_two;
  }
  if (!worst) return;
  plan_.settings.log.Info("{}", worst->what());
  throw std::move(*worst);
}

}  // namespace tonnage::plugin
