#pragma once

#include "stage/stage.hpp"

namespace tonnage::plugin {

/// Lets a stage run in a smaller arena than it was packed for: tensors that a step does not use
/// wait in ordinary host memory when the room is needed.
struct Parking {
  struct Move {
    std::size_t step = 0;  ///< the one that it comes before
    bool to_host = false;
    Address in_arena;
    std::uint64_t host_offset = 0;
    std::uint64_t size = 0;
  };

  std::vector<Move> moves;  ///< in order
  std::uint64_t host_bytes = 0;
};

/// The sizes of an arena's allocations.
using ArenaBlocks = std::vector<std::uint64_t>;

bool Within(const ArenaBlocks& needed, const ArenaBlocks& held);

/// By step, the sizes of the arena's buffers that it uses, in the order of its arguments. A buffer
/// that it names again counts as 0.
std::vector<std::vector<std::uint64_t>> OperandSizes(Stage stage);

/// Changes the stage's addresses to lie within `blocks`. That always succeeds if the tensors of
/// each single step fit there; otherwise it gives nothing, and leaves the stage as it was.
std::optional<Parking> FitArena(Stage& stage, const ArenaBlocks& blocks);

}  // namespace tonnage::plugin
