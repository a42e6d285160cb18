// Times a model with each known tile and work-group size, and keeps the fastest for each kernel.
// One load tries a candidate for every kernel at once, since the profile tells them apart.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "commands/commands.hpp"
#include "data/samples.hpp"
#include "files.hpp"
#include "models.hpp"
#include "terminal.hpp"
#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

using Json = nlohmann::json;
using Sizes = std::map<std::string, std::int64_t>;
template <class Value>
using ByKernel = std::map<std::string, Value>;

constexpr int kFileVersion = 1;
constexpr int kFewestRuns = 3;
constexpr int kMostRuns = 20;
constexpr std::chrono::milliseconds kTimeForRuns(500);
/// A candidate must beat the present choice by more than the timer's noise.
constexpr double kRequiredGain = 1.03;
constexpr std::array kGroupSizes = {32, 64, 128, 256, 512};

struct Trial {
  std::string sizes;  ///< "name=value,..."; empty for a kernel's own work-group size
  double microseconds = 0;
};

std::string Join(const Sizes& sizes, const std::string& prefix = {}) {
  std::string text;
  for (const auto& [name, value] : sizes) {
    text += fmt::format("{}{}{}={}", text.empty() ? "" : ",", prefix, name, value);
  }
  return text;
}

Sizes Split(const std::string& text) {
  Sizes sizes;
  for (std::size_t at = 0; at < text.size(); at = std::min(text.find(',', at), text.size()) + 1) {
    const std::size_t equals = text.find('=', at);
    sizes[text.substr(at, equals - at)] = std::stoll(text.substr(equals + 1));
  }
  return sizes;
}

/// Profiles name two kernels after their use.
std::string KernelOf(const std::string& label) {
  if (label == "copy") return "map";
  return label == "reference" ? "direct_product" : label;
}

/// Each launch's best time over several inferences.
std::vector<ProfileInfo> FastestProfile(InferRequest& request) {
  request.Infer();
  std::vector<ProfileInfo> best = request.GetProfile();
  const auto deadline = std::chrono::steady_clock::now() + kTimeForRuns;
  for (int run = 0; run < kMostRuns; ++run) {
    if (run >= kFewestRuns && std::chrono::steady_clock::now() > deadline) break;
    request.Infer();
    const std::vector<ProfileInfo> profile = request.GetProfile();
    for (std::size_t i = 0; i < std::min(profile.size(), best.size()); ++i) {
      best[i].nanoseconds = std::min(best[i].nanoseconds, profile[i].nanoseconds);
    }
  }
  return best;
}

class Tuner {
 public:
  Tuner(Core& core, const Options& options)
      : core_(core),
        options_(options),
        model_(ReadModels(core, options).front()),
        sample_(MakeSamples(model_.inputs(), options).front()),
        tiles_(Json::parse(core.GetMetric(options.device, "TUNING_CANDIDATES").as<std::string>())) {
  }

  /// Every trial of each kernel and shape. The first is the choice without tuning.
  ByKernel<std::vector<Trial>> Search() {
    ProgressBar bar("tune");
    Try({});
    ByKernel<std::vector<Sizes>> candidates;
    std::size_t rounds = 0;
    for (const auto& entry : trials_) {
      const std::string kernel = entry.first.substr(0, entry.first.find('@'));
      rounds = std::max(rounds, (candidates[kernel] = CandidatesFor(kernel)).size());
    }
    for (std::size_t round = 0; round < rounds; ++round) {
      bar.Update("candidates", round, rounds);
      ByKernel<Sizes> settings;
      for (const auto& [kernel, list] : candidates) {
        if (round < list.size() && Fits(kernel, list[round])) settings[kernel] = list[round];
      }
      if (!settings.empty()) Try(settings);
    }
    return trials_;
  }

 private:
  std::vector<Sizes> CandidatesFor(const std::string& kernel) const {
    std::vector<Sizes> candidates;
    if (tiles_.contains(kernel)) {
      for (const Json& tile : tiles_[kernel]) candidates.push_back(tile["sizes"]);
    } else if (!kernel.starts_with("chain_")) {  // Links have their chain's work-groups.
      for (const int size : kGroupSizes) candidates.push_back({{"group", size}});
    }
    return candidates;
  }

  Config ConfigWith(const ByKernel<Sizes>& settings) const {
    Config config = options_.config;
    config["PERF_COUNT"] = "YES";
    std::string& tuning = config["TUNING"];
    for (const auto& [kernel, sizes] : settings) {
      tuning += (tuning.empty() ? "" : ",") + Join(sizes, kernel + ".");
    }
    return config;
  }

  /// An estimate refuses a candidate that is past the device's limits, and builds nothing.
  bool Fits(const std::string& kernel, const Sizes& sizes) const {
    try {
      core_.EstimateMemory(model_, options_.device, ConfigWith({{kernel, sizes}}));
      return true;
    } catch (const InvalidArgument&) {
      return false;
    }
  }

  void Try(const ByKernel<Sizes>& settings) {
    const Config config = ConfigWith(settings);
    InferRequest request = core_.LoadNetwork(model_, options_.device, config).CreateInferRequest();
    for (std::size_t i = 0; i < sample_.size(); ++i) request.SetInput(i, sample_[i]);

    // A kernel with tiles is named "kernel@shape size=value,...".
    ByKernel<Trial> totals;
    for (const ProfileInfo& launch : FastestProfile(request)) {
      if (launch.exec_type == "transfer") continue;
      const std::size_t space = launch.exec_type.find(' ');
      const std::string name = KernelOf(launch.exec_type.substr(0, space));
      const auto setting = settings.find(name.substr(0, name.find('@')));
      if (setting == settings.end() && !settings.empty()) continue;
      Trial& trial = totals[name];
      trial.microseconds += launch.nanoseconds / 1e3;
      if (setting != settings.end()) trial.sizes = Join(setting->second);
      if (name.find('@') != name.npos) trial.sizes = launch.exec_type.substr(space + 1);
    }
    for (const auto& [name, trial] : totals) trials_[name].push_back(trial);
  }

  Core& core_;
  const Options& options_;
  CNNNetwork model_;
  Sample sample_;
  Json tiles_;
  ByKernel<std::vector<Trial>> trials_;
};

const Trial& Winner(const std::vector<Trial>& trials) {
  const Trial& fastest = *std::ranges::min_element(trials, {}, &Trial::microseconds);
  return fastest.microseconds * kRequiredGain < trials[0].microseconds ? fastest : trials[0];
}

/// The file to add to, which is checked before the search so that no work is lost.
Json OpenTuningFile(const std::string& path) {
  if (!Exists(path)) return {{"version", kFileVersion}, {"devices", Json::object()}};
  Json file = Json::parse(ReadFile(path), nullptr, /*allow_exceptions=*/false);
  const auto is_object = [](const Json& value) { return value.is_object(); };
  if (!file.is_object() || file["version"] != kFileVersion || !file["devices"].is_object() ||
      !std::all_of(file["devices"].begin(), file["devices"].end(), is_object)) {
    throw InvalidArgument(fmt::format(
        "'{}' is not a tuning file of version {}, so it is left alone. Name another with -o.", path,
        kFileVersion));
  }
  return file;
}

/// One line a kernel, which reads and compares better than full indentation.
std::string Layout(const Json& file) {
  std::string devices;
  for (const auto& [device, kernels] : file["devices"].items()) {
    std::string lines;
    for (const auto& [name, sizes] : kernels.items()) {
      lines +=
          fmt::format("{}\n    {}: {}", lines.empty() ? "" : ",", Json(name).dump(), sizes.dump());
    }
    devices +=
        fmt::format("{}\n  {}: {{{}\n  }}", devices.empty() ? "" : ",", Json(device).dump(), lines);
  }
  return fmt::format("{{\"version\": {}, \"devices\": {{{}\n}}}}\n", kFileVersion, devices);
}

void PrintJson(const ByKernel<std::vector<Trial>>& results, const std::string& path) {
  const auto describe = [](const Trial& trial) {
    return Json{{"sizes", Split(trial.sizes)}, {"time_us", trial.microseconds}};
  };
  Json report = {{"file", path}, {"kernels", Json::object()}};
  for (const auto& [name, trials] : results) {
    Json& kernel = report["kernels"][name] = {{"chosen", describe(Winner(trials))}};
    for (const Trial& trial : trials) kernel["trials"].push_back(describe(trial));
  }
  fmt::print("{}\n", report.dump(2, ' ', true, Json::error_handler_t::replace));
}

void PrintTable(const ByKernel<std::vector<Trial>>& results, const std::string& path) {
  Table table("lrrl", {"Kernel", "before (us)", "after (us)", "sizes"});
  double before = 0, after = 0;
  for (const auto& [name, trials] : results) {
    const Trial& winner = Winner(trials);
    before += trials[0].microseconds;
    after += winner.microseconds;
    table.Add({name, fmt::format("{:.1f}", trials[0].microseconds),
               fmt::format("{:.1f}", winner.microseconds), winner.sizes});
  }
  table.Add({"total", fmt::format("{:.1f}", before), fmt::format("{:.1f}", after), ""});
  table.Print();
  fmt::print("\nUse it with -c TUNING_FILE={}\n", Printable(path));
}

}  // namespace

void Tune(const Options& options) {
  const std::string path = options.output.empty() ? "tuning.json" : options.output;
  Json file = OpenTuningFile(path);
  Core core;
  const auto results = Tuner(core, options).Search();

  const auto device = core.GetMetric(options.device, "FULL_DEVICE_NAME").as<std::string>();
  Json& kernels = file["devices"][device];
  for (const auto& [name, trials] : results) {
    const Sizes sizes = Split(Winner(trials).sizes);
    if (!sizes.empty()) kernels[name] = sizes;
  }
  WriteFile(path, {Layout(file)});
  (options.json ? PrintJson : PrintTable)(results, path);
}

}  // namespace tonnage::cli
