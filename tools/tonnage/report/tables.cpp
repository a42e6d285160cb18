#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/elements.hpp"
#include "report/report.hpp"
#include "report/verdict.hpp"
#include "terminal.hpp"

namespace tonnage::cli {
namespace {

/// A few values: the largest where the tensor looks like one row of scores, else the first.
std::string Glimpse(const Blob& blob) {
  constexpr std::size_t kShown = 3;
  const bool is_float = IsFloat(blob.element_type());
  constexpr std::size_t kMostScores = 1 << 22;
  const bool scores = is_float && blob.size() > kShown && blob.size() <= kMostScores &&
                      std::ranges::count(blob.shape(), blob.size()) == 1;
  std::vector<std::size_t> order(scores ? blob.size() : std::min(blob.size(), 2 * kShown));
  std::iota(order.begin(), order.end(), 0);
  if (scores) {
    const auto rank = [&](std::size_t i) {
      const long double value = GetElement(blob, i);
      return std::pair(std::isnan(value) ? -HUGE_VALL : -value, i);
    };
    std::ranges::partial_sort(order, order.begin() + kShown, {}, rank);
    order.resize(kShown);
  }
  std::string text = scores ? "largest:" : "";
  for (const std::size_t i : order) {
    if (scores) text += fmt::format("  [{}]", i);
    text +=
        fmt::format("{}{:.{}g}", text.empty() ? "" : " ", GetElement(blob, i), is_float ? 4 : 20);
  }
  return !scores && order.size() < blob.size() ? text + " ..." : text;
}

void PrintOutputs(const std::vector<OutputSummary>& outputs) {
  Table table("lllll",
              {"Output", "type", "shape", "values", outputs[0].file.empty() ? "" : "file"});
  for (const auto& [name, value, file] : outputs) {
    table.Add({name, std::string(ToString(value->element_type())), ToString(value->shape()),
               Glimpse(*value), file});
  }
  table.Print();
  fmt::print("\n");
}

std::vector<const MemoryFigures*> Rows(const Report& report) {
  std::vector<const MemoryFigures*> rows;
  for (const MemoryFigures& network : report.networks) rows.push_back(&network);
  for (const MemoryFigures& owner : report.other_owners) rows.push_back(&owner);
  rows.push_back(&report.device);
  return rows;
}

std::string Label(const Report& report, const MemoryFigures* figures) {
  return figures == &report.device ? "device " + figures->name : figures->name;
}

void PrintByPurpose(const Report& report) {
  Table::Row heading = {report.estimated ? "Estimate by purpose" : "Memory by purpose"};
  heading.insert(heading.end(), kPurposes.begin(), kPurposes.end());
  heading.insert(heading.end(), {"total", "peak"});
  Table table("lrrrrrrr", heading);
  for (const MemoryFigures* figures : Rows(report)) {
    Table::Row row = {Label(report, figures)};
    for (const char* purpose : kPurposes)
      row.push_back(FormatBytes(figures->breakdown.at(purpose)));
    row.insert(row.end(), {FormatBytes(figures->current_bytes), FormatBytes(figures->peak_bytes)});
    table.Add(row);
  }
  table.Print();
}

void PrintByType(const Report& report) {
  Table::Row heading = {"By type"};
  for (const auto& [type, bytes] : report.device.statistics) heading.push_back(type);
  heading.insert(heading.end(), {"device peak", "committed", "host peak"});
  Table table("l" + std::string(heading.size() - 1, 'r'), heading);
  for (const MemoryFigures* figures : Rows(report)) {
    Table::Row row = {Label(report, figures)};
    for (const auto& [type, bytes] : figures->statistics) row.push_back(FormatBytes(bytes));
    row.insert(row.end(),
               {FormatBytes(figures->device_bytes), FormatBytes(figures->committed_bytes),
                FormatBytes(figures->host_bytes)});
    table.Add(row);
  }
  table.Print();
}

void PrintPlans(const Report& report) {
  Table table("llrrrrl",
              {"Plan", "precision", "streams", "requests", "arena", "lower bound", "fullest at"});
  for (const MemoryEstimate& network : report.networks) {
    const MemoryPlan& plan = network.plan;
    table.Add({network.name, plan.precision, std::to_string(plan.streams),
               std::to_string(plan.requests), FormatBytes(plan.arena_bytes),
               FormatBytes(plan.arena_lower_bound),
               plan.layers.empty() ? "" : plan.layers[PeakLayer(plan)].name});
  }
  table.Print();
  for (const MemoryEstimate& network : report.networks) {
    for (const std::string& adaptation : network.plan.adaptations) {
      fmt::print("{} was adapted: {}\n", Printable(network.name), Printable(adaptation));
    }
    for (const std::string& warning : network.plan.warnings) {
      fmt::print("{} is slowed: {}\n", Printable(network.name), Printable(warning));
    }
  }
}

void PrintResidency(const Report& report) {
  const auto is_on_demand = [](const MemoryFigures& network) {
    return network.residency.has_value();
  };
  if (report.estimated || std::ranges::none_of(report.networks, is_on_demand)) return;
  Table table("llrrr", {"Residency", "now", "evictions", "restores", "needs"});
  for (const MemoryFigures& network : report.networks) {
    if (!network.residency) continue;
    const auto [resident, evictions, restores] = *network.residency;
    table.Add({network.name, resident ? "resident" : "evicted", std::to_string(evictions),
               std::to_string(restores), FormatBytes(network.device_bytes)});
  }
  fmt::print("\n");
  table.Print();
}

void PrintLayers(const MemoryEstimate& network) {
  const MemoryPlan& plan = network.plan;
  if (plan.layers.empty()) return;
  const std::uint64_t peak = plan.layers[PeakLayer(plan)].live_bytes;
  Table table("rlllrl", {"#", "Layers of " + network.name, "type", "kernel", "live", ""});
  for (std::size_t i = 0; i < plan.layers.size(); ++i) {
    const LayerMemory& layer = plan.layers[i];
    const std::string bar(peak == 0 ? 0 : std::lround(20.0 * layer.live_bytes / peak), '#');
    table.Add({std::to_string(i), layer.name, layer.type, layer.kernel,
               FormatBytes(layer.live_bytes), layer.live_bytes == peak ? bar + " peak" : bar});
  }
  table.Print();
  fmt::print("\n");
}

void PrintBudgets(const Report& report) {
  const std::vector<BudgetUse> budgets = BudgetsOf(report);
  if (budgets.empty()) return;
  Table table("llrrr", {"Budget of", "key", "budget", "device peak", "headroom"});
  for (const BudgetUse& use : budgets) {
    table.Add({use.owner, use.key, FormatBytes(use.budget), FormatBytes(use.used), use.Headroom()});
  }
  fmt::print("\n");
  table.Print();
}

void PrintUsage(const Report& report) {
  const Statistics& bytes = report.usage.bytes;
  if (!bytes.contains("free") || !bytes.contains("total")) return;
  fmt::print("\n{} has {} free of {}", report.device.name, FormatBytes(bytes.at("free")),
             FormatBytes(bytes.at("total")));
  if (bytes.contains("driver_overhead")) {
    fmt::print("; the driver holds another {} for this process",
               FormatBytes(bytes.at("driver_overhead")));
  }
  fmt::print(".\n");
}

}  // namespace

void PrintTables(const Report& report, bool with_layers) {
  if (!report.outputs.empty()) PrintOutputs(report.outputs);
  if (with_layers) std::ranges::for_each(report.networks, PrintLayers);
  PrintByPurpose(report);
  fmt::print("\n");
  PrintByType(report);
  fmt::print("\n");
  PrintPlans(report);
  PrintResidency(report);
  PrintBudgets(report);
  PrintUsage(report);
  if (!report.estimated) return;
  fmt::print("\n");
  for (const Sentence& sentence : VerdictOf(report)) fmt::print("{}\n", Printable(sentence.text));
}

}  // namespace tonnage::cli
