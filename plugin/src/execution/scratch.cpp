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
    const auto held = layout_.find(entry.first);
    return held != layout_.end() && held->second.size() >= entry.second.size();
  });
}

const runtime::Buffer* Scratch::At(Slot slot) const {
  if (const auto loan = loans_.find(slot); loan != loans_.end()) return &loan->second.buffer();
  const auto found = buffers_.find(slot);
  return found == buffers_.end() ? nullptr : found->second.get();
}

std::span<std::byte> Scratch::StagingRing() const {
  const runtime::Buffer* ring = At({Slot::Kind::kStaging, 0});
  return ring ? std::span(ring->host(), ring->size()) : std::span<std::byte>();
}

void Scratch::Allocate(const ScratchLayout& layout, runtime::Reservation& reservation) {
  try {
    for (const auto& [slot, block] : layout) {
      if (!At(slot))
        buffers_[slot] = std::make_unique<runtime::Buffer>(engine_, account_, block, reservation);
    }
    layout_ = layout;
  } catch (...) {
    Clear();
    throw;
  }
}

void Scratch::BorrowArenas(const ScratchLayout& target) {
  ReturnArenas();
  for (const auto& [slot, block] : target) {
    if (slot.kind != Slot::Kind::kArena) continue;
    loans_.try_emplace(slot, *lender_, account_, block);
    layout_[slot] = block;
  }
}

void Scratch::ReturnArenas() {
  for (const auto& [slot, loan] : loans_) layout_.erase(slot);
  loans_.clear();
}

void Scratch::Resize(const ScratchLayout& target) {
  if (lender_) BorrowArenas(target);
  if (layout_ == target) return;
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

void Scratch::Grow(const ScratchLayout& needed) {
  ScratchLayout target = layout_;
  Merge(target, needed);
  Resize(target);
}

void Scratch::LeaveDevice() {
  ReturnArenas();
  std::erase_if(layout_, [&](const auto& entry) {
    return runtime::IsResident(entry.second.type, engine_.info().is_discrete) &&
           buffers_.erase(entry.first);
  });
}

void Scratch::Clear() {
  loans_.clear();
  buffers_.clear();
  layout_.clear();
}

}  // namespace tonnage::plugin
