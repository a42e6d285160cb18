#include "execution/scratch.hpp"

#include <algorithm>

namespace tonnage::plugin {
namespace {

bool Has(const ScratchLayout& layout, Slot slot, const runtime::Block& block) {
  const auto found = layout.find(slot);
  return found != layout.end() && found->second == block;
}

/// The blocks of `layout` that `other` lacks.
std::vector<runtime::Block> Difference(const ScratchLayout& layout, const ScratchLayout& other) {
  std::vector<runtime::Block> blocks;
  for (const auto& [slot, block] : layout) {
    if (!Has(other, slot, block)) blocks.push_back(block);
  }
  return blocks;
}

}  // namespace

bool Scratch::Covers(const ScratchLayout& needed) const {
  return std::ranges::all_of(needed, [&](const auto& entry) {
    const runtime::Buffer* buffer = At(entry.first);
    return buffer && buffer->size() >= entry.second.size();
  });
}

const runtime::Buffer* Scratch::At(Slot slot) const {
  const auto found = buffers_.find(slot);
  return found == buffers_.end() ? nullptr : found->second.get();
}

void Scratch::Allocate(const ScratchLayout& layout, runtime::Reservation& reservation) {
  try {
    for (const auto& [slot, block] : layout) {
      auto& buffer = buffers_[slot];
      if (!buffer)
        buffer = std::make_unique<runtime::Buffer>(engine_, account_, block, reservation);
    }
    layout_ = layout;
  } catch (...) {
    Clear();
    throw;
  }
}

void Scratch::Resize(const ScratchLayout& target) {
  runtime::Ledger& ledger = engine_.ledger();
  const auto added = Difference(target, layout_);
  const auto removed = Difference(layout_, target);
  runtime::Reservation reservation;
  ledger.Reserve(reservation, account_, added, removed);
  const std::uint64_t added_bytes = ledger.Resident(added);
  engine_.RequireFree(added_bytes - std::min(added_bytes, ledger.Resident(removed)));
  for (const auto& [slot, block] : layout_) {
    if (Has(target, slot, block)) continue;
    buffers_.at(slot)->ReleaseInto(reservation);
    buffers_.erase(slot);
  }
  Allocate(target, reservation);
}

void Scratch::Clear() {
  buffers_.clear();
  layout_.clear();
}

}  // namespace tonnage::plugin
