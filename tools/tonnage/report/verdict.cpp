#include "report/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tonnage::cli {
namespace {

/// "60.0 MiB that MEMORY_BUDGET allows".
std::string LimitOf(const MemoryEstimate& estimate, const std::string& device) {
  const std::string bytes = FormatBytes(estimate.needed_bytes + estimate.headroom_bytes);
  if (estimate.limit == "free memory") return fmt::format("{} free on {}", bytes, device);
  return fmt::format("{} that {} allows", bytes, estimate.limit);
}

void AddDoubts(const MemoryEstimate& network, std::vector<Sentence>& sentences) {
  for (const std::string& tensor : network.unbounded_tensors) {
    sentences.push_back(
        {fmt::format("{} is not exact, as this has no bound: {}", network.name, tensor), true});
  }
  for (const std::string& note : network.notes)
    sentences.push_back({fmt::format("{}: {}.", network.name, note)});
}

void AddShortfall(const MemoryEstimate& network, const std::string& device,
                  std::vector<Sentence>& sentences) {
  sentences.push_back({fmt::format("{} does not fit: it needs {}, which is {} more than the {}.",
                                   network.name, FormatBytes(network.needed_bytes),
                                   FormatBytes(-network.headroom_bytes), LimitOf(network, device)),
                       true});
  for (const std::string& advice : network.advice) sentences.push_back({"  " + advice + "."});
}

}  // namespace

std::string BudgetUse::Headroom() const {
  return used <= budget ? FormatBytes(budget - used) : "-" + FormatBytes(used - budget);
}

std::vector<BudgetUse> BudgetsOf(const Report& report) {
  std::vector<BudgetUse> budgets;
  for (const MemoryFigures& network : report.networks) {
    if (network.budget)
      budgets.push_back({network.name, "MEMORY_BUDGET", *network.budget, network.device_bytes});
  }
  if (const MemoryFigures& device = report.device; device.budget) {
    budgets.push_back(
        {"device " + device.name, "DEVICE_MEMORY_BUDGET", *device.budget, device.device_bytes});
  }
  return budgets;
}

std::vector<Sentence> VerdictOf(const Report& report) {
  std::vector<Sentence> sentences;
  const MemoryEstimate& device = report.device;
  for (const MemoryEstimate& network : report.networks) AddDoubts(network, sentences);
  if (report.has_unbounded_input && !device.exact)
    sentences.push_back({"For a dynamic input, give --shape NAME=1,128 or NAME=1,1..128."});

  const MemoryEstimate* tightest = &device;
  for (const MemoryEstimate& network : report.networks) {
    if (!network.fits) AddShortfall(network, device.name, sentences);
    if (network.headroom_bytes < tightest->headroom_bytes) tightest = &network;
  }
  for (std::size_t i = 0; i < report.longest_contexts.size(); ++i) {
    const std::string& name = report.networks[i].name;
    const std::uint64_t tokens = report.longest_contexts[i];
    sentences.push_back({tokens
                             ? fmt::format("The longest context with which {} fits{} is {} tokens.",
                                           name, report.networks.size() > 1 ? " alone" : "", tokens)
                             : fmt::format("No context is short enough for {} to fit.", name)});
  }
  if (!device.fits) return sentences;
  const bool is_one_of_several = tightest != &device && report.networks.size() > 1;
  sentences.push_back(
      {fmt::format("{}: {}{} of the {}, with a headroom of {}.",
                   device.exact ? "It fits" : "What can be planned fits",
                   is_one_of_several ? tightest->name + " comes closest, at " : "",
                   FormatBytes(tightest->needed_bytes), LimitOf(*tightest, device.name),
                   FormatBytes(tightest->headroom_bytes))});
  return sentences;
}

}  // namespace tonnage::cli
