#include "execution/profiler.hpp"

#include <algorithm>

namespace tonnage::plugin {

ProfileInfo& Profiler::EntryOf(const Label& label, int appearance) {
  const auto [found, is_new] = index_.try_emplace({label, appearance}, entries_.size());
  if (is_new) {
    entries_.push_back({.name = label.name,
                        .layer_type = label.type,
                        .exec_type = label.kernel,
                        .execution_index = static_cast<unsigned>(entries_.size())});
  }
  return entries_[found->second];
}

void Profiler::Collect() {
  std::map<Label, int> seen;
  for (const auto& [parts, starts, event, host_time] : samples_) {
    // The last part gets what the others leave, and so the cost of the launch.
    std::uint64_t left = event ? runtime::Nanoseconds(event) : host_time.count();
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const bool is_last = i + 1 == parts.size();
      const std::uint64_t nanoseconds = is_last ? left : std::min(left, starts[i + 1] - starts[i]);
      left -= nanoseconds;
      ProfileInfo& entry = EntryOf(parts[i], seen[parts[i]]++);
      entry.nanoseconds += nanoseconds;
      entry.realTime_uSec = static_cast<long long>((entry.nanoseconds + 500) / 1000);
      if (is_last)
        entry.cpu_uSec += std::chrono::round<std::chrono::microseconds>(host_time).count();
    }
  }
  samples_.clear();
}

}  // namespace tonnage::plugin
