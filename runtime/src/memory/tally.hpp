#pragma once

#include <array>
#include <cstdint>

#include "memory/memory_kinds.hpp"
#include "tonnage/memory.hpp"

namespace tonnage::runtime {

/// Current bytes by type and purpose, and their peaks. It does no locking.
class Tally {
 public:
  /// `resident` says whether budgets count the block.
  void Add(const Block& block, bool resident);
  void Remove(const Block& block, bool resident);
  void ResetPeaks();

  /// What is held of one type.
  Block Held(MemoryType type) const;
  std::uint64_t resident() const { return resident_.current; }
  std::uint64_t total() const { return total_.current; }
  MemoryFigures Figures() const;

 private:
  struct Counter {
    void Add(std::uint64_t bytes);

    std::uint64_t current = 0;
    std::uint64_t peak = 0;
  };

  std::array<Block, kMemoryTypeNames.size()> held_{};
  std::array<Counter, kMemoryTypeNames.size()> by_type_{};
  Counter total_;
  Counter resident_;
  Counter host_;
  Counter committed_;
};

}  // namespace tonnage::runtime
