#include "execution/shared_weights.hpp"

#include <algorithm>
#include <utility>

namespace tonnage::plugin {

class SharedWeights::Anchor {
 public:
  explicit Anchor(runtime::BufferPtr buffer) : buffer_(std::move(buffer)) {
    buffer_->engine().ledger().Anchor(buffer_->block());
  }
  Anchor(const Anchor&) = delete;
  Anchor& operator=(const Anchor&) = delete;
  ~Anchor() { buffer_->engine().ledger().Unanchor(buffer_->block()); }

 private:
  const runtime::BufferPtr buffer_;
};

std::vector<runtime::BufferPtr> SharedWeights::Get(const std::vector<std::string>& names,
                                                   const std::vector<runtime::Block>& blocks,
                                                   const Make& make) {
  const std::lock_guard turn(turn_);
  std::unique_lock lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry.second.buffer.expired(); });
  std::vector<runtime::BufferPtr> buffers;
  std::vector<std::size_t> missing;
  std::vector<runtime::Block> missing_blocks;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (buffers.emplace_back(entries_[names[i]].buffer.lock())) continue;
    missing.push_back(i);
    missing_blocks.push_back(blocks[i]);
  }
  lock.unlock();

  runtime::Ledger& ledger = engine_.ledger();
  runtime::Reservation reservation;
  ledger.Reserve(reservation, ledger.shared_pool(), missing_blocks);
  const std::vector<runtime::BufferPtr> made = make(missing, reservation);
  lock.lock();
  for (std::size_t i = 0; i < missing.size(); ++i)
    entries_[names[missing[i]]].buffer = buffers[missing[i]] = made[i];
  return buffers;
}

std::shared_ptr<SharedWeights::Anchor> SharedWeights::AnchorOf(const std::string& name,
                                                               const runtime::BufferPtr& buffer) {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<Anchor>& known = entries_.at(name).anchor;
  std::shared_ptr<Anchor> anchor = known.lock();
  if (!anchor) known = anchor = std::make_shared<Anchor>(buffer);
  return anchor;
}

bool SharedWeights::KeepsAny() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(entries_,
                             [](const auto& entry) { return !entry.second.anchor.expired(); });
}

bool SharedWeights::Keeps(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() && !found->second.anchor.expired();
}

}  // namespace tonnage::plugin
