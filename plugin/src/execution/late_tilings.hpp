#pragma once

#include <list>
#include <mutex>

#include "plan/tiling.hpp"

namespace tonnage::plugin {

/// How a dynamic network cut the shapes that it most recently had to. Thread-safe.
class LateTilings {
 public:
  /// Null if it has none.
  TilingPtr Find(const std::vector<Shape>& shapes) const {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(recent_, shapes, &Tiling::input_shapes);
    return found == recent_.end() ? nullptr : *found;
  }

  /// For one that has just run.
  void Keep(const TilingPtr& tiling) {
    const std::lock_guard lock(mutex_);
    recent_.remove_if(
        [&](const TilingPtr& each) { return each->input_shapes == tiling->input_shapes; });
    recent_.push_front(tiling);
    std::size_t stages = 0;
    recent_.remove_if([&](const TilingPtr& each) {
      for (const Pass& pass : each->passes) stages += pass.stages.size();
      return stages > kMostStages && each != tiling;
    });
  }

  TilingPtr Latest() const {
    const std::lock_guard lock(mutex_);
    return recent_.empty() ? nullptr : recent_.front();
  }

 private:
  static constexpr std::size_t kMostStages = 512;

  mutable std::mutex mutex_;
  std::list<TilingPtr> recent_;  // most recent first
};

}  // namespace tonnage::plugin
