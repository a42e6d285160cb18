#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tonnage::runtime {

/// A buffer that is live during the steps [lower, upper).
struct Lifetime {
  std::int64_t lower = 0;
  std::int64_t upper = 0;
  std::uint64_t size = 0;
};

struct Packing {
  std::vector<std::uint64_t> offsets;
  std::uint64_t size = 0;
  std::uint64_t lower_bound = 0;  ///< the most bytes live at once
};

struct PackingOptions {
  /// The search stops at a packing of this size, or at the lower bound if that is larger.
  std::uint64_t good_enough = 0;
  /// Limits the search beyond greedy, in units of about a millisecond's work. Work is counted,
  /// not timed, so the result is the same on every machine.
  std::uint64_t effort = 20;
};

/// Places buffers so that no two that are live together overlap. Every offset is a sum of sizes,
/// so aligned sizes give aligned offsets.
Packing PackBuffers(std::span<const Lifetime> buffers, const PackingOptions& options = {});

}  // namespace tonnage::runtime
