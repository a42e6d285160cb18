#pragma once

#include <chrono>
#include <map>
#include <tuple>

#include "runtime/queue.hpp"
#include "tonnage/infer_request.hpp"

namespace tonnage::plugin {

/// Times the commands of one inference, for PERF_COUNT. A layer that runs again, in a later
/// partition or stage, adds to its entry.
class Profiler {
 public:
  explicit Profiler(bool enabled) : enabled_(enabled) {}

  /// Calls `command` with the place for its event, or null if profiling is off. A command that
  /// leaves no event did its work on the host.
  template <class Command>
  void Time(std::string_view name, std::string_view type, std::string_view kernel,
            const Command& command) {
    if (!enabled_) return command(nullptr);
    Sample& sample =
        samples_.emplace_back(Sample{std::string(name), std::string(type), std::string(kernel)});
    const auto start = std::chrono::steady_clock::now();
    command(&sample.event);
    sample.host_time = std::chrono::steady_clock::now() - start;
  }

  /// Reads the times of the commands so far, which must have finished.
  void Collect();
  std::vector<ProfileInfo> Take() { return std::move(entries_); }

 private:
  struct Sample {
    std::string name, type, kernel;
    runtime::Event event;
    std::chrono::nanoseconds host_time{};
  };
  using Key = std::tuple<std::string, std::string, std::string>;

  const bool enabled_;
  std::vector<Sample> samples_;
  std::map<std::pair<Key, int>, std::size_t> index_;
  std::vector<ProfileInfo> entries_;
};

}  // namespace tonnage::plugin
