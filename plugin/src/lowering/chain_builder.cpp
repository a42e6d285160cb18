#include "lowering/chain_builder.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tonnage::plugin {
namespace {

/// A chain's launch costs the host half as much again as a plain one.
constexpr std::size_t kFewestLinks = 3;
/// Each is inlined several times, so they decide how long the program takes to build.
constexpr std::size_t kMostEpilogues = 12;

}  // namespace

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

std::optional<LinkValues> ChainBuilder::Admit(const LinkCall& link) {
  auto kind = std::ranges::find(kinds_, link.kind, [](const Kind& k) { return k.first->kind; });
  if (kind == kinds_.end()) kind = kinds_.insert(kind, {&link});
  if (kind->first->defines != link.defines) return std::nullopt;

  auto& epilogues = kind->epilogues;
  const std::size_t epilogue = std::ranges::find(epilogues, link.epilogue) - epilogues.begin();
  if (epilogue == kMostEpilogues) return std::nullopt;
  if (epilogue == epilogues.size()) epilogues.emplace_back(link.epilogue);

  LinkValues result = {.kind = static_cast<std::uint8_t>(kind - kinds_.begin()),
                       .epilogue = static_cast<std::uint8_t>(epilogue),
                       .columns = static_cast<std::uint8_t>(link.columns),
                       .has_residual = link.has_residual,
                       .columns_stride = static_cast<std::int32_t>(link.columns_stride)};
  for (std::size_t i = 0; i < link.values.size(); ++i) {
    result.values.at(i) = static_cast<std::int32_t>(link.values[i]);
  }
  return result;
}

Program ChainBuilder::MakeProgram() const {
  Program program = {.defines = fmt::format("#define WIDTH 8\n"
                                            "#define CONVOLUTION 1\n#define MOST_LINKS {}\n",
                                            kMostLinks),
                     .files = {"common.cl", "math.cl", "nvidia_ptx.cl", "hopper_ptx.cl",
                               "gemm_problem.cl", "link_access.cl", "link.cl"},
                     .needs_sm90a = true};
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

std::optional<Program> ChainBuilder::Build(Stage& stage) {
  for (const auto& [first, end] : Runs(!stage.dynamic)) {
    for (std::size_t i = first; i < end; ++i) {
      const std::optional<LinkValues> values = Admit(offers_[i].link);
      offers_[i].values = values.value_or(LinkValues());
      offers_[i].refused = !values;
    }
  }
  for (const auto& [first, end] : Runs(true)) {
    // Equal parts, so that the last is not too short to be worth its launch.
    const std::int64_t length = CeilDiv(end - first, CeilDiv(end - first, kMostLinks));
    for (std::size_t i = first; i < end; ++i) {
      const Candidate& offer = offers_[i];
      if ((i - first) % length == 0) stage.chains.push_back({offer.step});
      stage.chains.back().links.push_back(
          {offer.link.label, static_cast<std::uint32_t>(offer.link.pieces), offer.values});
    }
  }
  if (stage.dynamic ? kinds_.empty() : stage.chains.empty()) return std::nullopt;
  return MakeProgram();
}

}  // namespace tonnage::plugin
