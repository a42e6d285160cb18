// Gathers the steps of a stage that could be links, and makes chains of them, with one program.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "chains/cpu/cpu_chain.hpp"
#include "chains/layer_links.hpp"
#include "chains/rows/row_chain.hpp"
#include "chains/walk_links.hpp"
#include "lowering/overflow.hpp"
#include "lowering/stage_builder.hpp"
#include "lowering/step_merger.hpp"

namespace tonnage::plugin {
namespace {

/// Each is inlined several times, so they decide how long the program takes to build.
constexpr std::size_t kMostEpilogues = 12;

template <class... Works>
std::optional<LinkCall> LinkForAny(const Lowering& lowering, const std::any& work) {
  std::optional<LinkCall> link;
  const auto try_as = [&](const auto* typed) {
    if (typed) link = LinkFor(lowering, **typed);
  };
  (try_as(std::any_cast<const Works*>(&work)), ...);
  return link;
}

std::size_t LaunchesSaved(const Merging& merging) {
  std::size_t saved = 0;
  for (const MergedRun& run : merging.runs) saved += run.kernels.size() - 1;
  return saved;
}

class ChainBuilder final : public StepMerger {
 public:
  ChainBuilder(const runtime::DeviceInfo& device, const CompileOptions& options)
      : device_(device), options_(options) {}

  void Note(std::size_t step, const Lowering& lowering, const std::any& work) override {
    auto link = LinkForAny<GpuGemm, AttentionProblem, DepthwiseWork, BlockWork, PoolWork,
                           ReduceWork, NormalizeWork, MapWork, PadWork, GatherWork>(lowering, work);
    if (link) offers_.push_back({step, std::move(*link)});
  }

  /// A stage has one program for its chains, so the kind that saves more launches wins.
  Merging Finish(const Stage& stage) override {
    Merging layers = ChainsOfLayers(), rows = RowChainsOf(stage, device_);
    return LaunchesSaved(rows) > LaunchesSaved(layers) ? std::move(rows) : std::move(layers);
  }

 private:
  struct Candidate {
    std::size_t step;
    LinkCall link;
    bool refused = false;
  };
  struct Kind {
    const LinkCall* first;
    std::vector<std::string_view> epilogues;
  };
  using Run = std::pair<std::size_t, std::size_t>;  // [first, end) of the offers

  Merging ChainsOfLayers();
  std::vector<Run> Runs(bool small_only) const;
  /// Numbers the link's kind and epilogue. False if the program cannot also hold its code.
  bool Admit(LinkCall& link);
  /// Of equal length, so that the last is not too short to be worth its launch. None if a launch
  /// cannot hold the forms of one.
  std::vector<MergedRun> InParts(Run run, std::int64_t count) const;
  Program MakeProgram() const;

  const runtime::DeviceInfo& device_;
  const CompileOptions& options_;
  std::vector<Candidate> offers_;
  std::vector<Kind> kinds_;
};

std::vector<ChainBuilder::Run> ChainBuilder::Runs(bool small_only) const {
  const auto qualifies = [&](std::size_t i) {
    return !offers_[i].refused && (offers_[i].link.is_small || !small_only);
  };
  std::vector<Run> runs;
  for (std::size_t first = 0, end = 0; first < offers_.size(); first = std::max(end, first + 1)) {
    end = first;
    while (end < offers_.size() && qualifies(end) &&
           offers_[end].step - offers_[first].step == end - first) {
      ++end;
    }
    if (end - first >= kFewestLinks) runs.emplace_back(first, end);
  }
  return runs;
}

bool ChainBuilder::Admit(LinkCall& link) {
  auto kind = std::ranges::find(kinds_, link.kind, [](const Kind& k) { return k.first->kind; });
  if (kind == kinds_.end()) kind = kinds_.insert(kind, {&link});
  if (kind->first->defines != link.defines) return false;

  auto& epilogues = kind->epilogues;
  const std::size_t epilogue = std::ranges::find(epilogues, link.epilogue) - epilogues.begin();
  if (epilogue == kMostEpilogues) return false;
  if (epilogue == epilogues.size()) epilogues.emplace_back(link.epilogue);

  link.values.kind = static_cast<std::uint8_t>(kind - kinds_.begin());
  link.values.epilogue = static_cast<std::uint8_t>(epilogue);
  return true;
}

std::vector<MergedRun> ChainBuilder::InParts(Run run, std::int64_t count) const {
  const std::int64_t length = CeilDiv(run.second - run.first, count);
  std::vector<MergedRun> parts;
  for (std::size_t i = run.first; i < run.second; ++i) {
    if ((i - run.first) % length == 0) parts.push_back({offers_[i].step, {}, Chain()});
    const LinkCall& link = offers_[i].link;
    parts.back().kernels.push_back(link.label);
    auto& [links, forms] = std::any_cast<Chain&>(parts.back().details);
    const auto is_same = [&](const shared::LinkValues& form) {
      return std::memcmp(&form, &link.values, sizeof form) == 0;
    };
    const std::size_t form = std::ranges::find_if(forms, is_same) - forms.begin();
    if (form == shared::kMostForms) return {};
    if (form == forms.size()) forms.push_back(link.values);
    links.push_back({static_cast<std::uint32_t>(link.pieces), static_cast<std::uint16_t>(form)});
  }
  return parts;
}

Program ChainBuilder::MakeProgram() const {
  Program program = {
      .defines = fmt::format("#define WIDTH 8\n"
                             "#define CONVOLUTION 1\n#define WORKERS {}\n",
                             kChainWorkers),
      .files = {"common.cl", "math.cl", "overflow.cl", "nvidia_ptx.cl", "hopper_ptx.cl",
                "gemm_arguments.h", "attention_positions.h", "attention_arguments.h",
                "gathered_rows.h", "chain_state.h", "chain_arguments.h", "chain_state.cl",
                "divisor.cl", "gemm_problem.cl", "halves.cl", "link_access.cl", "link.cl"},
      .needs_sm90a = true};
  program.defines += fmt::format("#define operand_TYPE {}\n", ToString(ChainHalf(options_)));
  if (options_.ChecksOverflow()) program.defines += CheckingDefines();
  for (std::size_t number = 0; number < kinds_.size(); ++number) {
    const auto& [link, epilogues] = kinds_[number];
    std::string cases;
    for (std::size_t i = 0; i < epilogues.size(); ++i) {
      cases += fmt::format(" case {}: {{ {} }}", i, epilogues[i]);
    }
    program.defines += fmt::format("#define {0}_LINK {1}\n#define {0}_EPILOGUES{2}\n{3}",
                                   link->kind, number, cases, link->defines);
    for (const std::string_view file : link->files) {
      if (!std::ranges::count(program.files, file)) program.files.push_back(file);
    }
  }
  program.files.emplace_back("chain.cl");
  return program;
}

Merging ChainBuilder::ChainsOfLayers() {
  // Memory follows the offers of any size, and fewer rows may bring a chain of their own. A smaller
  // shape must never need more.
  const bool may_have_rows = options_.dynamic && options_.precision != ElementType::f32;
  if (Runs(false).empty() && !may_have_rows) return {};
  Merging merging = {.entry = "chain", .state_bytes = sizeof(shared::ChainState)};
  // The program of a dynamic stage covers its large steps too: another shape may make them small.
  for (const auto& [first, end] : Runs(!options_.dynamic)) {
    for (std::size_t i = first; i < end; ++i) offers_[i].refused = !Admit(offers_[i].link);
  }
  for (const Run& run : Runs(true)) {
    std::vector<MergedRun> parts;
    for (std::int64_t count = CeilDiv(run.second - run.first, shared::kMostLinks); parts.empty();
         ++count)
      parts = InParts(run, count);
    std::ranges::move(parts, std::back_inserter(merging.runs));
  }
  if (options_.dynamic ? !kinds_.empty() : !merging.runs.empty()) {
    merging.program = std::make_shared<const Program>(ForDevice(MakeProgram(), device_));
  }
  return merging;
}

std::unique_ptr<StepMerger> MakeBuilder(const runtime::DeviceInfo& device,
                                        const CompileOptions& options) {
  if (!device.is_gpu) return MakeCpuChainBuilder(device, options);
  const bool is_able = device.compute_capability == 90 &&
                       device.local_memory >= kChainLocalMemory &&
                       device.max_work_group_size >= kChainGroupSize;
  const bool is_allowed =
      options.merge_steps && options.allow_wgmma && options.fuse && options.forced_kernels.empty();
  return is_able && is_allowed ? std::make_unique<ChainBuilder>(device, options) : nullptr;
}

const StepMerger::Factory kBuilder = StepMerger::factory = MakeBuilder;

}  // namespace
}  // namespace tonnage::plugin
