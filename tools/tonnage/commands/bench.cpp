#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "commands/commands.hpp"
#include "config_file.hpp"
#include "data/decoder_inputs.hpp"
#include "data/samples.hpp"
#include "models.hpp"
#include "report/json.hpp"
#include "terminal.hpp"
#include "tonnage/error.hpp"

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

/// Says how long to go on, and shows how far that is.
class Schedule {
 public:
  explicit Schedule(const BenchOptions& options)
      : iterations_(options.iterations.value_or(1)),
        limit_ms_(1000 * options.seconds.value_or(options.iterations ? 0 : kDefaultSeconds)) {}

  bool GoesOnAfter(std::uint64_t done) {
    bar_.Update("timing", limit_ms_ > 0 ? ElapsedMs() : done,
                limit_ms_ > 0 ? limit_ms_ : iterations_);
    return done < iterations_ || ElapsedMs() < limit_ms_;
  }
  double ElapsedMs() const { return Milliseconds(start_); }

 private:
  const std::uint64_t iterations_;
  const double limit_ms_;
  ProgressBar bar_{"bench"};
  const Clock::time_point start_ = Clock::now();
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
    LayerClock layers;
    const auto collect = [&](Slot& slot) {
      if (!slot.running) return;
      timings.latencies_ms.push_back(Finish(slot));
      if (options_.perf_counts) layers.Add(slot.request.GetProfile());
    };

    Schedule schedule(options_);
    for (std::uint64_t i = 0; schedule.GoesOnAfter(i); ++i) {
      Slot& slot = slots_[i % slots_.size()];
      const Sample& sample = samples_[i % samples_.size()];
      collect(slot);
      Start(slot, sample);
      timings.frames += BatchOf(sample);
    }
    std::ranges::for_each(slots_, collect);
    timings.duration_ms = schedule.ElapsedMs();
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

/// Runs a decoder's prompt, and then single tokens up to the end of its context, again and again.
class DecoderBenchmark {
 public:
  /// Throws for flags that do not go together, before the wait for a load.
  static void CheckFlags(const Options& options) {
    const BenchOptions& bench = options.bench;
    const auto context = ContextOf(options);
    if (!context && bench.prompt) throw InvalidArgument("--prompt needs --context.");
    if (context == 1)
      throw InvalidArgument("--context must hold a prompt and a token: give 2 or more.");
    if (context > 1 && bench.prompt >= context)
      throw InvalidArgument("--prompt must leave room in --context for a token.");
    if (context && (!options.inputs.empty() || !bench.data_shape.empty() || bench.device_memory ||
                    bench.api == "async")) {
      throw InvalidArgument(
          "with --context, bench makes up a decoder's inputs and runs one token at a time, so it "
          "takes none of -i, -data_shape, -use_device_mem and -api async.");
    }
  }

  DecoderBenchmark(const ExecutableNetwork& network, std::int64_t context,
                   const BenchOptions& options)
      : options_(options),
        context_(context),
        prompt_(options.prompt.value_or(context - std::min(kTimedTokens, (context + 1) / 2))),
        inputs_(network.inputs()),
        request_(network.CreateInferRequest()) {}

  double WarmUp() {
    const double ms = RunPrompt();
    Run(prompt_, 1);
    return ms;
  }

  void Measure(Timings& timings) {
    timings.prompt = {prompt_, RunPrompt()};
    LayerClock layers;
    Schedule schedule(options_);
    for (std::int64_t i = 0; schedule.GoesOnAfter(i); ++i) {
      const std::int64_t past = prompt_ + i % (context_ - prompt_);
      if (past == prompt_) request_.TrimState(prompt_);
      timings.duration_ms += timings.latencies_ms.emplace_back(Run(past, 1));
      timings.frames += inputs_.batch();
      if (options_.perf_counts) layers.Add(request_.GetProfile());
    }
    std::ranges::sort(timings.latencies_ms);
    timings.batch = inputs_.batch();
    timings.api = "sync";
    timings.layers = layers.Means();
  }

 private:
  static constexpr std::int64_t kTimedTokens = 32;

  double RunPrompt() {
    for (VariableState& state : request_.QueryState()) state.Reset();
    double ms = 0;
    const std::int64_t most = std::min(prompt_, inputs_.most_tokens());
    for (std::int64_t past = 0; past < prompt_; past += most)
      ms += Run(past, std::min(most, prompt_ - past));
    return ms;
  }

  double Run(std::int64_t past, std::int64_t count) {
    inputs_.Feed(request_, past, count);
    const Clock::time_point start = Clock::now();
    request_.Infer();
    return Milliseconds(start);
  }

  const BenchOptions& options_;
  const std::int64_t context_;
  const std::int64_t prompt_;
  DecoderInputs inputs_;
  InferRequest request_;
};

/// Times it, and reports while its requests still hold their memory.
template <class AnyBenchmark>
void MeasureAndPrint(AnyBenchmark&& benchmark, const Core& core, const ExecutableNetwork& network,
                     const Options& options, Timings timings) {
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
  DecoderBenchmark::CheckFlags(options);
  const auto context = ContextOf(options);
  Timings timings;

  const Clock::time_point before_read = Clock::now();
  const CNNNetwork model = ReadModels(core, options).front();
  timings.read_ms = Milliseconds(before_read);
  std::vector<Sample> samples;
  if (!context) samples = MakeSamples(model.inputs(), options);

  const Clock::time_point before_load = Clock::now();
  const ExecutableNetwork network = Load(core, model, options);
  timings.load_ms = Milliseconds(before_load);

  if (context) {
    MeasureAndPrint(DecoderBenchmark(network, *context, options.bench), core, network, options,
                    timings);
  } else {
    MeasureAndPrint(Benchmark(core, network, std::move(samples), options), core, network, options,
                    timings);
  }
}

}  // namespace tonnage::cli
