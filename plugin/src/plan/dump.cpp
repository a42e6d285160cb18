#include "plan/dump.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <set>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "graph/printer.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestName = 64;

/// Exporters give many models one name, so a hash of the nodes' names tells them apart.
std::string FolderName(const graph::Model& model) {
  std::string name = model.name.substr(0, kLongestName);
  std::ranges::replace_if(
      name, [](unsigned char c) { return !std::isalnum(c); }, '_');
  Hasher hasher("nodes");
  for (const graph::SourceNode& node : *model.nodes) {
    hasher.Bytes(node.name.data(), node.name.size()).Bytes(node.type.data(), node.type.size());
  }
  return fmt::format("{}-{:08x}", name, hasher.value() >> 32);
}

void WriteText(const fs::path& path, const std::string& text) {
  std::error_code failure;
  fs::create_directories(path.parent_path(), failure);
  if (!failure && (std::ofstream(path) << text).flush()) return;
  if (!failure) failure.assign(errno, std::generic_category());
  InvalidArgument error(
      fmt::format("Cannot write '{}': {}. Give DUMP_DIR a folder that is writable", path.string(),
                  failure.message()));
  error.path = path;
  throw std::move(error);
}

}  // namespace

Dump::Dump(const std::string& directory, const graph::Model& model)
    : folder_(fs::path(directory) / FolderName(model)) {}

Stage Dump::Record(const graph::Graph& traced,
                   const std::function<Stage(const PassObserver&)>& compile) {
  const fs::path folder = folder_ / fmt::format("stage{}", stages_++);
  int passes = 0;
  const auto write_graph = [&](std::string_view pass, const graph::Graph& graph) {
    WriteText(folder / fmt::format("{:02}-{}.txt", passes++, pass), Print(graph));
  };
  write_graph("Traced", traced);
  Stage stage = compile(write_graph);

  std::set<std::string> written;
  const auto write_source = [&](const std::string& entry, const Program& program) {
    std::string name = fmt::format("{}-{:016x}.cl", entry, program.hash);
    if (written.insert(name).second) {
      WriteText(folder_ / "kernels" / name,
                fmt::format("// Build options:{}\n{}", program.options, program.Source()));
    }
    return name;
  };
  std::string steps;
  for (std::size_t i = 0; i < stage.steps.size(); ++i) {
    const Step& step = stage.steps[i];
    steps += fmt::format("{}: {}", i, step.kernel);
    const auto* first = std::get_if<Launch>(&step.action);
    for (const Launch* launch = first; launch; launch = launch->fallback.get()) {
      steps += fmt::format("{} {} global={} local={}", launch == first ? "" : " else",
                           write_source(launch->entry, *launch->program),
                           fmt::join(launch->global, "x"), fmt::join(launch->local, "x"));
    }
    steps += fmt::format("  # {} '{}'\n", Printable(step.layer->type), Printable(step.layer->name));
  }
  if (const Merging& merging = stage.merging; merging.program) {
    const std::string source = write_source(merging.entry, *merging.program);
    for (const MergedRun& run : merging.runs) {
      steps += fmt::format("{} to {} can share a launch of {}\n", run.first_step,
                           run.first_step + run.kernels.size() - 1, source);
    }
  }
  WriteText(folder / "steps.txt", steps);
  return stage;
}

}  // namespace tonnage::plugin
