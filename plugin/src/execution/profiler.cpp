#include "execution/profiler.hpp"

namespace tonnage::plugin {

void Profiler::Collect() {
  std::map<Key, int> seen;
  for (const Sample& sample : samples_) {
    const Key key(sample.name, sample.type, sample.kernel);
    const auto [found, is_new] = index_.try_emplace({key, seen[key]++}, entries_.size());
    if (is_new) {
      entries_.push_back({.name = sample.name,
                          .layer_type = sample.type,
                          .exec_type = sample.kernel,
                          .execution_index = static_cast<unsigned>(entries_.size())});
    }
    ProfileInfo& entry = entries_[found->second];
    entry.nanoseconds +=
        sample.event ? runtime::Nanoseconds(sample.event) : sample.host_time.count();
    entry.realTime_uSec = static_cast<long long>((entry.nanoseconds + 500) / 1000);
    entry.cpu_uSec += std::chrono::round<std::chrono::microseconds>(sample.host_time).count();
  }
  samples_.clear();
}

}  // namespace tonnage::plugin
