#include "execution/stage_cache.hpp"

#include <set>
#include <utility>

namespace tonnage::plugin {
namespace {

constexpr std::size_t kMaxStages = 1024;

}  // namespace

std::uint64_t HostBytes(const Stage& stage) {
  constexpr std::uint64_t kBytesPerStep = 1536;
  std::uint64_t bytes = stage.steps.size() * kBytesPerStep;
  for (const Step& step : stage.steps) {
    if (const auto* upload = std::get_if<Upload>(&step.action))
      bytes += upload->contents.type().Bytes();
  }
  return bytes;
}

void StageCache::Pin(const LoadedStagePtr& stage) { pinned_.try_emplace(stage->node->key, stage); }

void StageCache::Keep(const LoadedStagePtr& stage) {
  const std::uint64_t bytes = HostBytes(stage->node->stage);
  const std::lock_guard lock(mutex_);
  if (!largest_ || ArenaBytes(stage->node->stage) > ArenaBytes(largest_->stage))
    largest_ = stage->node;
  if (index_.contains(stage->node->key) || bytes > kMostStageBytes) return;
  recent_.push_front(stage);
  index_[stage->node->key] = recent_.begin();
  host_bytes_ += bytes;
  while (recent_.size() > kMaxStages || host_bytes_ > kMostStageBytes) {
    host_bytes_ -= HostBytes(recent_.back()->node->stage);
    index_.erase(recent_.back()->node->key);
    recent_.pop_back();
  }
}

LoadedStagePtr StageCache::Find(const std::string& key) {
  if (const auto found = pinned_.find(key); found != pinned_.end()) return found->second;
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found->second);
  return recent_.front();
}

bool StageCache::Holds(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  return pinned_.contains(key) || index_.contains(key);
}

void StageCache::DropLateWeights() {
  const std::lock_guard lock(mutex_);
  recent_.remove_if([&](const LoadedStagePtr& stage) {
    if (!stage->has_late_weights) return false;
    host_bytes_ -= HostBytes(stage->node->stage);
    index_.erase(stage->node->key);
    return true;
  });
}

std::uint64_t StageCache::LateWeightBytes() const {
  const std::lock_guard lock(mutex_);
  std::set<const runtime::Buffer*> blocks;
  std::uint64_t bytes = 0;
  for (const LoadedStagePtr& stage : recent_) {
    for (const WeightLocation& weight : stage->weights) {
      if (weight.late && blocks.insert(weight.late.get()).second) bytes += weight.late->size();
    }
  }
  return bytes;
}

void StageCache::Clear() {
  const std::lock_guard lock(mutex_);
  pinned_.clear();
  index_.clear();
  recent_.clear();
  host_bytes_ = 0;
}

StageNodePtr StageCache::Largest() const {
  const std::lock_guard lock(mutex_);
  return largest_;
}

}  // namespace tonnage::plugin
