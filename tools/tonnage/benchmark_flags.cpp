#include "benchmark_flags.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

const std::map<std::string_view, std::string_view> kRenamed = {
    {"api_type", "api"},
    {"batch_size", "batch"},
    {"cdir", "cache_dir"},
    {"infer_precision", "precision"},
    {"nireq", "requests"},
    {"nstreams", "streams"},
    {"number_infer_requests", "requests"},
    {"number_iterations", "niter"},
    {"number_streams", "streams"},
    {"path_to_cldnn_config", "config"},
    {"path_to_model", "model"},
    {"paths_to_input", "input"},
    {"perf_counts", "pc"},
    {"perf_hint", "hint"},
    {"target_device", "device"},
};

const std::set<std::string_view> kLacking = {
    "dump_config",
    "exec_graph_path",
    "extensions",
    "infer_threads_pinning",
    "inference_only",
    "input_output_precision",
    "input_precision",
    "iop",
    "ip",
    "json_stats",
    "layout",
    "lfile",
    "load_from_file",
    "max_irate",
    "mean_values",
    "maximum_inference_rate",
    "nthreads",
    "number_threads",
    "op",
    "output_precision",
    "pcseq",
    "pcsort",
    "perf_counts_sort",
    "pin",
    "report_folder",
    "report_type",
    "scale_values",
};

/// benchmark_app lets these take a truth value as the next argument.
const std::set<std::string_view> kSwitches = {"pc", "use_device_mem"};
const std::set<std::string_view> kTruthValues = {"true",  "True",  "yes", "YES", "1",
                                                 "false", "False", "no",  "NO",  "0"};

/// The name in "-name", "--name" or "--name=value"; empty for anything else.
std::string_view LongName(std::string_view argument) {
  const std::size_t dashes = argument.find_first_not_of('-');
  if (dashes != 1 && dashes != 2) return {};
  const std::string_view name = argument.substr(dashes, argument.find('=') - dashes);
  const auto in_a_name = [](unsigned char c) { return std::islower(c) != 0 || c == '_'; };
  return name.size() > 1 && std::all_of(name.begin(), name.end(), in_a_name) ? name : "";
}

}  // namespace

std::vector<std::string> TranslateBenchmarkFlags(const std::vector<std::string>& arguments) {
  std::vector<std::string> translated;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    std::string_view name = LongName(argument);
    if (name.empty()) {
      translated.push_back(argument);
      continue;
    }
    if (kLacking.contains(name)) {
      throw InvalidArgument(fmt::format(
          "`tonnage bench` does not support benchmark_app's -{}. Leave it out; `tonnage bench "
          "--help` lists the flags that it takes.",
          name));
    }
    if (const auto renamed = kRenamed.find(name); renamed != kRenamed.end()) name = renamed->second;
    std::string value = argument.substr(std::min(argument.find('='), argument.size()));
    const bool truth_follows = i + 1 < arguments.size() && kTruthValues.contains(arguments[i + 1]);
    if (kSwitches.contains(name) && value.empty() && truth_follows) value = "=" + arguments[++i];
    translated.push_back(fmt::format("--{}{}", name, value));
  }
  return translated;
}

}  // namespace tonnage::cli
