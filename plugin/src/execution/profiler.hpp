#pragma once

#include <chrono>
#include <map>
#include <tuple>

#include "opencl/queue.hpp"
#include "tonnage/infer_request.hpp"

namespace tonnage::plugin {

/// Times the commands of one inference, for PERF_COUNT. A layer that runs again, in a later
/// partition or stage, adds to its entry.
class Profiler {
 public:
  struct Label {
    std::string name, type, kernel;
    bool operator<(const Label& other) const {
      return std::tie(name, type, kernel) < std::tie(other.name, other.type, other.kernel);
    }
  };

  explicit Profiler(bool enabled) : enabled_(enabled) {}

  bool enabled() const { return enabled_; }

  /// Calls `command` with the place for its event, or null if profiling is off. A command that
  /// leaves no event did its work on the host.
  template <class Command>
  void Time(std::string_view name, std::string_view type, std::string_view kernel,
            const Command& command) {
    if (!enabled_) return command(nullptr);
    TimeParts({{std::string(name), std::string(type), std::string(kernel)}},
              [&](runtime::Event* done, std::uint64_t* /*starts*/) { command(done); });
  }

  /// For one command that runs several layers in turn, with profiling on. It is also given the
  /// place for the device's clock, in nanoseconds, at the start of each.
  template <class Command>
  void TimeParts(std::vector<Label> parts, const Command& command) {
    Sample& sample = samples_.emplace_back(Sample{std::move(parts)});
    sample.starts.resize(sample.parts.size());
    const auto start = std::chrono::steady_clock::now();
    command(&sample.event, sample.starts.data());
    sample.host_time = std::chrono::steady_clock::now() - start;
  }

  /// Reads the times of the commands so far, which must have finished.
  void Collect();
  std::vector<ProfileInfo> Take() { return std::move(entries_); }

 private:
  struct Sample {
    std::vector<Label> parts;
    std::vector<std::uint64_t> starts;
    runtime::Event event;
    std::chrono::nanoseconds host_time{};
  };

  /// That of a label's nth appearance in a stage.
  ProfileInfo& EntryOf(const Label& label, int appearance);

  const bool enabled_;
  std::vector<Sample> samples_;
  std::map<std::pair<Label, int>, std::size_t> index_;
  std::vector<ProfileInfo> entries_;
};

}  // namespace tonnage::plugin
