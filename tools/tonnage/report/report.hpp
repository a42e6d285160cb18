#pragma once

#include <array>
#include <string>
#include <vector>

#include "options.hpp"
#include "tonnage/core.hpp"

namespace tonnage::cli {

inline constexpr std::array<const char*, 5> kPurposes = {"weights", "activations", "workspace",
                                                         "io", "state"};

/// An output of `tonnage run`.
struct OutputSummary {
  std::string name;
  Blob::Ptr value;
  std::string file;  ///< empty if it was not saved
};

/// What `run`, `memory` and `estimate` have to say, measured or estimated.
struct Report : DeviceEstimate {
  bool estimated = false;
  bool has_unbounded_input = false;
  /// By network, in an estimate under MAX_CONTEXT: the longest with which it would fit alone.
  std::vector<std::uint64_t> longest_contexts;
  std::vector<MemoryFigures> other_owners;  ///< the application and the pools
  DeviceMemoryUsage usage;
  std::vector<OutputSummary> outputs;
};

Report Measure(const Core& core, const std::string& device,
               const std::vector<ExecutableNetwork>& networks);

/// The layer with the most live bytes. There must be a layer.
std::size_t PeakLayer(const MemoryPlan& plan);

/// Prints the report as tables or JSON, and writes the files that the options ask for.
void Publish(const Report& report, const Options& options);

void PrintTables(const Report& report, bool with_layers);
/// One page that needs no script and no other file.
std::string ToHtml(const Report& report);

}  // namespace tonnage::cli
