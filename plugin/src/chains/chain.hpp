#pragma once

#include <vector>

#include "chains/chain_arguments.h"

namespace tonnage::plugin {

/// A chain's launch costs the host half as much again as a plain one.
inline constexpr std::size_t kFewestLinks = 3;
inline constexpr std::int64_t kChainWorkers = 256;
inline constexpr std::int64_t kChainGroupSize = kChainWorkers + 32;
inline constexpr std::uint64_t kChainLocalMemory = 220 << 10;
inline constexpr std::int64_t kPieceLocalMemory = 218 << 10;  ///< of that, as CHAIN_MEMORY

/// It works on the addresses of its step's own launch.
struct Link {
  std::uint32_t pieces = 0;
  std::uint16_t form = 0;
};

/// The details of a MergedRun.
struct Chain {
  std::vector<Link> links;
  std::vector<shared::LinkValues> forms;  ///< all different
};

}  // namespace tonnage::plugin
