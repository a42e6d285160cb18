#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "commands/commands.hpp"
#include "config_file.hpp"
#include "data/samples.hpp"
#include "models.hpp"
#include "report/json.hpp"
#include "terminal.hpp"

namespace tonnage::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kDefaultSeconds = 10;

double Milliseconds(Clock::time_point from, Clock::time_point to = Clock::now()) {
  return std::chrono::duration<double, std::milli>(to - from).count();
}

/// The first extent of the first input, if it has several.
std::int64_t BatchOf(const Sample& sample) {
  return sample.empty() || sample[0]->shape().size() < 2 ? 1 : sample[0]->shape()[0];
}

/// Adds up the time of each layer over many inferences.
class LayerClock {
 public:
  void Add(const std::vector<ProfileInfo>& profile) {
    ++inferences_;
    std::map<std::string, int> repeats;  // one layer may launch several kernels
    for (const ProfileInfo& entry : profile) {
      const std::string key =
          fmt::format("{} {} {}", entry.name, entry.layer_type, entry.exec_type);
      const auto [place, is_new] = places_.try_emplace({key, repeats[key]++}, layers_.size());
      if (is_new) layers_.push_back({entry.name, entry.layer_type, entry.exec_type});
      layers_[place->second].microseconds += entry.nanoseconds / 1e3;
    }
  }

  std::vector<LayerTime> Means() const {
    std::vector<LayerTime> means = layers_;
    for (LayerTime& layer : means) layer.microseconds /= inferences_;
    return means;
  }

 private:
  std::map<std::pair<std::string, int>, std::size_t> places_;
  std::vector<LayerTime> layers_;
  std::uint64_t inferences_ = 0;
};

/// Keeps the requests busy in turn, and records what they take.
class Benchmark {
 public:
  Benchmark(Core& core, const ExecutableNetwork& network, std::vector<Sample> samples,
            const Options& options)
      : options_(options.bench),
        samples_(std::move(samples)),
        slots_(options_.api == "sync" ? 1 : network.GetMemoryPlan().requests),
        async_(options_.api == "async" || slots_.size() > 1) {
    for (Slot& slot : slots_) {
      slot.request = network.CreateInferRequest();
      slot.request.SetCompletionCallback(
          std::function<void()>([&slot] { slot.end = Clock::now(); }));
    }
    if (options_.device_memory) {
      MoveToDevice(core, options.device, network);
    } else {
      feed_once_ =
          samples_.size() == 1 && std::ranges::all_of(network.inputs(), &TensorInfo::IsStatic);
    }
    if (feed_once_) std::ranges::for_each(slots_, [this](Slot& slot) { FillOwnInputs(slot); });
  }

  /// Runs each request, and each sample, once. Returns the time of the first.
  double WarmUp() {
    double first_ms = 0;
    for (std::size_t i = 0; i < std::max(slots_.size(), samples_.size()); ++i) {
      Slot& slot = slots_[i % slots_.size()];
      Start(slot, samples_[i % samples_.size()]);
      const double ms = Finish(slot);
      if (i == 0) first_ms = ms;
    }
    return first_ms;
  }

  void Measure(Timings& timings) {
    const std::uint64_t iterations = options_.iterations.value_or(1);
    const double limit_ms =
        1000 * options_.seconds.value_or(options_.iterations ? 0 : kDefaultSeconds);
    LayerClock layers;
    const auto collect = [&](Slot& slot) {
      if (!slot.running) return;
      timings.latencies_ms.push_back(Finish(slot));
      if (options_.perf_counts) layers.Add(slot.request.GetProfile());
    };

    ProgressBar bar("bench");
    const Clock::time_point start = Clock::now();
    for (std::uint64_t i = 0; i < iterations || Milliseconds(start) < limit_ms; ++i) {
      Slot& slot = slots_[i % slots_.size()];
      const Sample& sample = samples_[i % samples_.size()];
      collect(slot);
      Start(slot, sample);
      timings.frames += BatchOf(sample);
      bar.Update("timing", limit_ms > 0 ? Milliseconds(start) : i,
                 limit_ms > 0 ? limit_ms : iterations);
    }
    std::ranges::for_each(slots_, collect);
    timings.duration_ms = Milliseconds(start);
    std::ranges::sort(timings.latencies_ms);
    timings.batch = BatchOf(samples_.front());
    timings.api = async_ ? "async" : "sync";
    timings.layers = layers.Means();
  }

 private:
  struct Slot {
    Clock::time_point start;
    Clock::time_point end;
    bool running = false;
    InferRequest request;  // last, so that its callback is over before the rest goes
  };

  void MoveToDevice(Core& core, const std::string& device, const ExecutableNetwork& network) {
    for (Sample& sample : samples_) {
      for (Blob::Ptr& blob : sample) {
        const Blob::Ptr copy = core.CreateDeviceBlob(device, blob->element_type(), blob->shape());
        copy->CopyFrom(blob->data());
        blob = copy;
      }
    }
    for (Slot& slot : slots_) {
      for (std::size_t i = 0; i < network.outputs().size(); ++i) {
        const TensorInfo& output = network.outputs()[i];
        if (!output.IsStatic()) continue;
        slot.request.SetOutput(
            i, core.CreateDeviceBlob(device, output.element_type, ToShape(output.shape)));
      }
    }
  }

  /// A request's own memory is pinned where that makes uploads faster.
  void FillOwnInputs(Slot& slot) {
    const Sample& sample = samples_.front();
    for (std::size_t i = 0; i < sample.size(); ++i) {
      slot.request.GetInput(i)->CopyFrom(sample[i]->data());
    }
  }

  void Start(Slot& slot, const Sample& sample) const {
    for (std::size_t i = 0; i < sample.size() && !feed_once_; ++i) {
      slot.request.SetInput(i, sample[i]);
    }
    slot.running = true;
    slot.start = Clock::now();
    if (async_) return slot.request.StartAsync();
    slot.request.Infer();
    slot.end = Clock::now();
  }

  double Finish(Slot& slot) const {
    if (async_) slot.request.Wait();
    slot.running = false;
    return Milliseconds(slot.start, slot.end);
  }

  const BenchOptions& options_;
  std::vector<Sample> samples_;
  std::vector<Slot> slots_;
  bool async_;
  bool feed_once_ = false;
};

/// The command line wins over config files, and a later file over an earlier one.
Options WithFullConfig(const Core& core, Options options) {
  const std::vector<std::string>& files = options.bench.config_files;
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    options.config.merge(ReadConfigFile(*file, ResolveDevice(core, options.device)));
  }
  if (options.bench.perf_counts) options.config["PERF_COUNT"] = "YES";
  return options;
}

}  // namespace

void Bench(const Options& given) {
  Core core;
  const Options options = WithFullConfig(core, given);
  Timings timings;

  const Clock::time_point before_read = Clock::now();
  const CNNNetwork model = ReadModels(core, options).front();
  timings.read_ms = Milliseconds(before_read);
  std::vector<Sample> samples = MakeSamples(model.inputs(), options);

  const Clock::time_point before_load = Clock::now();
  const ExecutableNetwork network = Load(core, model, options);
  timings.load_ms = Milliseconds(before_load);

  Benchmark benchmark(core, network, std::move(samples), options);
  if (!options.bench.no_warmup) timings.first_inference_ms = benchmark.WarmUp();
  benchmark.Measure(timings);

  const Report report = Measure(core, options.device, {network});
  if (options.json) {
    fmt::print("{}\n", ToJson(report, timings, options.bench.percentile));
    return;
  }
  PrintSummary(timings, report.device.name, options.bench.percentile);
  fmt::print("[ INFO ] Peak memory:  {}\n\n", FormatBytes(report.networks.front().peak_bytes));
  PrintTables(report, false);
}

}  // namespace tonnage::cli
