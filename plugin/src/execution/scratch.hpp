#pragma once

#include "opencl/engine.hpp"
#include "plan/network_plan.hpp"

namespace tonnage::plugin {

/// One stream's buffers. No command may be using them while they change.
class Scratch {
 public:
  Scratch(runtime::Engine& engine, runtime::AccountPtr account)
      : engine_(engine), account_(std::move(account)) {}

  const ScratchLayout& layout() const { return layout_; }
  bool Covers(const ScratchLayout& needed) const;
  /// Null for a slot that is empty.
  const runtime::Buffer* At(Slot slot) const;

  /// Fills an empty scratch from a reservation. On failure it stays empty.
  void Allocate(const ScratchLayout& layout, runtime::Reservation& reservation);
  /// Reserves the difference, frees the slots that change, then allocates them. Over budget,
  /// nothing changes; if the driver refuses, all is cleared.
  void Resize(const ScratchLayout& target);
  void Clear();

 private:
  runtime::Engine& engine_;
  const runtime::AccountPtr account_;
  ScratchLayout layout_;
  std::map<Slot, std::unique_ptr<runtime::Buffer>> buffers_;
};

}  // namespace tonnage::plugin
