#pragma once

#include "plan/decoding/cache_uses.hpp"
#include "plan/decoding/input_roles.hpp"

namespace tonnage::plugin {

/// Whether a prompt gives the same results when it is run a few tokens at a time.
struct Chunking {
  /// A layer that may let a token see a later one, or that tells where the chunks end.
  std::optional<graph::Layer> obstacle;
  /// By output, the axis along which the chunks' results join, or -1 where the last one's holds.
  std::vector<int> token_axes;
};

Chunking FindChunking(const OpenModel& open, const InputRoles& roles,
                      const std::vector<MaskRule>& rules);

/// Throws for a PREFILL_CHUNK that this obstacle, or else a fixed number of tokens, rules out.
[[noreturn]] void RefuseChunks(const std::optional<graph::Layer>& obstacle);

}  // namespace tonnage::plugin
